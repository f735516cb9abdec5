"""A comparison that costs little enough for every step."""

cimport numpy as cnp
from libc.string cimport memcmp

cnp.import_array()


def same_bits(cnp.ndarray a not None, cnp.ndarray b not None):
    """Whether two contiguous arrays hold the same bytes."""
    if not (cnp.PyArray_IS_C_CONTIGUOUS(a) and cnp.PyArray_IS_C_CONTIGUOUS(b)):
        raise ValueError("same_bits takes contiguous arrays")
    cdef Py_ssize_t size = cnp.PyArray_NBYTES(a)
    return size == cnp.PyArray_NBYTES(b) and memcmp(cnp.PyArray_DATA(a), cnp.PyArray_DATA(b), size) == 0
