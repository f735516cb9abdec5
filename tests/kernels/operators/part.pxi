cdef int wrapped(int n) noexcept nogil:
    return n % 5  # differs: %
