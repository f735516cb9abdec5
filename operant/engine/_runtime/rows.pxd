"""Lists of the worlds in a tile. All of it is inline, so there is no module to import."""

from libc.string cimport memcpy

from operant.engine._observe.plan cimport MAX_TILE
from operant.engine._runtime.system cimport stay_scalar

# An array indexed by world alone.
cdef struct Column:
    char* data
    Py_ssize_t size

cdef enum:
    MAX_ROWS = MAX_TILE + 8  # room for list_set to overshoot


cdef inline int end_of_run(const Py_ssize_t* rows, int first, int count) noexcept nogil:
    """The place after the consecutive worlds that start at ``rows[first]``."""
    cdef int last = first + 1
    while last < count and rows[last] == rows[last - 1] + 1:
        last += 1
    return last


cdef inline void swap_column(char* data, Py_ssize_t size, const Py_ssize_t* rows, int count, char* scratch,
                             bint save) noexcept nogil:
    cdef int k
    for k in range(count):
        stay_scalar()
        if save:
            memcpy(scratch + k * size, data + rows[k] * size, size)
        else:
            memcpy(data + rows[k] * size, scratch + k * size, size)


cdef inline void swap_rows(const Column* columns, int num_columns, const Py_ssize_t* rows, int count,
                           char* scratch, bint save) noexcept nogil:
    """Save these worlds to ``scratch``, or bring them back."""
    cdef char* data
    cdef Py_ssize_t size
    cdef int c
    if count == 0:
        return
    for c in range(num_columns):
        data, size = columns[c].data, columns[c].size
        # A size known to the compiler is one move, not a call.
        if size == 2:
            swap_column(data, 2, rows, count, scratch, save)
        elif size == 4:
            swap_column(data, 4, rows, count, scratch, save)
        elif size == 8:
            swap_column(data, 8, rows, count, scratch, save)
        elif size == 16:
            swap_column(data, 16, rows, count, scratch, save)
        else:
            swap_column(data, size, rows, count, scratch, save)
        scratch += count * size
