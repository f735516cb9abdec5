"""Deep copies of plain containers, compiled because every step of an emulated environment takes some."""

cimport numpy as cnp

cnp.import_array()

cdef extern from "Python.h":
    int Py_EnterRecursiveCall(const char* where) except *
    void Py_LeaveRecursiveCall()


cpdef object deep_copy(value, other=None):
    """A copy of every array, list, tuple and dict in ``value``.

    Numbers and strings are shared. So is anything else, unless ``other`` is a function to pass it through.
    """
    if isinstance(value, (int, float, str)):
        return value
    if cnp.PyArray_Check(value):
        return value.copy()
    # Compiled calls do not count towards Python's limit, so a container that holds itself would overflow the stack.
    Py_EnterRecursiveCall(" while copying a container")
    try:
        if type(value) is dict:
            return {key: deep_copy(item, other) for key, item in (<dict>value).items()}
        if type(value) is list or type(value) is tuple:
            return type(value)([deep_copy(item, other) for item in value])
        return value if other is None else other(value)
    finally:
        Py_LeaveRecursiveCall()
