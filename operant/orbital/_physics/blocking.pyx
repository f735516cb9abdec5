"""The games in which the bandit stands between the guard and the Sun, or a place on the ground.

Days are counted from J2000. The Sun is the low-precision series of Montenbruck and Gill, Satellite Orbits
(2000). The pole keeps the largest terms of IAU 2006/2000A, and is within 5 m of it from 2000 to 2050.
"""

cimport cython

from operant.engine.maths64 cimport cos, exp, floor, sin, sqrt
from operant.orbital._physics.orbits cimport PI, Axes, axes_of, body_of, turn_to_rtn, two_body
from operant.orbital._physics.scoring cimport ScoringStage
from operant.orbital._physics.vectors cimport Body, Vec, dot, norm, sub, times, unit

cdef const double DEGREE = 0.017453292519943295
cdef const double ARCSECOND = 4.84813681109536e-06
cdef const double WGS84_RADIUS = 6378137
cdef const double WGS84_FLATTENING = 0.0033528106647474805


cdef inline double turns(double count) noexcept nogil:
    return 2 * PI * (count - floor(count))


cdef inline double solar_anomaly(double centuries) noexcept nogil:
    return turns(0.9931267 + 99.9973583 * centuries)


cdef Vec sun(double days) noexcept nogil:
    cdef double m = solar_anomaly(days / 36525), tilt = 23.43929111 * DEGREE
    cdef double longitude = 2 * PI * 0.7859444 + m + (6892 * sin(m) + 72 * sin(2 * m)) * ARCSECOND
    return times(149.619e9 - 2.499e9 * cos(m) - 0.021e9 * cos(2 * m),
                 Vec(cos(longitude), sin(longitude) * cos(tilt), sin(longitude) * sin(tilt)))


cdef Vec ground(double days, double latitude, double longitude, double altitude) noexcept nogil:
    cdef double e2 = WGS84_FLATTENING * (2 - WGS84_FLATTENING), s = sin(latitude * DEGREE)
    cdef double normal = WGS84_RADIUS / sqrt(1 - e2 * s * s), ring = (normal + altitude) * cos(latitude * DEGREE)
    cdef double angle = longitude * DEGREE + turns(0.779057273264 + 0.00273781191135448 * days + (days - floor(days)))
    cdef Vec q = Vec(ring * cos(angle), ring * sin(angle), (normal * (1 - e2) + altitude) * s)

    cdef double t = days / 36525, node = (125.04456 - 1934.13626 * t) * DEGREE
    cdef double solar = 2 * (280.46645 + 36000.76975 * t) * DEGREE, lunar = 2 * (218.31665 + 481267.88120 * t) * DEGREE
    cdef double x = ARCSECOND * (
        -0.0166 + 2004.1919 * t - 0.4298 * t * t - 6.8443 * sin(node) - 0.5239 * sin(solar) - 0.0906 * sin(lunar)
        + 0.0822 * sin(2 * node) + 0.0587 * sin(solar_anomaly(t)) + 0.2058 * t * cos(node))
    cdef double y = ARCSECOND * (
        -0.0070 - 0.0259 * t - 22.4073 * t * t + 9.2052 * cos(node) + 0.5730 * cos(solar) + 0.0978 * cos(lunar)
        - 0.0896 * cos(2 * node) + 0.1530 * t * sin(node))
    return Vec(dot(Vec(1 - x * x / 2, -x * y / 2, x), q), dot(Vec(-x * y / 2, 1 - y * y / 2, y), q),
               dot(Vec(-x, -y, 1 - (x * x + y * y) / 2), q))


cdef inline double days_since_j2000(double epoch_mjd, double t) noexcept nogil:
    return epoch_mjd - 51544.5 + t / 86400


def blocked_point(double epoch_mjd, double t, site=None):
    """The inertial position of the Sun, or of the ``site`` (latitude, longitude, altitude)."""
    cdef double days = days_since_j2000(epoch_mjd, t)
    cdef Vec point = sun(days) if site is None else ground(days, site[0], site[1], site[2])
    return point.x, point.y, point.z


@cython.final
cdef class Blocking(ScoringStage):
    cdef double[::1] t, best_distance, decay, latitude, longitude, altitude, min_elevation
    cdef Body orbit
    cdef double epoch
    cdef bint grounded

    def __init__(self, guards, bandits, numbers, t, orbit, epoch_mjd):
        ScoringStage.__init__(self, guards, bandits, None)
        self.t, self.orbit, self.epoch = t, body_of(orbit), epoch_mjd
        self.best_distance, self.decay = numbers["target_viewing_distance_m"], numbers["range_decay_coef"]
        self.grounded = "target_lat_deg" in numbers
        if self.grounded:
            self.latitude, self.longitude = numbers["target_lat_deg"], numbers["target_lon_deg"]
            self.altitude, self.min_elevation = numbers["target_alt_m"], numbers["min_elevation_deg"]

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        # These games end only at the time limit, so neighbouring worlds nearly always share the sky.
        cdef Py_ssize_t end
        while start < stop:
            end = start + 1
            while end < stop and self.t[end] == self.t[start] and self.same_site(start - shift, end - shift):
                end += 1
            self.score(start, end, shift)
            start = end

    cdef inline bint same_site(self, Py_ssize_t p, Py_ssize_t q) noexcept nogil:
        return not self.grounded or (
            self.latitude[p] == self.latitude[q] and self.longitude[p] == self.longitude[q]
            and self.altitude[p] == self.altitude[q] and self.min_elevation[p] == self.min_elevation[q])

    cdef void score(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef Py_ssize_t p = start - shift
        cdef double days = days_since_j2000(self.epoch, self.t[start]), lowest = -2, reward
        cdef Body reference = two_body(self.orbit, self.t[start])
        cdef Axes axes = axes_of(reference)
        cdef Vec point
        if self.grounded:
            point = ground(days, self.latitude[p], self.longitude[p], self.altitude[p])
            lowest = sin(self.min_elevation[p] * DEGREE)
        else:
            point = sun(days)
        # Angles are the same in every frame, so turn the one point rather than all the vehicles.
        cdef Vec target = turn_to_rtn(axes, sub(point, reference.p)), zenith = turn_to_rtn(axes, unit(point))
        for i in range(start, stop):  # operant: independent
            guard, bandit = self.guards.position(0, i), self.bandits.position(0, i)
            gap, sight = sub(guard, bandit), sub(guard, target)
            miss = norm(gap) - self.best_distance[i - shift]
            reward = -dot(unit(gap), unit(sub(target, bandit))) * exp(-self.decay[i - shift] * miss * miss)
            reward = 0 if dot(zenith, sight) < lowest * norm(sight) else reward
            self.guards.reward[i], self.bandits.reward[i] = 0 - reward, reward
