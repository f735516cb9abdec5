# Small dense matrices. Unlike BLAS, they give the same bits on every CPU.

from operant.engine.maths64 cimport fma, sqrt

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


cdef inline bint cholesky(double* a, Py_ssize_t size, double negligible) noexcept nogil:
    """Replace a by its lower Cholesky factor, and say whether it is positive definite.

    A pivot of at most ``negligible`` times its diagonal entry gives a column of zeros, as a singular covariance needs.
    """
    cdef Py_ssize_t r, c, k
    cdef double total, least, root = 0
    cdef bint definite = True
    for c in range(size):
        least = negligible * a[c * size + c]
        for r in range(c, size):
            total = a[r * size + c]
            for k in range(c):
                total = fma(-a[r * size + k], a[c * size + k], total)
            if r == c:
                root = sqrt(total) if total > least and total > 0 else 0
                definite &= root > 0
                a[c * size + c] = root
            else:
                a[r * size + c], a[c * size + r] = total / root if root > 0 else 0, 0
    return definite


cdef inline Matrix identity_less(Matrix a) noexcept nogil:
    """Replace a by I - a."""
    cdef Py_ssize_t j
    for j in range(a.rows * a.rows):
        a.data[j] = (j % (a.rows + 1) == 0) - a.data[j]
    return a


cdef inline void joseph_form(Matrix gain, Matrix h, Matrix r, Matrix p, double* first, double* second) noexcept nogil:
    """Replace P by (I - K H) P (I - K H)ᵀ + K R Kᵀ. ``first`` and ``second`` are scratch of max(d, k)² values."""
    cdef Matrix keep = identity_less(multiply(gain, h, first, NULL))
    multiply(multiply(keep, p, second, NULL), transposed(keep), p.data, NULL)
    multiply(multiply(gain, r, second, NULL), transposed(gain), p.data, p.data)
