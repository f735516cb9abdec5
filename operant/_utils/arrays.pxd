"""NumPy arrays as compiled code sees them. All of it is inline, so there is no module to import."""

from operant._utils cimport ndarray as cnp


cdef inline void* address(array) except NULL:
    """Where an array's first element is. The caller keeps the array alive."""
    return cnp.PyArray_DATA(<cnp.ndarray?>array)


cdef inline void* address_or_null(array) except? NULL:
    return NULL if array is None else address(array)
