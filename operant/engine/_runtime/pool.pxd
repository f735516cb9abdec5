cimport cython
from cpython.object cimport PyObject

from operant._utils cimport ndarray as cnp


@cython.final
cdef class ArrayPool:
    cdef list arrays                # those that it may hand out again
    cdef tuple shape
    cdef cnp.dtype dtype
    cdef cnp.npy_intp dims[32]      # the shape again, for NumPy's C interface
    cdef int ndim
    cdef Py_ssize_t nbytes          # of one array
    cdef Py_ssize_t capacity        # the most arrays that it keeps
    cdef Py_ssize_t evict           # the one that it last gave up on
    cdef bint shared                # it hands out one array, even while that is in use

    cpdef cnp.ndarray take(self)
    cdef PyObject* borrow(self) except NULL
    cdef PyObject* renew(self, Py_ssize_t k) except NULL
    cpdef cnp.ndarray substitute(self, buffer, name)
    cdef cnp.ndarray allocate(self)

cpdef list substitutes(pools, out, agents)
