# The sizes that everything which feeds the matrix product shares.

cdef enum:
    BLOCK = 64  # rows that go through a network together


cdef inline Py_ssize_t padded(Py_ssize_t width) noexcept nogil:
    """A pitch with room for whole vectors. Long rows get an odd number of cache lines, to spread over the cache."""
    cdef Py_ssize_t lines = (width + 15) // 16
    return 16 * (lines | 1 if lines > 4 else lines)
