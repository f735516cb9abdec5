cdef class Intake:
    cdef object field, space, label, owner, bounds
    cdef char* target                # [component, world]
    cdef char target_code
    cdef Py_ssize_t num_worlds, width, pitch
    cdef tuple shape                 # of one action
    cdef const long long* low        # [component], if discrete
    cdef const long long* high

    # The caller's actions, between `bind` and `release`.
    cdef object held
    cdef const char* source          # [world, component]
    cdef char source_code
    cdef long long scalar

    cdef int bind(self, actions, bint batched) except -1
    cdef bint fits(self, actions, bint batched) noexcept
    cdef bint load(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef int explain(self, actions, bint batched) except -1
