"""The running mean and variance of rows of float32 values.

Each tile sums its own rows in a fixed order, and the tiles' sums are added in theirs. So the result depends on the
batch, but not on threads or on the width of vectors. A tile here is ``sum_size`` worlds.
"""

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.string cimport memset

from operant._utils.arrays cimport address
from operant.engine.maths64 cimport maximum, sqrt

import math

import numpy as np

cdef const double PRIOR = 1e-4  # the weight, in rows, of a mean of 0 and a variance of 1. Gymnasium's is the same.
cdef enum:
    VECTOR = 16      # float32 values in the widest vector register
    MIN_LANES = 96   # with fewer, each sum waits for its own last addition


cdef inline float clamped(float value, float bound) noexcept nogil:
    """NaN stays NaN."""
    value = bound if value > bound else value
    return -bound if value < -bound else value


@cython.final
cdef class Moments:
    def __init__(self, layout, name, shape, epsilon, clip):
        self.name, self.size, self.tiles = name, math.prod(shape), layout.num_sums
        self.epsilon, self.limit = epsilon, INFINITY if clip is None else clip
        block = self.size if self.size >= MIN_LANES else math.lcm(self.size, VECTOR)
        self.lanes = block * math.ceil(<double>MIN_LANES / block)
        self.sum_stride = 2 * self.lanes + 8  # so that tiles seldom share a cache line

        widest, declare = np.finfo(np.float64).max, layout.wrapping.add_batch_state
        lowest = np.append(0, np.full(2 * self.size, -widest))
        self.fields = {
            "count": declare(f"{name}/count", np.float64, (), PRIOR, low=PRIOR, high=widest),
            "mean": declare(f"{name}/mean", np.float64, shape, 0, low=-widest, high=widest),
            "variance": declare(f"{name}/variance", np.float64, shape, 1, low=0, high=widest),
            "deferred": declare(f"{name}/deferred", np.float64, (1 + 2 * self.size,), 0, low=lowest, high=widest),
        }
        self.count = <double*>address(self.fields["count"].storage)
        self.mean = <double*>address(self.fields["mean"].storage)
        self.variance = <double*>address(self.fields["variance"].storage)
        self.deferred = <double*>address(self.fields["deferred"].storage)
        self.memory = (np.zeros(self.lanes), np.zeros((3, self.lanes), np.float32),
                       np.zeros((self.tiles, self.sum_stride)))
        self.centre, self.sums = <double*>address(self.memory[0]), <double*>address(self.memory[2])
        self.shift = <float*>address(self.memory[1])
        self.remainder, self.scale = self.shift + self.lanes, self.shift + 2 * self.lanes
        self.refresh()

    cdef bint is_empty(self) noexcept nogil:
        return self.count[0] == PRIOR

    cdef void clear(self, Py_ssize_t tile) noexcept nogil:
        memset(self.sums + tile * self.sum_stride, 0, self.sum_stride * sizeof(double))

    cdef void add(self, Py_ssize_t tile, const float* values, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t lanes = self.lanes, left = rows * self.size
        cdef double* sums = self.sums + tile * self.sum_stride
        cdef double* squares = sums + lanes
        cdef const double* centre = self.centre
        cdef double difference
        squares[lanes] += rows
        while left > 0:
            for k in range(min(left, lanes)):  # operant: independent
                difference = values[k] - centre[k]
                sums[k] += difference
                squares[k] += difference * difference
            values += min(left, lanes)
            left -= lanes

    cdef void standardize(self, float* values, Py_ssize_t rows) noexcept nogil:
        cdef Py_ssize_t lanes = self.lanes, left = rows * self.size
        cdef const float* shift = self.shift
        cdef const float* remainder = self.remainder
        cdef const float* scale = self.scale
        cdef float bound = self.bound
        while left > 0:
            for k in range(min(left, lanes)):  # operant: independent
                values[k] = clamped((values[k] - shift[k] - remainder[k]) * scale[k], bound)
            values += min(left, lanes)
            left -= lanes

    cdef void divide(self, float* values, Py_ssize_t rows) noexcept nogil:
        """Scale rows of one value each, and leave their mean in."""
        cdef float scale = self.scale[0], bound = self.bound
        for k in range(rows):
            values[k] = clamped(values[k] * scale, bound)

    cdef void defer(self) noexcept nogil:
        """Add the tiles' sums to the deferred ones. It overwrites the first tile's, so call it only once."""
        cdef Py_ssize_t lanes = self.lanes, size = self.size, first = 0
        cdef double* total = self.sums
        cdef const double* own
        for tile in range(1, self.tiles):
            own = self.sums + tile * self.sum_stride
            for k in range(2 * lanes + 1):  # operant: independent
                total[k] += own[k]
        self.deferred[0] += total[2 * lanes]
        while first < lanes:
            for k in range(size):
                self.deferred[1 + k] += total[first + k]
                self.deferred[1 + size + k] += total[lanes + first + k]
            first += size
        for k in range(size):
            if not isfinite(self.deferred[1 + size + k]):
                # One NaN would spoil a value's statistics for good, so these rows leave them as they are.
                self.deferred[1 + k], self.deferred[1 + size + k] = 0, self.deferred[0] * self.variance[k]

    cdef void update(self) noexcept nogil:
        """Chan, Golub and LeVeque's update, from sums of differences from the old mean."""
        self.defer()
        cdef double count = self.count[0], total = count + self.deferred[0], moved
        if self.deferred[0] == 0:
            return
        for k in range(self.size):
            moved = self.deferred[1 + k] / total
            self.mean[k] += moved
            self.variance[k] = maximum(
                (count * self.variance[k] + self.deferred[1 + self.size + k]) / total - moved * moved, 0)
        self.count[0] = total
        memset(self.deferred, 0, (1 + 2 * self.size) * sizeof(double))
        self.refresh()

    cdef void refresh(self) noexcept nogil:
        cdef Py_ssize_t size = self.size
        for k in range(size):
            self.centre[k], self.shift[k] = self.mean[k], <float>self.mean[k]
            self.remainder[k] = <float>(self.mean[k] - self.shift[k])
            self.scale[k] = 1 if self.is_empty() else <float>(1 / sqrt(self.variance[k] + self.epsilon))
        for k in range(size, self.lanes):
            self.centre[k], self.shift[k] = self.centre[k - size], self.shift[k - size]
            self.remainder[k], self.scale[k] = self.remainder[k - size], self.scale[k - size]
        self.bound = INFINITY if self.is_empty() else self.limit
