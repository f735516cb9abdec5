"""The loops of training outside the network. Each has a fixed order, so that every machine gives the same bits."""

from cpython.exc cimport PyErr_CheckSignals

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine.maths64 cimport sqrt
from operant.engine.random cimport draw_bits, draw_normal, hash_bits, seed_stream, to_below, word

import numpy as np

cnp.import_array()

cdef enum:
    LANES = 16  # separate sums, which any vector width can work on
    GROUP = 64  # vectors that are made orthogonal to each other, which bounds the cost for each weight


cdef double dot(const double* a, const double* b, Py_ssize_t length) noexcept:
    cdef double total = 0
    for k in range(length):
        total += a[k] * b[k]
    return total


def orthogonal_matrix(word seed, word index, Py_ssize_t rows, Py_ssize_t columns):
    """Random, from the stream with this index under ``seed``, and with a mean square of 1.

    Its rows or its columns, whichever are fewer, are orthogonal in groups: Gram and Schmidt's method on normal draws.
    """
    cdef word stream[2]
    cdef Py_ssize_t i, j, k, count = min(rows, columns), length = max(rows, columns)
    result = np.empty((count, length))
    cdef double* vectors = <double*>address(result)
    cdef double* vector
    cdef double factor
    seed_stream(hash_bits(seed, index), stream)
    for i in range(count):
        PyErr_CheckSignals()
        vector = vectors + i * length
        for k in range(length):
            vector[k] = draw_normal(stream)
        for j in range(i - i % GROUP, i):
            factor = dot(vector, vectors + j * length, length) / length
            for k in range(length):
                vector[k] -= factor * vectors[j * length + k]
        factor = sqrt(length / dot(vector, vector, length))
        for k in range(length):
            vector[k] *= factor
    return result if rows <= columns else result.T


def shuffle(Py_ssize_t[::1] rows not None, word seed, word index):
    """Fisher and Yates's shuffle, with the stream with this index under ``seed``."""
    cdef word stream[2]
    cdef Py_ssize_t k, other
    seed_stream(hash_bits(seed, index), stream)
    for k in range(rows.shape[0] - 1, 0, -1):
        other = to_below(draw_bits(stream), k + 1)
        rows[k], rows[other] = rows[other], rows[k]


def moments(const float[::1] values not None):
    """The mean and the variance. Both are NaN if any value is not finite."""
    cdef double sums[LANES]
    cdef double squares[LANES]
    cdef double origin = values[0], offset, total = 0, total_squares = 0
    cdef Py_ssize_t chunk, lane, count = values.shape[0], whole = count - count % LANES
    for lane in range(LANES):
        sums[lane] = squares[lane] = 0
    for chunk in range(count // LANES):
        for lane in range(LANES):
            offset = values[chunk * LANES + lane] - origin
            sums[lane] += offset
            squares[lane] += offset * offset
    for lane in range(count - whole):
        offset = values[whole + lane] - origin
        sums[lane] += offset
        squares[lane] += offset * offset
    for lane in range(LANES):
        total, total_squares = total + sums[lane], total_squares + squares[lane]
    offset = total / count
    return origin + offset + (offset - offset), max(total_squares / count - offset * offset, 0) + (offset - offset)


def estimate_advantages(rollout, float gamma, float gae_lambda, bint takes_turns=False):
    """Generalized advantage estimates (Schulman and others, 2016), which are 0 where the agent has left.

    If it ``takes_turns``, all that happens while it waits counts in full towards its latest move.
    """
    result = np.empty_like(rollout.values)
    cdef Py_ssize_t steps = result.shape[0], worlds = result.shape[1], t, k
    narrow_rewards = rollout.rewards.astype(np.float32, copy=False)
    cdef const float* rewards = <const float*>address(narrow_rewards)
    cdef const float* values = <const float*>address(rollout.values)
    cdef const float* next_values = <const float*>address(rollout.next_values)
    cdef const unsigned char* terminated = <const unsigned char*>address(rollout.terminated)
    cdef const unsigned char* truncated = <const unsigned char*>address(rollout.truncated)
    cdef const unsigned char* active = <const unsigned char*>address(rollout.active)
    cdef float* advantages = <float*>address(result)
    cdef float surprise, carried, decay = gamma * gae_lambda
    if takes_turns:
        for k in range(steps * worlds - 1, -1, -1):
            advantages[k] = rewards[k] + gamma * next_values[k] - values[k]
            if k < (steps - 1) * worlds and not (terminated[k] | truncated[k]):
                advantages[k] += (decay if active[k + worlds] else gamma) * advantages[k + worlds]
        return result
    for k in range(steps * worlds):  # operant: independent
        surprise = rewards[k] + gamma * next_values[k] - values[k]
        advantages[k] = surprise if active[k] else 0
    for t in range(steps - 2, -1, -1):
        for k in range(t * worlds, (t + 1) * worlds):  # operant: independent
            carried = decay * advantages[k + worlds]
            advantages[k] += carried if active[k] > (terminated[k] | truncated[k]) else 0
    return result
