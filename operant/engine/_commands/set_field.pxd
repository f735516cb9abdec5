from operant.engine.random cimport word

cdef enum:
    MAX_COORDINATES = 16


cdef class SetField:
    cdef readonly object field
    cdef readonly float value
    cdef readonly int priority_class
    cdef readonly long long component
    cdef readonly word expires_after_tick
    cdef word source, sequence                      # LAST if they were not given
    cdef Py_ssize_t width                           # how many coordinates it has
    cdef long long coordinates[MAX_COORDINATES]
