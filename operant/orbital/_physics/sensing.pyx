"""What one vehicle's sensor reads."""

cimport cython

from operant.engine.random cimport word
from operant.orbital._physics.noise cimport gaussian
from operant.orbital._physics.stages cimport TILE, Rows, Stage

cpdef enum Reach:
    EVERYONE, ITSELF, OPPONENTS_IN_RANGE


@cython.final
cdef class Sensor(Stage):
    """Writes ``values``, [object, component, world], for the observer's own side and then the other.

    With ``visible``, [object, world], it says there what can be seen. Without, it zeroes the rest.
    World i's noise comes from ``seeds[i] + salt``.
    """

    cdef const double[:, :, ::1] own, other
    cdef const word[::1] seeds
    cdef Rows values
    cdef unsigned char[:, ::1] visible
    cdef Py_ssize_t observer
    cdef Reach reach
    cdef double sigma, range_m
    cdef word salt
    cdef bint masks

    def __init__(self, own, other, observer, reach, sigma, range_m, seeds, salt, values, visible=None):
        self.own, self.other, self.observer, self.seeds, self.salt = own, other, observer, seeds, salt
        self.reach, self.sigma, self.range_m = reach, sigma, range_m
        self.values, self.visible, self.masks = values, visible, visible is None

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef long long seen[TILE]
        cdef long long fixed
        cdef Py_ssize_t v, friends = self.own.shape[0]
        for v in range(self.values.shape[0]):
            if self.reach == OPPONENTS_IN_RANGE and v >= friends:
                self.in_range(v - friends, start, stop, seen)
            else:
                fixed = self.reach == EVERYONE or (self.reach == ITSELF and v == self.observer)
                for i in range(start, stop):  # operant: independent
                    seen[i - start] = fixed
            if v < friends:
                self.read(self.own, v, v, start, stop, seen)
            else:
                self.read(self.other, v - friends, v, start, stop, seen)

    cdef void in_range(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop, long long* seen) noexcept nogil:
        cdef Py_ssize_t me = self.observer, last = self.own.shape[1] // 2 - 1
        cdef double depth = last - 1, limit = self.range_m * self.range_m
        for i in range(start, stop):  # operant: independent
            x, y = self.other[v, 0, i] - self.own[me, 0, i], self.other[v, 1, i] - self.own[me, 1, i]
            z = depth * (self.other[v, last, i] - self.own[me, last, i])
            seen[i - start] = x * x + y * y + z * z <= limit

    cdef void read(self, const double[:, :, ::1] truth, Py_ssize_t v, Py_ssize_t row, Py_ssize_t start,
                   Py_ssize_t stop, const long long* seen) noexcept nogil:
        cdef double value, sigma = self.sigma
        cdef word index, salt = self.salt
        cdef long long unmasked = not self.masks, wanted = unmasked
        for i in range(start, stop):  # operant: independent
            wanted |= seen[i - start]
        for k in range(self.values.shape[1]):
            index = (self.observer * self.values.shape[0] + row) * 6 + k
            if wanted and sigma:
                for i in range(start, stop):  # operant: independent
                    value = truth[v, k, i] + sigma * gaussian(self.seeds[i] + salt, index)
                    self.values[row, k, i] = value if seen[i - start] | unmasked else 0
            else:
                for i in range(start, stop):  # operant: independent
                    value = truth[v, k, i]
                    self.values[row, k, i] = value if seen[i - start] | unmasked else 0
        if unmasked:
            for i in range(start, stop):  # operant: independent
                self.visible[row, i] = <unsigned char>seen[i - start]
