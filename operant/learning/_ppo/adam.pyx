"""Adam (Kingma and Ba, 2015), on a gradient whose length is limited."""

cimport cython
from libc.stdint cimport uint64_t

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine cimport maths64
from operant.engine.float_mode cimport enter_float_mode, leave_float_mode
from operant.engine.maths32 cimport clip, fabs, sqrt

import numpy as np

from operant.learning._model.heads import LOG_DEVIATION_RANGE

cnp.import_array()

cdef enum:
    LANES = 16  # separate sums, which any vector width can work on

cdef const float NEGLIGIBLE = 1e-15  # a moment below this becomes 0, or it would decay into slow subnormals
cdef const float EPSILON = 1e-5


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


cdef inline double power(double base, long long exponent) noexcept nogil:
    """libm's differs between machines."""
    return maths64.exp(exponent * maths64.log(base))


@cython.final
cdef class Adam:
    """Steps a policy's parameters, and keeps a Gaussian's deviation within its range.

    Attributes
    ----------
    mean, square : float32 arrays
        The running means of the gradient and of its square.
    steps : int64 array, shape ()
    """

    cdef readonly object mean, square, steps
    cdef object parameters
    cdef Py_ssize_t size, num_deviations  # the log-deviations are the last parameters
    cdef float least, most                # of a log-deviation
    cdef double beta1, beta2, max_norm

    def __init__(self, parameters, double beta1, double beta2, double max_norm):
        self.parameters, self.size = parameters.vector, len(parameters.vector)
        self.num_deviations = len(parameters.get("log_deviation", ()))
        self.least, self.most = LOG_DEVIATION_RANGE
        self.mean, self.square = np.zeros(self.size, np.float32), np.zeros(self.size, np.float32)
        self.steps = np.zeros((), np.int64)
        self.beta1, self.beta2, self.max_norm = beta1, beta2, max_norm

    def step(self, gradient_vector, double rate):
        cdef const float* gradient = <const float*>address(gradient_vector)
        cdef float* parameters = <float*>address(self.parameters)
        cdef float* means = <float*>address(self.mean)
        cdef float* squares = <float*>address(self.square)
        cdef long long* steps = <long long*>address(self.steps)
        cdef uint64_t mode = enter_float_mode(False)
        steps[0] += 1
        cdef double length = norm(gradient, self.size)
        cdef float factor = <float>(self.max_norm / length) if length > self.max_norm else 1
        cdef float first = <float>(1 - self.beta1), second = <float>(1 - self.beta2), g, mean, square
        cdef float stride = <float>(rate / (1 - power(self.beta1, steps[0])))
        cdef float correction = <float>(1 / (1 - power(self.beta2, steps[0])))
        for k in range(self.size):  # operant: independent
            g = factor * gradient[k]
            g = 0 if fabs(g) < NEGLIGIBLE else g
            mean, square = means[k] + first * (g - means[k]), squares[k] + second * (g * g - squares[k])
            means[k] = 0 if fabs(mean) < NEGLIGIBLE else mean
            squares[k] = 0 if square < NEGLIGIBLE * NEGLIGIBLE else square
            parameters[k] -= stride * mean / (sqrt(square * correction) + EPSILON)
        for k in range(self.size - self.num_deviations, self.size):
            parameters[k] = clip(parameters[k], self.least, self.most)
        leave_float_mode(mode, False)
