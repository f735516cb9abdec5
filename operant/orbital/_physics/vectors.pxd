# Three-vectors by value. Everything is inline, so that a loop over worlds still vectorizes.

from operant.engine.maths64 cimport fma, maximum, minimum, sqrt

cdef struct Vec:
    double x, y, z

cdef struct Body:
    Vec p, v  # position (m) and velocity (m/s)


cdef inline Vec add(Vec a, Vec b) noexcept nogil:
    return Vec(a.x + b.x, a.y + b.y, a.z + b.z)


cdef inline Vec sub(Vec a, Vec b) noexcept nogil:
    return Vec(a.x - b.x, a.y - b.y, a.z - b.z)


cdef inline Vec times(double k, Vec a) noexcept nogil:
    return Vec(k * a.x, k * a.y, k * a.z)


# a + k b
cdef inline Vec along(Vec a, double k, Vec b) noexcept nogil:
    return Vec(fma(k, b.x, a.x), fma(k, b.y, a.y), fma(k, b.z, a.z))


cdef inline double dot(Vec a, Vec b) noexcept nogil:
    return fma(a.z, b.z, fma(a.y, b.y, a.x * b.x))


cdef inline Vec cross(Vec a, Vec b) noexcept nogil:
    return Vec(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


cdef inline double square(Vec a) noexcept nogil:
    return dot(a, a)


cdef inline double norm(Vec a) noexcept nogil:
    return sqrt(dot(a, a))


# The direction of a, or zero if it has none.
cdef inline Vec unit(Vec a) noexcept nogil:
    return times(1 / (norm(a) + 1e-12), a)


cdef inline Vec capped(Vec a, double limit) noexcept nogil:
    return times(minimum(limit / maximum(norm(a), 1e-12), 1), a)


cdef inline Vec pick(bint first, Vec a, Vec b) noexcept nogil:
    return Vec(a.x if first else b.x, a.y if first else b.y, a.z if first else b.z)
