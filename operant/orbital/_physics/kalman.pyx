"""The Kalman filter's two steps, and other work on small matrices.

Arrays are indexed without checks: callers see to the shapes.
"""

from libc.string cimport memcpy

from operant.engine.maths64 cimport fabs, fma, sqrt
from operant.orbital._physics.matrices cimport (
    Matrix, cholesky, identity_less, joseph_form, matrix, multiply, transposed)

import numpy as np

# How far a covariance may be from symmetric and positive, as a correlation. It allows for rounding to float32.
cdef const double SLACK = 1e-5


cdef bint eliminate(double* a, double* b, Py_ssize_t size, Py_ssize_t width) noexcept nogil:
    """Turn b into a⁻¹ b by Gauss-Jordan elimination, which destroys a. False if a is singular."""
    cdef Py_ssize_t r, c, k, best
    cdef double factor
    for k in range(size):
        best = k
        for r in range(k + 1, size):
            best = r if fabs(a[r * size + k]) > fabs(a[best * size + k]) else best
        factor = a[best * size + k]
        if not fabs(factor) > 0:
            return False
        for c in range(size):
            a[best * size + c], a[k * size + c] = a[k * size + c], a[best * size + c] / factor
        for c in range(width):
            b[best * width + c], b[k * width + c] = b[k * width + c], b[best * width + c] / factor
        for r in range(size):
            factor = 0 if r == k else -a[r * size + k]
            for c in range(size):
                a[r * size + c] = fma(factor, a[k * size + c], a[r * size + c])
            for c in range(width):
                b[r * width + c] = fma(factor, b[k * width + c], b[r * width + c])
    return True


def product(first, second):
    cdef double[:, ::1] a = np.array(first, float, order="C"), b = np.array(second, float, order="C")
    result = np.empty((a.shape[0], b.shape[1]))
    cdef double[:, ::1] out = result
    multiply(matrix(&a[0, 0], a.shape[0], a.shape[1]), matrix(&b[0, 0], b.shape[0], b.shape[1]), &out[0, 0], NULL)
    return result


def solve(square, right):
    result = np.array(right, float, order="C")
    cdef double[:, ::1] a = np.array(square, float, order="C"), b = result
    if not eliminate(&a[0, 0], &b[0, 0], b.shape[0], b.shape[1]):
        raise ZeroDivisionError("the matrix is singular")
    return result


cdef bint is_covariance(const double* a, Py_ssize_t size, double* spare) noexcept nogil:
    cdef Py_ssize_t r, c
    cdef double scale
    for r in range(size):
        for c in range(size):
            scale = sqrt(a[r * size + r]) * sqrt(a[c * size + c])
            if not fabs(a[r * size + c] - a[c * size + r]) <= SLACK * scale or (scale == 0 and a[r * size + c] != 0):
                return False
            spare[r * size + c] = 1 + SLACK if r == c else a[r * size + c] / scale if scale > 0 else 0
    return cholesky(spare, size, 0)


def first_non_covariance(const double[:, :, ::1] matrices):
    """The index of the first matrix that is not finite, symmetric and positive semidefinite, or -1."""
    cdef Py_ssize_t f, size = matrices.shape[1]
    cdef double[::1] spare = np.empty(size * size)
    for f in range(matrices.shape[0]):
        if not is_covariance(&matrices[f, 0, 0], size, &spare[0]):
            return f
    return -1


def predict_means(double[:, ::1] mean, const double[:, ::1] burns, const double[:, ::1] stm,
                  const double[:, ::1] control):
    """Advance each mean in place. ``burns`` has the velocity change that each filter knows of."""
    cdef Py_ssize_t f, d = mean.shape[1], width = control.shape[1]
    cdef double[::1] spare = np.empty(d)
    cdef Matrix step = matrix(&stm[0, 0], d, d), push = matrix(&control[0, 0], d, width)
    with nogil:
        for f in range(mean.shape[0]):
            multiply(step, matrix(&mean[f, 0], d, 1), &spare[0], NULL)
            multiply(push, matrix(&burns[f, 0], width, 1), &mean[f, 0], &spare[0])


def predict_covariances(double[:, :, ::1] cov, const double[:, :, ::1] steps, const double[:, ::1] noise):
    """Advance each covariance in place. ``steps`` has one F for all filters, or one for each."""
    cdef Py_ssize_t f, d = cov.shape[1], each = cov.shape[0] // steps.shape[0]
    cdef double[::1] spare = np.empty(d * d)
    cdef Matrix step
    with nogil:
        for f in range(cov.shape[0]):
            step = matrix(&steps[f // each, 0, 0], d, d)
            multiply(multiply(step, matrix(&cov[f, 0, 0], d, d), &spare[0], NULL), transposed(step),
                     &cov[f, 0, 0], &noise[0, 0])


def correct(double[:, ::1] mean, double[:, :, ::1] cov, const double[:, ::1] readings, const unsigned char[::1] visible,
            const double[:, :, ::1] models, const double[:, :, ::1] noises, bint joseph,
            const double[:, ::1] expected=None):
    """Update the visible filters in place, and return the first whose innovation is singular, or -1.

    Equal runs of filters share each H of ``models`` and each R of ``noises``. ``expected`` takes the place of H x.
    """
    cdef Py_ssize_t f, j, count = mean.shape[0], d = mean.shape[1], k = readings.shape[1]
    cdef double[:, ::1] spare = np.empty((3, max(d, k) * max(d, k)))
    cdef Matrix h, r, p, gain
    for f in range(count):
        if not visible[f]:
            continue
        h = matrix(&models[f // (count // models.shape[0]), 0, 0], k, d)
        r = matrix(&noises[f // (count // noises.shape[0]), 0, 0], k, k)
        p = matrix(&cov[f, 0, 0], d, d)
        # The innovation's covariance is symmetric, so solving for H Pᵀ gives the gain transposed.
        gain = multiply(h, transposed(p), &spare[0, 0], NULL)
        multiply(gain, transposed(h), &spare[1, 0], r.data)
        if not eliminate(&spare[1, 0], gain.data, k, d):
            return f
        gain = transposed(gain)
        multiply(h, matrix(&mean[f, 0], d, 1), &spare[1, 0], NULL)
        for j in range(k):
            spare[1, j] = readings[f, j] - (spare[1, j] if expected is None else expected[f, j])
        multiply(gain, matrix(&spare[1, 0], k, 1), &mean[f, 0], &mean[f, 0])
        if joseph:
            joseph_form(gain, h, r, p, &spare[1, 0], &spare[2, 0])
        else:
            multiply(identity_less(multiply(gain, h, &spare[1, 0], NULL)), p, &spare[2, 0], NULL)
            memcpy(p.data, &spare[2, 0], d * d * sizeof(double))
    return -1
