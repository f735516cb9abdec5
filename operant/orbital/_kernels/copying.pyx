"""Moves whole records out of and into a kernel's fields, compiled because one step takes microseconds.

A *template* is a record whose arrays are views of the fields.
"""

cimport numpy as cnp
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport isfinite
from libc.string cimport memcpy

import numpy as np

from operant.orbital._scenario.tree import Record

cnp.import_array()

cdef type RECORD = Record
cdef object NEW = object.__new__
cdef object FLOAT64 = np.float64, INT64 = np.int64, BOOL = np.bool_


cpdef object copy_out(template):
    """A record of fresh arrays, with NumPy scalars for those without axes. Read-only arrays are shared."""
    if cnp.PyArray_CheckExact(template):
        return copy_array(<cnp.ndarray>template)
    if isinstance(template, RECORD):
        record = NEW(type(template))
        PyObject_GenericSetAttr(record, "__dict__", copy_out(template.__dict__))
        return record
    if type(template) is dict:
        return {key: copy_out(value) for key, value in (<dict>template).items()}
    if type(template) is tuple:
        return tuple([copy_out(value) for value in <tuple>template])
    return template


cdef object copy_array(cnp.ndarray array):
    if cnp.PyArray_NDIM(array) == 0:
        return cnp.PyArray_ToScalar(cnp.PyArray_DATA(array), array)
    if not cnp.PyArray_ISWRITEABLE(array):
        return array
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        return cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
    cdef cnp.ndarray fresh = cnp.PyArray_EMPTY(
        cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array), cnp.PyArray_TYPE(array), 0)
    memcpy(cnp.PyArray_DATA(fresh), cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
    return fresh


cpdef bint try_fill(template, given) except -1:
    """Copy ``given`` into one world's template. False, after any part of that, if it needs a closer look."""
    if not isinstance(given, RECORD):
        return False
    cdef dict parts = given.__dict__
    for name, target in (<dict>template.__dict__).items():
        part = parts.get(name)
        if not cnp.PyArray_CheckExact(target):
            if not try_fill(target, part):
                return False
        elif not try_fill_array(<cnp.ndarray>target, part):
            return False
        elif not is_valid(<cnp.ndarray>target, name == "propellant_mass"):
            return False
    return True


cdef bint try_fill_array(cnp.ndarray target, given) except -1:
    cdef int kind = cnp.PyArray_TYPE(target)
    cdef void* data = cnp.PyArray_DATA(target)
    if cnp.PyArray_NDIM(target) == 0:
        if type(given) is not (FLOAT64 if kind == cnp.NPY_FLOAT64 else BOOL if kind == cnp.NPY_BOOL else INT64):
            return False
        cnp.PyArray_ScalarAsCtype(given, data)
        return True
    if not cnp.PyArray_CheckExact(given):
        return False
    cdef cnp.ndarray source = <cnp.ndarray>given
    if not (cnp.PyArray_TYPE(source) == kind and cnp.PyArray_ISCARRAY_RO(source)
            and cnp.PyArray_IS_C_CONTIGUOUS(target) and cnp.PyArray_SAMESHAPE(source, target)):
        return False
    memcpy(data, cnp.PyArray_DATA(source), cnp.PyArray_NBYTES(target))
    return True


cdef bint is_valid(cnp.ndarray array, bint non_negative) noexcept:
    """Whether floats are finite, counts are not negative, and nor are floats if ``non_negative``."""
    cdef const double* floats = <const double*>cnp.PyArray_DATA(array)
    cdef const cnp.int64_t* counts = <const cnp.int64_t*>cnp.PyArray_DATA(array)
    cdef int kind = cnp.PyArray_TYPE(array)
    cdef Py_ssize_t k
    if kind == cnp.NPY_BOOL:
        return True
    for k in range(cnp.PyArray_SIZE(array)):
        if kind != cnp.NPY_FLOAT64:
            if not 0 <= counts[k] <= 4611686018427387904LL:
                return False
        elif not isfinite(floats[k]) or (non_negative and floats[k] < 0):
            return False
    return True
