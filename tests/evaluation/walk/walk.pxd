from operant.engine.kernel cimport Kernel


cdef class Walk(Kernel):
    cdef float[::1] position
    cdef int[::1] action
