"""Orbital elements, exact two-body motion and the constants of relative motion.

An ``orbit`` argument is six numbers: the inertial position, then the velocity.
"""

from cpython.exc cimport PyErr_CheckSignals

from operant.engine.maths64 cimport atan2, cos, fabs, sin, wrap_angle

import numpy as np

# Below this an eccentricity, or the sine of an inclination, is rounding error.
cdef const double NEGLIGIBLE = 1e-13


cdef Transition transition(double n, double dt) noexcept nogil:
    cdef double angle = n * dt, s = sin(angle), c = cos(angle)
    cdef double versine = 2 * sin(angle / 2) * sin(angle / 2)  # 1 - c, without the cancellation
    return Transition(
        xx=4 - 3 * c, xu=s / n, xv=2 * versine / n,
        yx=6 * (s - angle), yu=-2 * versine / n, yv=(4 * s - 3 * angle) / n,
        ux=3 * n * s, uu=c, uv=2 * s,
        vx=-6 * n * versine, vu=-2 * s, vv=4 * c - 3,
        zz=c, zw=s / n, wz=-n * s, ww=c)


cdef double eccentric_anomaly(double mean_anomaly, double e) noexcept nogil:
    """Newton's method, kept inside a bracket so that it converges for every |e| < 1."""
    cdef double m = wrap_angle(mean_anomaly), anomaly = m, low = m - 1, high = m + 1, error, guess
    cdef int _
    for _ in range(100):
        error = anomaly - e * sin(anomaly) - m
        if error > 0:
            high = anomaly
        else:
            low = anomaly
        guess = anomaly - error / (1 - e * cos(anomaly))
        if fabs(guess - anomaly) < 1e-14:
            return guess
        anomaly = guess if low < guess < high else (low + high) / 2
    return anomaly


cdef Body from_elements(Elements k) noexcept nogil:
    cdef double anomaly = eccentric_anomaly(k.mean_anomaly, k.e), s = sin(anomaly), c = cos(anomaly)
    # 1 - c and 1 - e apart, or near the perigee of a long ellipse their difference loses its digits.
    cdef double versine = 2 * sin(anomaly / 2) * sin(anomaly / 2), gap = 1 - k.e
    cdef double beta = sqrt(gap * (1 + k.e)), speed = sqrt(MU_KEPLER / k.a) / (gap + k.e * versine)
    cdef Vec node = Vec(cos(k.raan), sin(k.raan), 0)
    cdef Vec apex = Vec(-node.y * cos(k.inclination), node.x * cos(k.inclination), sin(k.inclination))
    cdef Vec p = along(times(cos(k.perigee), node), sin(k.perigee), apex)
    cdef Vec q = along(times(-sin(k.perigee), node), cos(k.perigee), apex)
    return Body(along(times(k.a * (gap - versine), p), k.a * beta * s, q),
                along(times(-speed * s, p), speed * beta * c, q))


cdef Elements to_elements(Body body) noexcept nogil:
    """An equatorial orbit has its node on the x axis, and a circular one its perigee at the node."""
    cdef Vec normal = axes_of(body).n
    cdef double radius = norm(body.p), a = 1 / (2 / radius - square(body.v) / MU_KEPLER)
    cdef double e_cos = 1 - radius / a, e_sin = dot(body.p, body.v) / sqrt(MU_KEPLER * a)
    cdef double e = norm(Vec(e_cos, e_sin, 0)), tilt = norm(Vec(normal.x, normal.y, 0))
    cdef double inclination = atan2(tilt, normal.z), raan = atan2(normal.x, -normal.y) if tilt > NEGLIGIBLE else 0
    cdef Vec node = Vec(cos(raan), sin(raan), 0)
    cdef double latitude = atan2(dot(body.p, cross(normal, node)), dot(body.p, node))
    if e < NEGLIGIBLE:
        return Elements(a, 0, inclination, raan, 0, latitude)
    cdef double true_anomaly = atan2(sqrt(1 - e * e) * e_sin, e_cos - e * e)
    return Elements(a, e, inclination, raan, latitude - true_anomaly, atan2(e_sin, e_cos) - e_sin)


cdef Body two_body(Body body, double t) noexcept nogil:
    cdef Elements elements = to_elements(body)
    elements.mean_anomaly += t * sqrt(MU_KEPLER / elements.a) / elements.a
    return from_elements(elements)


cdef Body body_of(state) except *:
    x, y, z, u, v, w = state
    return Body(Vec(x, y, z), Vec(u, v, w))


cdef row(Body b):
    return np.array([b.p.x, b.p.y, b.p.z, b.v.x, b.v.y, b.v.z])


def state_from_elements(double a, double e, double inclination, double raan, double perigee, double mean_anomaly):
    return row(from_elements(Elements(a, e, inclination, raan, perigee, mean_anomaly)))


def size_and_shape(orbit):
    """The semi-major axis and eccentricity."""
    cdef Elements elements = to_elements(body_of(orbit))
    return elements.a, elements.e


def perigee_altitude(orbit):
    """Metres above the Earth's equatorial radius."""
    return perigee_radius(body_of(orbit)) - EARTH_RADIUS


def mean_motion(orbit):
    cdef Body body = body_of(orbit)
    cdef double a = 1 / (2 / norm(body.p) - square(body.v) / MU)
    return sqrt(MU / (a * a * a))


def transition_matrix(double n, double dt):
    cdef Transition m = transition(n, dt)
    return np.stack([row(drift(m, body_of(e))) for e in np.eye(6)], axis=1)


cdef inline Body load(const double* at) noexcept nogil:
    return Body(Vec(at[0], at[1], at[2]), Vec(at[3], at[4], at[5]))


cdef inline void store(double* at, Body b) noexcept nogil:
    at[0], at[1], at[2], at[3], at[4], at[5] = b.p.x, b.p.y, b.p.z, b.v.x, b.v.y, b.v.z


def drift_rows(double[:, ::1] states, double n, double dt):
    """Carry relative states, [row, 6], through ``dt`` seconds of coasting, in place."""
    cdef Transition m = transition(n, dt)
    cdef Py_ssize_t i
    for i in range(states.shape[0]):
        store(&states[i, 0], drift(m, load(&states[i, 0])))


def integrate_rows(double[:, ::1] states, double dt, Py_ssize_t steps, bint oblate):
    """Carry inertial states, [row, 6], through so many Runge-Kutta steps of ``dt`` seconds, in place."""
    cdef double mu = MU if oblate else MU_KEPLER, j2_term = 1.5 * J2 * EARTH_RADIUS * EARTH_RADIUS if oblate else 0
    cdef Py_ssize_t i, _step
    for _step in range(steps):
        PyErr_CheckSignals()
        for i in range(states.shape[0]):
            store(&states[i, 0], rk4_step(load(&states[i, 0]), dt, mu, j2_term))


def swept_distances(const double[:, ::1] before, const double[:, ::1] after, double dt):
    """How near the origin each row's straight run comes. Rows are (x, y, z)."""
    if not (before.shape[0] == after.shape[0] and before.shape[1] == after.shape[1] == 3):
        raise ValueError("before and after must both have shape (n, 3)")
    result = np.empty(before.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t i
    for i in range(before.shape[0]):
        out[i] = norm(closest_pass(Vec(before[i, 0], before[i, 1], before[i, 2]),
                                   Vec(after[i, 0], after[i, 1], after[i, 2]), dt).p)
    return result


def turned_to_rtn(const double[:, ::1] positions, const double[:, ::1] velocities, const double[:, :, ::1] vectors):
    """Inertial vectors, [world, vehicle, 3], in the axes of each world's reference orbit."""
    result = np.array(vectors)
    cdef double[:, :, ::1] out = result
    cdef Py_ssize_t i, v
    for i in range(out.shape[0]):
        axes = axes_of(Body(Vec(positions[i, 0], positions[i, 1], positions[i, 2]),
                            Vec(velocities[i, 0], velocities[i, 1], velocities[i, 2])))
        for v in range(out.shape[1]):
            a = turn_to_rtn(axes, Vec(out[i, v, 0], out[i, v, 1], out[i, v, 2]))
            out[i, v, 0], out[i, v, 1], out[i, v, 2] = a.x, a.y, a.z
    return result
