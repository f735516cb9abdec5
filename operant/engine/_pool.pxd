cimport numpy as cnp

cdef class ArrayPool:
    cdef list arrays
    cdef tuple shape
    cdef cnp.dtype dtype
    cdef cnp.npy_intp dims[32]
    cdef int ndim
    cdef Py_ssize_t nbytes, capacity, evict
    cdef bint shared

    cdef cnp.ndarray take(self)
    cdef cnp.ndarray allocate(self)
