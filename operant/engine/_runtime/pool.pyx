"""Result arrays that are the caller's to keep, without a page fault for each step."""

cimport cython

from operant._utils cimport ndarray as cnp

import math
from collections.abc import Mapping

import numpy as np

from operant.engine.arguments import writable_buffer
from operant.engine.errors import ArgumentError, too_large

cnp.import_array()

cdef extern from *:
    """
    /* Whether only the pool can reach this array. A view, a tensor and a buffer all hold a reference. */
    static int operant_abandoned(PyObject *array) {
        return Py_REFCNT(array) == 1 && !((PyArrayObject_fields *)array)->weakreflist;
    }

    /* A caller may have reshaped it, retyped it or made it read-only before letting it go. */
    static int operant_intact(PyObject *object, PyObject *dtype, int ndim, const npy_intp *dims) {
        PyArrayObject *array = (PyArrayObject *)object;
        if (!PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY) || (PyObject *)PyArray_DESCR(array) != dtype) return 0;
        if (PyArray_NDIM(array) != ndim) return 0;
        while (ndim--)
            if (PyArray_DIM(array, ndim) != dims[ndim]) return 0;
        return 1;
    }
    """
    bint abandoned "operant_abandoned"(PyObject* array)
    bint intact "operant_intact"(PyObject* array, PyObject* dtype, int ndim, const cnp.npy_intp* dims)

    # As in cpython.list, but Cython counts no reference around these calls.
    Py_ssize_t list_size "PyList_GET_SIZE"(PyObject* items)
    PyObject* list_item "PyList_GET_ITEM"(PyObject* items, Py_ssize_t k)


cdef class Owner:
    """Holds an array's memory out of sight.

    NumPy makes a view refer to the last array in a chain of bases. With this in between,
    that is the pool's array, whose reference count then shows the view.
    """

    cdef object memory


@cython.final
cdef class ArrayPool:
    """Hands out arrays of one shape, and reuses those that nothing else refers to.

    With ``shared``, it hands out the same array every time.
    """

    def __init__(self, shape, dtype, shared):
        if len(shape) > 32:
            raise ValueError(f"an array may have 32 axes, but this one has {len(shape)}")
        self.arrays = []
        dtype = np.dtype(np.dtype(dtype).type)  # an unpickled dtype is equal to, but is not, that of a new array
        self.shape, self.dtype, self.shared, self.ndim = tuple(shape), dtype, shared, len(shape)
        for k, size in enumerate(shape):
            self.dims[k] = size
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        # Three cover a loop that keeps the previous result too. Small arrays get more.
        self.capacity = max(3, min(16, 2_000_000 // self.nbytes))

    cpdef cnp.ndarray take(self):
        return <cnp.ndarray>self.borrow()

    cdef PyObject* borrow(self) except NULL:
        """As ``take``, without a reference. The pool holds one until its next call."""
        cdef PyObject* array
        cdef Py_ssize_t k, count = list_size(<PyObject*>self.arrays)
        for k in range(count):
            array = list_item(<PyObject*>self.arrays, k)
            if self.shared or abandoned(array):
                return array if intact(array, <PyObject*>self.dtype, self.ndim, self.dims) else self.renew(k)
        if count < self.capacity:
            return self.renew(count)
        self.evict = (self.evict + 1) % self.capacity
        return self.renew(self.evict)

    cdef PyObject* renew(self, Py_ssize_t k) except NULL:
        """Put a new array in place ``k``, or at the end."""
        self.arrays[k:k + 1] = [self.allocate()]
        return list_item(<PyObject*>self.arrays, k)

    cpdef cnp.ndarray substitute(self, buffer, name):
        """The caller's own memory as an array like the pool's, to be written in place of one."""
        if cnp.PyArray_CheckExact(buffer) and intact(<PyObject*>buffer, <PyObject*>self.dtype, self.ndim, self.dims):
            return <cnp.ndarray>buffer
        shape = tuple(getattr(buffer, "shape", self.shape))
        if shape != self.shape:
            raise ArgumentError(f"{name} must have shape {self.shape}, but has {shape}")
        return writable_buffer(buffer, name, self.dtype, self.nbytes // self.dtype.itemsize).reshape(self.shape)

    cdef cnp.ndarray allocate(self):
        cdef Owner owner = Owner.__new__(Owner)
        cdef cnp.npy_intp size = self.nbytes + 64
        try:
            owner.memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
        except MemoryError as cause:
            raise too_large(f"a result of shape {self.shape}") from cause
        cdef size_t address = <size_t>cnp.PyArray_DATA(<cnp.ndarray>owner.memory)
        cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(
            self.ndim, self.dims, self.dtype.type_num, <void*>((address + 63) & ~<size_t>63))
        cnp.set_array_base(array, owner)
        return array


cpdef list substitutes(pools, out, agents):
    """``out`` as an array for the first pool or, if there are ``agents``, a dict of them for a pool each."""
    if agents is None:
        return [(<ArrayPool?>pools[0]).substitute(out, "out")]
    if not isinstance(out, Mapping) or set(out) != set(agents):
        found = f"has {list(out)}" if isinstance(out, Mapping) else f"is a {type(out).__name__}"
        raise ArgumentError(f"out must be a dict with the keys {list(agents)}, but {found}")
    return [(<ArrayPool?>pool).substitute(out[agent], f"out[{agent!r}]") for agent, pool in zip(agents, pools)]
