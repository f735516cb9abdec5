cimport numpy as cnp

cdef class ArrayPool:
    cdef list arrays
    cdef tuple shape
    cdef cnp.dtype dtype
    cdef cnp.npy_intp dims[32]
    cdef int ndim
    cdef Py_ssize_t nbytes, capacity, evict
    cdef bint shared

    cpdef cnp.ndarray take(self)
    cpdef cnp.ndarray substitute(self, buffer, name)
    cdef cnp.ndarray allocate(self)

cpdef list substitutes(pools, out, agents)
