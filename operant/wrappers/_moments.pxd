cimport cython


@cython.final
cdef class Moments:
    cdef readonly str name
    cdef readonly dict fields           # the batch state, by what each field holds
    cdef Py_ssize_t size                # values in a row
    cdef Py_ssize_t lanes               # values in a block of whole rows, which is long enough to fill vectors
    cdef Py_ssize_t tiles
    cdef double epsilon
    cdef float limit                    # of a standardized value

    cdef double* count
    cdef double* mean                   # [size]
    cdef double* variance
    cdef double* deferred               # a count, then [size] sums and [size] sums of squares

    # For each lane.
    cdef double* centre                 # the mean, from which sums are taken so that they do not cancel
    cdef float* shift                   # the mean in float32,
    cdef float* remainder               # what that left out, which matters to a value that hardly varies,
    cdef float* scale                   # and one over the deviation
    cdef float bound                    # `limit`, once there are statistics
    cdef double* sums                   # [tile, sum_stride]: [lanes] sums, [lanes] sums of squares, and a count
    cdef Py_ssize_t sum_stride
    cdef tuple memory

    cdef void clear(self, Py_ssize_t tile) noexcept nogil
    cdef void add(self, Py_ssize_t tile, const float* values, Py_ssize_t rows) noexcept nogil
    cdef void standardize(self, float* values, Py_ssize_t rows) noexcept nogil
    cdef void divide(self, float* values, Py_ssize_t rows) noexcept nogil
    cdef void defer(self) noexcept nogil
    cdef void update(self) noexcept nogil
    cdef void refresh(self) noexcept nogil
    cdef bint is_empty(self) noexcept nogil
