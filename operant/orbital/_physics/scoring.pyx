"""The games that look only at where the vehicles are now.

A game takes its parameters as a dict of arrays by world, under the names of its Python class.
"""

cimport cython
from libc.math cimport INFINITY

from operant.engine.maths64 cimport maximum, minimum, sqrt
from operant.orbital._physics.stages cimport TILE
from operant.orbital._physics.vectors cimport Vec, norm, square, sub


cdef class ScoringStage(Stage):
    def __init__(self, Fleet guards not None, Fleet bandits not None, ended):
        self.guards, self.bandits, self.ended = guards, bandits, ended

    cdef void nearest_pair(self, bint before, Py_ssize_t start, Py_ssize_t stop, double* out) noexcept nogil:
        for i in range(start, stop):  # operant: independent
            out[i - start] = INFINITY
        for g in range(self.guards.count):
            for b in range(self.bandits.count):
                if before:
                    for i in range(start, stop):  # operant: independent
                        gap = sub(self.guards.position_before(g, i), self.bandits.position_before(b, i))
                        out[i - start] = minimum(square(gap), out[i - start])
                else:
                    for i in range(start, stop):  # operant: independent
                        gap = sub(self.guards.position(g, i), self.bandits.position(b, i))
                        out[i - start] = minimum(square(gap), out[i - start])


@cython.final
cdef class Pursuit(ScoringStage):
    cdef double[::1] capture
    cdef long long[::1] captured

    def __init__(self, guards, bandits, ended, numbers, captured):
        ScoringStage.__init__(self, guards, bandits, ended)
        self.capture, self.captured = numbers["capture_distance_m"], captured

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        for i in range(start, stop):  # operant: independent
            distance = norm(sub(self.guards.position(0, i), self.bandits.position(0, i)))
            self.guards.reward[i], self.bandits.reward[i] = distance, -distance
            self.captured[i] = distance < self.capture[i - shift]
            self.ended[i] |= distance < self.capture[i - shift]


@cython.final
cdef class Lawn(ScoringStage):
    cdef double[::1] inner, outer, catch_radius, keep_out, r_loiter, alpha, r_catch, r_pushout, alpha_chase
    cdef long long[::1] caught, pushed

    def __init__(self, guards, bandits, ended, numbers, caught, pushed):
        ScoringStage.__init__(self, guards, bandits, ended)
        self.caught, self.pushed = caught, pushed
        self.inner, self.outer = numbers["r_min_keep_m"], numbers["r_max_keep_m"]
        self.catch_radius, self.keep_out = numbers["catch_radius_m"], numbers["keep_out_radius_m"]
        self.r_loiter, self.r_catch, self.r_pushout = numbers["r_loiter"], numbers["r_catch"], numbers["r_pushout"]
        self.alpha, self.alpha_chase = numbers["alpha"], numbers["alpha_chase"]

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef double nearest[TILE]
        cdef double stray[TILE]      # summed over the bandits: how far each is from the band
        cdef double least[TILE]      # the least of those
        cdef double innermost[TILE]
        cdef double loiter, caught, pushed
        self.nearest_pair(False, start, stop, nearest)
        for i in range(start, stop):  # operant: independent
            stray[i - start], least[i - start], innermost[i - start] = 0, INFINITY, INFINITY
        for b in range(self.bandits.count):
            for i in range(start, stop):  # operant: independent
                j, at = i - start, self.bandits.position(b, i)
                size = norm(Vec(at.x, at.y / 2, at.z))
                off = maximum(self.inner[i - shift] - size, 0) + maximum(size - self.outer[i - shift], 0)
                stray[j] += off
                least[j], innermost[j] = minimum(off, least[j]), minimum(size, innermost[j])
        for i in range(start, stop):  # operant: independent
            j, p = i - start, i - shift
            distance = sqrt(nearest[j])
            loiter = 1.0 if least[j] == 0 else 0.0
            caught = 1.0 if distance < self.catch_radius[p] else 0.0
            pushed = 1.0 if innermost[j] > self.keep_out[p] else 0.0
            bandit = self.r_loiter[p] * loiter - self.alpha[p] * stray[j] - self.r_catch[p] * caught
            self.bandits.reward[i] = bandit
            self.guards.reward[i] = -bandit - self.alpha_chase[p] * distance + self.r_pushout[p] * pushed
            self.caught[i], self.pushed[i] = caught > 0, pushed > 0
            self.ended[i] |= caught + pushed > 0


@cython.final
cdef class DistanceLimit(ScoringStage):
    cdef double distance

    def __init__(self, guards, bandits, ended, distance):
        ScoringStage.__init__(self, guards, bandits, ended)
        self.distance = distance

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        self.test(self.guards, start, stop)
        self.test(self.bandits, start, stop)

    cdef void test(self, Fleet fleet, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double limit = self.distance * self.distance
        for v in range(fleet.count):
            for i in range(start, stop):  # operant: independent
                self.ended[i] |= square(fleet.position(v, i)) > limit
