# Orbital mechanics for one body. What runs at every step is inline.

from operant.engine.maths64 cimport clip, fma, sqrt
from operant.orbital._physics.vectors cimport Body, Vec, add, along, cross, dot, norm, square, sub, times

cdef extern from *:
    """
    #define ORBITAL_MU 3.986004418e14
    #define ORBITAL_MU_KEPLER 3.986004415e14
    #define ORBITAL_EARTH_RADIUS 6378136.3
    #define ORBITAL_J2 0.0010826358191967
    #define ORBITAL_PI 3.14159265358979323846
    """
    const double MU "ORBITAL_MU"                # for the mean motion and J2 dynamics
    const double MU_KEPLER "ORBITAL_MU_KEPLER"  # for elements and two-body motion
    const double EARTH_RADIUS "ORBITAL_EARTH_RADIUS"
    const double J2 "ORBITAL_J2"
    const double PI "ORBITAL_PI"

# The entries of the Hill-Clohessy-Wiltshire map that are neither 0 nor 1, named by row and column.
# u, v and w are the rates of x, y and z.
cdef struct Transition:
    double xx, xu, xv, yx, yu, yv, ux, uu, uv, vx, vu, vv, zz, zw, wz, ww

# The radial, along-track and normal directions of a reference orbit, and how fast they turn.
cdef struct Axes:
    Vec r, t, n  # unit vectors in the inertial frame
    double rate  # rad/s

cdef struct Elements:
    double a, e  # semi-major axis (m) and eccentricity
    double inclination, raan, perigee, mean_anomaly  # rad; `perigee` is its argument

cdef Transition transition(double n, double dt) noexcept nogil
cdef Body from_elements(Elements elements) noexcept nogil
cdef Elements to_elements(Body body) noexcept nogil
cdef Body two_body(Body body, double t) noexcept nogil
cdef Body body_of(state) except *


cdef inline Body drift(Transition m, Body b) noexcept nogil:
    cdef double x = b.p.x, u = b.v.x, v = b.v.y
    return Body(
        Vec(fma(m.xv, v, fma(m.xu, u, m.xx * x)),
            fma(m.yv, v, fma(m.yu, u, fma(m.yx, x, b.p.y))),
            fma(m.zw, b.v.z, m.zz * b.p.z)),
        Vec(fma(m.uv, v, fma(m.uu, u, m.ux * x)),
            fma(m.vv, v, fma(m.vu, u, m.vx * x)),
            fma(m.ww, b.v.z, m.wz * b.p.z)))


# `j2_term` is 1.5 J2 times the Earth's radius squared, or 0 for a point mass.
cdef inline Vec gravity(Vec p, double mu, double j2_term) noexcept nogil:
    cdef double inverse = 1 / square(p)
    cdef double central = -mu * inverse * sqrt(inverse), k = j2_term * inverse, q = 5 * p.z * p.z * inverse
    cdef double level = central * fma(k, 1 - q, 1)
    return Vec(level * p.x, level * p.y, central * fma(k, 3 - q, 1) * p.z)


# One classical Runge-Kutta step.
cdef inline Body rk4_step(Body b, double dt, double mu, double j2_term) noexcept nogil:
    cdef Vec a1 = gravity(b.p, mu, j2_term), v2 = along(b.v, dt / 2, a1)
    cdef Vec a2 = gravity(along(b.p, dt / 2, b.v), mu, j2_term), v3 = along(b.v, dt / 2, a2)
    cdef Vec a3 = gravity(along(b.p, dt / 2, v2), mu, j2_term), v4 = along(b.v, dt, a3)
    cdef Vec a4 = gravity(along(b.p, dt, v3), mu, j2_term)
    return Body(along(b.p, dt / 6, along(add(b.v, v4), 2, add(v2, v3))),
                along(b.v, dt / 6, along(add(a1, a4), 2, add(a2, a3))))


# The least distance from the Earth's centre on the two-body orbit through this state.
cdef inline double perigee_radius(Body b) noexcept nogil:
    cdef Vec h = cross(b.p, b.v)
    cdef Vec eccentricity = sub(times(1 / MU_KEPLER, cross(b.v, h)), times(1 / norm(b.p), b.p))
    return square(h) / (MU_KEPLER * (1 + norm(eccentricity)))


cdef inline Axes axes_of(Body reference) noexcept nogil:
    cdef Vec h = cross(reference.p, reference.v)
    cdef double inverse = 1 / norm(reference.p), momentum = norm(h)
    cdef Vec r = times(inverse, reference.p), n = times(1 / momentum, h)
    return Axes(r, cross(n, r), n, momentum * inverse * inverse)


cdef inline Vec turn_to_eci(Axes axes, Vec a) noexcept nogil:
    return along(along(times(a.x, axes.r), a.y, axes.t), a.z, axes.n)


cdef inline Vec turn_to_rtn(Axes axes, Vec a) noexcept nogil:
    return Vec(dot(axes.r, a), dot(axes.t, a), dot(axes.n, a))


cdef inline Body to_rtn(Body reference, Body b) noexcept nogil:
    cdef Axes axes = axes_of(reference)
    cdef Vec p = turn_to_rtn(axes, sub(b.p, reference.p))
    return Body(p, along(turn_to_rtn(axes, sub(b.v, reference.v)), axes.rate, Vec(p.y, -p.x, 0)))


cdef inline Body to_eci(Body reference, Body b) noexcept nogil:
    cdef Axes axes = axes_of(reference)
    return Body(add(reference.p, turn_to_eci(axes, b.p)),
                add(reference.v, turn_to_eci(axes, along(b.v, axes.rate, Vec(-b.p.y, b.p.x, 0)))))


# The point nearest the origin, and the velocity, of a straight run from `before` to `after`.
cdef inline Body closest_pass(Vec before, Vec after, double dt) noexcept nogil:
    cdef Vec w = times(1 / dt, sub(after, before))
    return Body(along(before, clip(-dot(before, w) / (square(w) + 1e-12), 0, dt), w), w)
