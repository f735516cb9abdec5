"""The usual case of actions, one Discrete each, without the NumPy calls that would outweigh a cheap environment."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memmove

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address

import numpy as np
from gymnasium.spaces import Discrete

cnp.import_array()

_MAX_CHOICES = 256


@cython.final
cdef class DiscreteRows:
    """One agent's actions in the shared buffers."""

    cdef object array
    cdef int64_t* rows
    cdef Py_ssize_t count
    cdef int64_t low, high
    cdef list scalars  # each action as the np.int64 that environments get

    def __init__(self, space, array):
        self.array, self.rows, self.count = array, <int64_t*>address(array), len(array)
        self.low, self.high = space.start, space.start + (space.n - 1)
        self.scalars = list(space.start + np.arange(space.n, dtype=np.int64))

    @staticmethod
    def of(space, array):
        """``None`` for any other space."""
        fits = type(space) is Discrete and space.n <= _MAX_CHOICES and array.dtype == np.int64
        return DiscreteRows(space, array) if fits else None

    def store(self, actions):
        """Take an int64 array of valid actions for the whole batch. For anything else, return false."""
        if not cnp.PyArray_CheckExact(actions):
            return False
        cdef cnp.ndarray given = <cnp.ndarray>actions
        if cnp.PyArray_TYPE(given) != cnp.NPY_INT64 or not cnp.PyArray_ISCARRAY_RO(given):
            return False
        if given.ndim != 1 or cnp.PyArray_DIM(given, 0) != self.count:
            return False
        cdef const int64_t* values = <const int64_t*>cnp.PyArray_DATA(given)
        for i in range(self.count):
            if not self.low <= values[i] <= self.high:
                return False
        memmove(self.rows, values, self.count * sizeof(int64_t))
        return True

    def unbatch(self, Py_ssize_t start, Py_ssize_t stop):
        """Those of some rows, which hold valid actions."""
        with cython.boundscheck(True):
            return [self.scalars[self.rows[i] - self.low] for i in range(start, min(stop, self.count))]
