cdef enum:
    MAX_TILE = 512  # worlds


cdef class Plan:
    cdef readonly tuple shape            # of one world's row
    cdef readonly object dtype
    cdef readonly Py_ssize_t length, row_bytes  # of one world's row, in items and in bytes
    cdef readonly Py_ssize_t row_cost    # of a row from `write_rows`, in rows of a whole tile from `write`

    # `out` and `valid` address world 0's row. A call covers at most one tile.
    cdef void write(self, Py_ssize_t start, Py_ssize_t stop, char* out) noexcept nogil
    cdef void write_both(self, Py_ssize_t start, Py_ssize_t stop, char* out, char* copy, int streamed) noexcept nogil
    cdef void write_rows(self, const Py_ssize_t* rows, int count, char* out) noexcept nogil
    cdef void write_validity(self, Py_ssize_t start, Py_ssize_t stop, unsigned char* valid) noexcept nogil
