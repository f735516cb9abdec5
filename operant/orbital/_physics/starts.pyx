"""Draws where the vehicles start, and draws again until the validators agree."""

cimport cython

from operant.engine.maths64 cimport clip, cos, fabs, maximum, sin
from operant.engine.random cimport draw_bits, draw_normal, seed_stream, to_unit, word
from operant.orbital._physics.orbits cimport PI, Elements, body_of, from_elements, to_eci, to_elements, to_rtn
from operant.orbital._physics.stages cimport Fleet, Stage
from operant.orbital._physics.vectors cimport Body, Vec, norm, sub


cdef inline double noisy(double mean, double sigma, word* stream) noexcept nogil:
    return mean + sigma * draw_normal(stream) if sigma else mean


cdef class Sampler:
    """``numbers`` is [vehicle, number], and ``tanks`` each vehicle's least and most propellant."""

    cdef Fleet fleet
    cdef const double[:, ::1] numbers, tanks
    cdef Body reference
    cdef Elements elements
    cdef double n

    def __init__(self, Fleet fleet not None, numbers, tanks, orbit, mean_motion):
        self.fleet, self.numbers, self.tanks, self.n = fleet, numbers, tanks, mean_motion
        self.reference = body_of(orbit)
        self.elements = to_elements(self.reference)

    # Place one vehicle, and say whether the draw makes sense.
    cdef bint draw_vehicle(self, Py_ssize_t v, Py_ssize_t i, word* stream) noexcept nogil:
        return False

    @cython.final
    cdef bint draw(self, Py_ssize_t i, word* stream) noexcept nogil:
        cdef bint valid = True
        for v in range(self.fleet.count):
            valid &= self.draw_vehicle(v, i, stream)
            if self.fleet.has_mass:
                low, high = self.tanks[v, 0], self.tanks[v, 1]
                self.fleet.propellant[v, i] = low + (high - low) * to_unit(draw_bits(stream))
        return valid

    @cython.final
    cdef void place(self, Py_ssize_t v, Py_ssize_t i, Body relative) noexcept nogil:
        if self.fleet.half == 3:
            self.fleet.spatial.put(v, i, relative)
        else:
            self.fleet.put_planar(v, i, relative)


@cython.final
cdef class EllipseSampler(Sampler):
    """Numbers: radial size, normal size, offset, drift, the first three's sigmas, and the phase or NaN."""

    cdef bint draw_vehicle(self, Py_ssize_t v, Py_ssize_t i, word* stream) noexcept nogil:
        cdef double a = noisy(self.numbers[v, 0], self.numbers[v, 4], stream)
        cdef double z = noisy(self.numbers[v, 1], self.numbers[v, 5], stream)
        cdef double y = noisy(self.numbers[v, 2], self.numbers[v, 6], stream)
        cdef double lift = -self.numbers[v, 3] / (3 * PI), phase = self.numbers[v, 7], n = self.n
        if phase != phase:
            phase = 2 * PI * to_unit(draw_bits(stream))
        cdef double s = sin(phase), c = cos(phase)
        cdef Body body = Body(Vec(lift - a * c, 2 * a * s + y, z * s),
                              Vec(n * a * s, n * (2 * a * c - 1.5 * lift), n * z * c))
        self.place(v, i, body)
        if self.fleet.is_inertial:
            self.fleet.inertial.put(v, i, to_eci(self.reference, body))
        return True


@cython.final
cdef class ElementSampler(Sampler):
    """Numbers: the mean offset of each of the six elements, then their sigmas."""

    cdef bint draw_vehicle(self, Py_ssize_t v, Py_ssize_t i, word* stream) noexcept nogil:
        cdef double offset[6]
        cdef Elements k = self.elements
        cdef int j
        for j in range(6):
            offset[j] = noisy(self.numbers[v, j], self.numbers[v, 6 + j], stream)
        cdef double a = k.a + offset[0], e = k.e + offset[1]
        cdef bint bound = a > 0 and fabs(e) < 1
        if not bound:  # the last attempt is kept, so even this one must be finite
            a, e = maximum(a, 1), clip(e, -0.999, 0.999)
        cdef Body body = from_elements(Elements(a, e, k.inclination + offset[2], k.raan + offset[3],
                                                k.perigee + offset[4], k.mean_anomaly + offset[5]))
        self.place(v, i, to_rtn(self.reference, body))
        if self.fleet.is_inertial:
            self.fleet.inertial.put(v, i, body)
        return bound


cdef bint apart(Fleet first, Fleet second, double distance, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t a, b
    if distance <= 0:
        return True
    for a in range(first.count):
        for b in range(a if first is second else second.count):
            if norm(sub(first.position(a, i), second.position(b, i))) < distance:
                return False
    return True


cdef bint within(Fleet fleet, double distance, Py_ssize_t i) noexcept nogil:
    for v in range(fleet.count):
        if norm(fleet.position(v, i)) > distance:
            return False
    return True


@cython.final
cdef class InitialConditions(Stage):
    """``limits`` has the least separation within guards, within bandits and across, then each side's range."""

    cdef Sampler guards, bandits
    cdef const double[::1] limits
    cdef unsigned char[::1] valid
    cdef long long attempts

    def __init__(self, Sampler guards not None, Sampler bandits not None, limits, attempts, valid):
        self.guards, self.bandits, self.limits, self.attempts, self.valid = guards, bandits, limits, attempts, valid

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        self.valid[i] = self.draw(i, stream, self.attempts)

    def can_pass(self, long long attempts):
        """Whether one of so many draws from a fixed stream is valid. It overwrites world 0."""
        cdef word stream[2]
        seed_stream(0, stream)
        return self.draw(0, stream, attempts)

    cdef bint draw(self, Py_ssize_t i, word* stream, long long attempts) noexcept nogil:
        cdef long long _
        cdef bint valid
        for _ in range(attempts):
            valid = self.guards.draw(i, stream)
            valid &= self.bandits.draw(i, stream)
            if valid and self.passes(self.guards.fleet, self.bandits.fleet, i):
                return True
        return False

    cdef bint passes(self, Fleet guards, Fleet bandits, Py_ssize_t i) noexcept nogil:
        return (apart(guards, guards, self.limits[0], i) and apart(bandits, bandits, self.limits[1], i)
                and apart(guards, bandits, self.limits[2], i)
                and within(guards, self.limits[3], i) and within(bandits, self.limits[4], i))
