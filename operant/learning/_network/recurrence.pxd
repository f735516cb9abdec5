# One step of a MinGRU (Feng and others, 2024), whose gates depend on the input x alone:
#
#     z = sigmoid(g),  state = before + z (c - before),  output = x + state,  where (g, c) = W x + b

from operant.engine.maths32 cimport clip, exp


cdef inline void advance(float* gates, const float* x, const float* before, float* state, float* output,
                         Py_ssize_t width) noexcept nogil:
    """``gates`` has g and then c. It is left with z and then c - before, for ``differentiate``."""
    cdef float* changes = gates + width
    cdef float z, change, after
    for k in range(width):  # operant: independent
        z, change = <float>1 / (1 + exp(-clip(gates[k], -30, 30))), changes[k] - before[k]
        after = before[k] + z * change
        gates[k], changes[k], state[k], output[k] = z, change, after, x[k] + after


cdef inline void differentiate(float* gates, const float* by_output, float* by_state, Py_ssize_t width) noexcept nogil:
    """Leave the derivatives by g and c in ``gates``. Those in ``by_state`` become those by the state before."""
    cdef float* changes = gates + width
    cdef float z, slope
    for k in range(width):  # operant: independent
        z, slope = gates[k], by_output[k] + by_state[k]
        gates[k], changes[k], by_state[k] = slope * changes[k] * z * (1 - z), slope * z, slope * (1 - z)
