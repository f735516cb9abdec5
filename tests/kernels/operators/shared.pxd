cdef inline int half(int n) noexcept nogil:
    return n / 2  # differs: /


cdef inline int column(int cell) noexcept nogil:
    return cell % 8
