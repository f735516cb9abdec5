"""Small dense matrices, and the Kalman filter's two steps. Unlike BLAS, they give the same bits on every CPU.

Arrays are indexed without checks: callers see to the shapes.
"""

from libc.string cimport memcpy

from operant.engine.maths64 cimport fabs, fma

import numpy as np

# A matrix in someone else's memory. Swapping the steps transposes it.
cdef struct Matrix:
    double* data
    Py_ssize_t rows, columns, down, across


cdef inline Matrix matrix(const double* data, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    return Matrix(<double*>data, rows, columns, columns, 1)


cdef inline Matrix transposed(Matrix a) noexcept nogil:
    return Matrix(a.data, a.columns, a.rows, a.across, a.down)


cdef inline Matrix multiply(Matrix a, Matrix b, double* out, const double* plus) noexcept nogil:
    """a b, added to ``plus`` unless that is NULL. ``plus`` may be ``out``."""
    cdef Py_ssize_t r, c, k
    cdef double total
    for r in range(a.rows):
        for c in range(b.columns):
            total = 0 if plus == NULL else plus[r * b.columns + c]
            for k in range(a.columns):
                total = fma(a.data[r * a.down + k * a.across], b.data[k * b.down + c * b.across], total)
            out[r * b.columns + c] = total
    return matrix(out, a.rows, b.columns)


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


def predict(double[:, ::1] mean, double[:, :, ::1] cov, const double[:, ::1] burns, const double[:, ::1] stm,
            const double[:, ::1] control, const double[:, ::1] noise):
    """Advance each filter in place. ``burns`` has the velocity change that each knows of."""
    cdef Py_ssize_t f, d = mean.shape[1], width = control.shape[1]
    cdef double[::1] spare = np.empty(d * d)
    cdef Matrix step = matrix(&stm[0, 0], d, d), push = matrix(&control[0, 0], d, width)
    with nogil:
        for f in range(mean.shape[0]):
            multiply(step, matrix(&mean[f, 0], d, 1), &spare[0], NULL)
            multiply(push, matrix(&burns[f, 0], width, 1), &mean[f, 0], &spare[0])
            multiply(multiply(step, matrix(&cov[f, 0, 0], d, d), &spare[0], NULL), transposed(step),
                     &cov[f, 0, 0], &noise[0, 0])


def correct(double[:, ::1] mean, double[:, :, ::1] cov, const double[:, ::1] readings, const unsigned char[::1] visible,
            const double[:, :, ::1] models, const double[:, :, ::1] noises, bint joseph):
    """Update the visible filters in place, and return the first whose innovation is singular, or -1.

    ``models`` and ``noises`` have H and R for each world, and a world's filters lie together.
    """
    cdef Py_ssize_t f, j, d = mean.shape[1], k = readings.shape[1], each = mean.shape[0] // models.shape[0]
    cdef double[:, ::1] spare = np.empty((4, max(d, k) * max(d, k)))
    cdef Matrix h, r, p, gain, keep
    for f in range(mean.shape[0]):
        if not visible[f]:
            continue
        h, r = matrix(&models[f // each, 0, 0], k, d), matrix(&noises[f // each, 0, 0], k, k)
        p = matrix(&cov[f, 0, 0], d, d)
        # The innovation's covariance is symmetric, so solving for H Pᵀ gives the gain transposed.
        gain = multiply(h, transposed(p), &spare[0, 0], NULL)
        multiply(gain, transposed(h), &spare[1, 0], r.data)
        if not eliminate(&spare[1, 0], gain.data, k, d):
            return f
        gain = transposed(gain)
        multiply(h, matrix(&mean[f, 0], d, 1), &spare[1, 0], NULL)
        for j in range(k):
            spare[1, j] = readings[f, j] - spare[1, j]
        multiply(gain, matrix(&spare[1, 0], k, 1), &mean[f, 0], &mean[f, 0])

        keep = multiply(gain, h, &spare[1, 0], NULL)
        for j in range(d * d):
            keep.data[j] = (j % (d + 1) == 0) - keep.data[j]
        kept = multiply(keep, p, &spare[2, 0], NULL)
        if joseph:
            multiply(kept, transposed(keep), p.data, NULL)
            multiply(multiply(gain, r, &spare[3, 0], NULL), transposed(gain), p.data, p.data)
        else:
            memcpy(p.data, kept.data, d * d * sizeof(double))
    return -1
