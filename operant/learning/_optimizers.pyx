"""The arithmetic of Adam (Kingma and Ba, 2015) and Muon (Jordan and others, 2024)."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from operant._utils.arrays cimport address
from operant.engine cimport maths64
from operant.engine.float_mode cimport enter_float_mode, leave_float_mode
from operant.engine.maths32 cimport fabs, sqrt
from operant.learning._matrix cimport Product, copy_rows, multiply, padded, product_of, transpose

import numpy as np

cnp.import_array()

cdef enum:
    LANES = 16  # separate sums, which any vector width can work on

cdef const float NEGLIGIBLE = 1e-15  # a moment below this becomes 0, or it would decay into slow subnormals
cdef const float EPSILON = 1e-5
# The quintic x (A + B x^2 + C x^4), which moves every singular value towards 1.
cdef const float A = 3.4445
cdef const float B = -4.775
cdef const float C = 2.0315


cdef double norm(const float* values, Py_ssize_t count) noexcept nogil:
    cdef double sums[LANES]
    cdef double total = 0
    cdef Py_ssize_t chunk, lane, whole = count - count % LANES
    for lane in range(LANES):
        sums[lane] = 0
    for chunk in range(count // LANES):
        for lane in range(LANES):
            sums[lane] += <double>values[chunk * LANES + lane] * values[chunk * LANES + lane]
    for lane in range(count - whole):
        sums[lane] += <double>values[whole + lane] * values[whole + lane]
    for lane in range(LANES):
        total += sums[lane]
    return maths64.sqrt(total)


def clip_norm(cnp.ndarray gradient not None, double limit):
    """Scale the gradient down to this length, if it is longer."""
    cdef float* values = <float*>address(gradient)
    cdef double length = norm(values, gradient.shape[0])
    cdef float factor = <float>(limit / length)
    if length > limit:
        for k in range(gradient.shape[0]):
            values[k] *= factor


@cython.final
cdef class Adam:
    """Steps a stretch of parameters. The four float32 vectors have one length."""

    cdef float* parameters
    cdef const float* gradient
    cdef float* mean
    cdef float* square
    cdef Py_ssize_t size
    cdef double beta1, beta2
    cdef tuple arrays  # keeps those pointers valid

    def __init__(self, parameters, gradient, mean, square, double beta1, double beta2):
        self.arrays, self.size = (parameters, gradient, mean, square), len(parameters)
        self.parameters, self.gradient = <float*>address(parameters), <const float*>address(gradient)
        self.mean, self.square = <float*>address(mean), <float*>address(square)
        self.beta1, self.beta2 = beta1, beta2

    def step(self, double rate, long long number):
        """``number`` counts the steps from 1."""
        cdef uint64_t mode = enter_float_mode(False)
        cdef float first = <float>(1 - self.beta1), second = <float>(1 - self.beta2), g, mean, square
        cdef float size = <float>(rate / (1 - maths64.exp(number * maths64.log(self.beta1))))
        cdef float correction = <float>(1 / (1 - maths64.exp(number * maths64.log(self.beta2))))
        for k in range(self.size):  # operant: independent
            g = 0 if fabs(self.gradient[k]) < NEGLIGIBLE else self.gradient[k]
            mean = self.mean[k] + first * (g - self.mean[k])
            square = self.square[k] + second * (g * g - self.square[k])
            self.mean[k] = 0 if fabs(mean) < NEGLIGIBLE else mean
            self.square[k] = 0 if square < NEGLIGIBLE * NEGLIGIBLE else square
            self.parameters[k] -= size * mean / (sqrt(square * correction) + EPSILON)
        leave_float_mode(mode, False)


@cython.final
cdef class Muon:
    """Steps one weight matrix along its momentum, with all singular values brought near 1.

    The three float32 matrices have one shape.
    """

    cdef float* parameters
    cdef const float* gradient
    cdef float* mean
    cdef Py_ssize_t rows, columns
    cdef Py_ssize_t narrow, wide   # the same two, sorted
    cdef float beta
    cdef int iterations
    cdef float* tall[2]             # [wide, padded narrow]
    cdef float* gram                # [narrow, padded narrow]
    cdef float* polynomial
    cdef tuple arrays               # keeps those pointers valid

    def __init__(self, parameters, gradient, mean, float beta, int iterations):
        self.rows, self.columns = parameters.shape
        self.narrow, self.wide = sorted(parameters.shape)
        self.beta, self.iterations = beta, iterations
        cdef Py_ssize_t pitch = padded(self.narrow)
        memory = np.zeros(2 * (self.wide + self.narrow) * pitch + 16, np.float32)
        self.arrays = parameters, gradient, mean, memory
        self.parameters, self.gradient = <float*>address(parameters), <const float*>address(gradient)
        self.mean, self.tall[0] = <float*>address(mean), <float*>((<size_t>address(memory) + 63) & ~<size_t>63)
        self.tall[1] = self.tall[0] + self.wide * pitch
        self.gram = self.tall[1] + self.wide * pitch
        self.polynomial = self.gram + self.narrow * pitch

    def step(self, double rate, long long number):
        cdef uint64_t mode = enter_float_mode(False)
        cdef Py_ssize_t k, size = self.rows * self.columns, pitch = padded(self.narrow)
        cdef float* x = self.tall[0]
        cdef float* spare = self.tall[1]
        cdef float mean, beta = self.beta
        for k in range(size):  # operant: independent
            mean = beta * self.mean[k] + self.gradient[k]
            self.mean[k] = mean = 0 if fabs(mean) < NEGLIGIBLE else mean
            mean = beta * mean + self.gradient[k]  # Nesterov's look ahead
            spare[k] = 0 if fabs(mean) < NEGLIGIBLE else mean
        cdef float factor = <float>(1 / (norm(spare, size) + 1e-7))
        for k in range(size):
            spare[k] *= factor
        if self.rows >= self.columns:
            copy_rows(spare, self.columns, x, pitch, self.rows, self.columns)
        else:
            transpose(spare, self.columns, x, pitch, self.rows, self.columns)
        for _ in range(self.iterations):
            self.iterate(x, spare)
            x, spare = spare, x
        if self.rows >= self.columns:
            copy_rows(x, pitch, spare, self.columns, self.rows, self.columns)
        else:
            transpose(x, pitch, spare, self.columns, self.columns, self.rows)
        factor = <float>(rate * maths64.sqrt(max(1.0, <double>self.rows / self.columns)))
        for k in range(size):  # operant: independent
            self.parameters[k] -= factor * spare[k]
        leave_float_mode(mode, False)

    cdef void iterate(self, const float* x, float* result) noexcept nogil:
        """One step of Newton and Schulz: x (A + B G + C G^2), where G is x's Gram matrix."""
        cdef Py_ssize_t k, pitch = padded(self.narrow)
        cdef Product p = product_of(self.narrow, self.narrow, self.wide, x, 1, pitch, x, self.gram)
        multiply(&p)
        p = product_of(self.narrow, self.narrow, self.narrow, self.gram, pitch, 1, self.gram, self.polynomial)
        multiply(&p)
        for k in range(self.narrow * pitch):  # operant: independent
            self.polynomial[k] = B * self.gram[k] + C * self.polynomial[k]
        for k in range(self.narrow):
            self.polynomial[k * pitch + k] += A
        p = product_of(self.wide, self.narrow, self.narrow, x, pitch, 1, self.polynomial, result)
        multiply(&p)
