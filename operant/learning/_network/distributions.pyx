"""Categorical, Bernoulli and Gaussian actions: draws, log-probabilities, entropy and their derivatives."""

cimport cython
from cython cimport floating
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY
from libc.string cimport memchr, memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine cimport maths64
from operant.engine.maths32 cimport clip, cos, exp, fabs, log, log1p, maximum, sqrt
from operant.learning._network.sizes cimport BLOCK

import numpy as np

from operant.learning._model.heads import LOG_DEVIATION_RANGE

cnp.import_array()

cdef const float NEGLIGIBLE = -40  # a logit this far below the greatest has probability 0, which avoids subnormals
cdef const float HALF = 0.5
cdef const float TWO_PI = 6.283185307179586
cdef const float HALF_LOG_TWO_PI = 0.9189385332046727


cdef class Distribution:
    """The base, which stores and fetches whole numbers."""

    def __init__(self, layout):
        self.layout, self.size, self.mask_size = layout, layout.size, layout.mask_size
        self.counts, self.code = <const long long*>address(layout.counts), ord(layout.dtype.char)
        self.low, self.high = <const double*>address(layout.low), <const double*>address(layout.high)

    cdef void load(self, Network network) noexcept nogil:
        pass

    cdef void mask(self, Block* block, const unsigned char* masks) noexcept nogil:
        pass

    cdef void mode(self, Block* block) noexcept nogil:
        pass

    cdef void normalize(self, Block* block) noexcept nogil:
        pass

    cdef void sample(self, Block* block) noexcept nogil:
        pass

    cdef void log_probs(self, Block* block, float* result) noexcept nogil:
        pass

    cdef void differentiate(self, Block* block, const float* factors, float bonus, float* entropy,
                            float* gradient) noexcept nogil:
        pass

    cdef void store(self, Block* block, char* actions, char* raw) noexcept nogil:
        cdef Py_ssize_t c, n, size = self.size
        cdef long long low, action
        for c in range(size):
            low = <long long>self.low[c]
            for n in range(block.count):
                action = low + <int>block.choices[c * BLOCK + n]
                (<long long*>actions)[block.rows[n] * size + c] = action
                if raw != NULL:
                    (<long long*>raw)[block.rows[n] * size + c] = action

    cdef void fetch(self, Block* block, const char* raw) noexcept nogil:
        cdef Py_ssize_t c, n, size = self.size
        cdef long long low
        for c in range(size):
            low = <long long>self.low[c]
            for n in range(block.count):
                block.choices[c * BLOCK + n] = <int>((<const long long*>raw)[block.rows[n] * size + c] - low)


@cython.final
cdef class Categorical(Distribution):
    """After ``normalize``, the outputs are log-probabilities and the weights are probabilities."""

    cdef void mask(self, Block* block, const unsigned char* masks) noexcept nogil:
        cdef const unsigned char* allowed
        cdef Py_ssize_t n, c, j, first
        for n in range(block.count):
            allowed, first = masks + block.rows[n] * self.mask_size, 0
            for c in range(self.size):
                if memchr(allowed + first, True, self.counts[c]) != NULL:  # a mask that allows nothing is no mask
                    for j in range(first, first + self.counts[c]):
                        block.outputs[j * BLOCK + n] = block.outputs[j * BLOCK + n] if allowed[j] else -INFINITY
                first += self.counts[c]

    cdef void mode(self, Block* block) noexcept nogil:
        cdef const float* logits = block.outputs
        cdef float* best = block.totals
        cdef float* choices
        cdef int c, j, n
        for c in range(self.size):
            choices = block.choices + c * BLOCK
            for n in range(BLOCK):  # operant: independent
                best[n], choices[n] = logits[n], 0
            for j in range(1, self.counts[c]):
                for n in range(BLOCK):  # operant: independent
                    choices[n] = <float>j if logits[j * BLOCK + n] > best[n] else choices[n]
                    best[n] = maximum(best[n], logits[j * BLOCK + n])
            logits += self.counts[c] * BLOCK

    cdef void normalize(self, Block* block) noexcept nogil:
        cdef float* logits = block.outputs
        cdef float* weights = block.weights
        cdef float* best = block.totals
        cdef float* total = block.totals + BLOCK
        cdef float shifted, weight
        cdef int c, j, n
        for c in range(self.size):
            for n in range(BLOCK):  # operant: independent
                best[n], total[n] = logits[n], 0
            for j in range(1, self.counts[c]):
                for n in range(BLOCK):  # operant: independent
                    best[n] = maximum(best[n], logits[j * BLOCK + n])
            for j in range(self.counts[c]):
                for n in range(BLOCK):  # operant: independent
                    shifted = logits[j * BLOCK + n] - best[n]
                    weight = exp(maximum(shifted, NEGLIGIBLE))
                    weight = weight if shifted > NEGLIGIBLE else 0
                    logits[j * BLOCK + n], weights[j * BLOCK + n] = shifted, weight
                    total[n] += weight
            for n in range(BLOCK):  # operant: independent
                best[n], total[n] = log(total[n]), <float>1 / total[n]
            for j in range(self.counts[c]):
                for n in range(BLOCK):  # operant: independent
                    logits[j * BLOCK + n] -= best[n]
                    weights[j * BLOCK + n] *= total[n]
            logits, weights = logits + self.counts[c] * BLOCK, weights + self.counts[c] * BLOCK

    cdef void sample(self, Block* block) noexcept nogil:
        """The last possible action whose predecessors' probabilities do not exceed the draw."""
        cdef const float* probabilities = block.weights
        cdef const float* draws
        cdef float* before = block.totals
        cdef float* choices
        cdef int c, j, n
        for c in range(self.size):
            choices, draws = block.choices + c * BLOCK, block.noise + 2 * c * BLOCK
            for n in range(BLOCK):  # operant: independent
                before[n] = choices[n] = 0
            for j in range(self.counts[c]):
                for n in range(BLOCK):  # operant: independent
                    choices[n] = <float>j if (probabilities[n] > 0) & (before[n] <= draws[n]) else choices[n]
                    before[n] += probabilities[n]
                probabilities += BLOCK

    cdef void log_probs(self, Block* block, float* result) noexcept nogil:
        cdef const float* logs = block.outputs
        cdef const float* choices
        cdef int c, j, n
        memset(result, 0, BLOCK * sizeof(float))
        for c in range(self.size):
            choices = block.choices + c * BLOCK
            for j in range(self.counts[c]):
                for n in range(BLOCK):  # operant: independent
                    result[n] += logs[n] if choices[n] == <float>j else 0
                logs += BLOCK

    cdef void differentiate(self, Block* block, const float* factors, float bonus, float* entropy,
                            float* gradient) noexcept nogil:
        cdef float* logs = block.outputs
        cdef const float* probabilities = block.weights
        cdef const float* choices
        cdef float* own = block.totals  # this component's entropy
        cdef float p, chosen
        cdef int c, j, n
        memset(entropy, 0, BLOCK * sizeof(float))
        for c in range(self.size):
            choices = block.choices + c * BLOCK
            memset(own, 0, BLOCK * sizeof(float))
            for j in range(self.counts[c]):
                for n in range(BLOCK):  # operant: independent
                    logs[j * BLOCK + n] = logs[j * BLOCK + n] if probabilities[j * BLOCK + n] > 0 else 0
                    own[n] -= probabilities[j * BLOCK + n] * logs[j * BLOCK + n]
            for j in range(self.counts[c]):
                for n in range(BLOCK):  # operant: independent
                    p, chosen = probabilities[n], <float>1 if choices[n] == <float>j else <float>0
                    logs[n] = factors[n] * (chosen - p) - bonus * p * (logs[n] + own[n])
                logs, probabilities = logs + BLOCK, probabilities + BLOCK
            for n in range(BLOCK):  # operant: independent
                entropy[n] += own[n]


@cython.final
cdef class Bernoulli(Distribution):
    """After ``normalize``, the weights are the probabilities of 1, and the totals are -log(probability of 0)."""

    cdef void mode(self, Block* block) noexcept nogil:
        for k in range(self.size * BLOCK):  # operant: independent
            block.choices[k] = block.outputs[k] > 0

    cdef void normalize(self, Block* block) noexcept nogil:
        cdef float logit, small
        for k in range(self.size * BLOCK):  # operant: independent
            logit = block.outputs[k]
            small = exp(maximum(-fabs(logit), NEGLIGIBLE))
            small = small if -fabs(logit) > NEGLIGIBLE else 0
            block.weights[k] = (1 if logit > 0 else small) / (1 + small)
            block.totals[k] = maximum(logit, 0) + log1p(small)

    cdef void sample(self, Block* block) noexcept nogil:
        for c in range(self.size):
            for n in range(BLOCK):  # operant: independent
                block.choices[c * BLOCK + n] = block.noise[2 * c * BLOCK + n] < block.weights[c * BLOCK + n]

    cdef void log_probs(self, Block* block, float* result) noexcept nogil:
        cdef Py_ssize_t c, n, k
        memset(result, 0, BLOCK * sizeof(float))
        for c in range(self.size):
            for n in range(BLOCK):  # operant: independent
                k = c * BLOCK + n
                result[n] += block.choices[k] * block.outputs[k] - block.totals[k]

    cdef void differentiate(self, Block* block, const float* factors, float bonus, float* entropy,
                            float* gradient) noexcept nogil:
        cdef Py_ssize_t c, n, k
        cdef float p, logit
        memset(entropy, 0, BLOCK * sizeof(float))
        for c in range(self.size):
            for n in range(BLOCK):  # operant: independent
                k = c * BLOCK + n
                p, logit = block.weights[k], block.outputs[k]
                entropy[n] += block.totals[k] - p * logit
                block.outputs[k] = factors[n] * (block.choices[k] - p) - bonus * logit * p * (1 - p)


# One component of a Gaussian action, which is `centre + scale * choice`.
cdef struct Normal:
    double centre, scale
    float deviation, log_deviation  # of the choice
    float log_scale
    float low, high                 # the action's bounds, as choices
    bint within_range               # false if the parameter was clipped, and so has no derivative


cdef inline void store_reals(floating* actions, floating* raw, const Normal* normals, Distribution self,
                             Block* block) noexcept nogil:
    """The choices are rounded as the raw actions are, so that ``fetch`` finds the same ones."""
    cdef Py_ssize_t c, n, size = self.size
    cdef double centre, scale, low, high, widest = FLT_MAX if floating is float else DBL_MAX
    cdef floating value
    for c in range(size):
        centre, scale, low, high = normals[c].centre, normals[c].scale, self.low[c], self.high[c]
        for n in range(block.count):
            value = <floating>maths64.clip(centre + scale * block.choices[c * BLOCK + n], -widest, widest)
            value = value if value == value else 0  # the caller reports a NaN output, but an action must be valid
            actions[block.rows[n] * size + c] = <floating>maths64.clip(value, low, high)
            if raw != NULL:
                raw[block.rows[n] * size + c] = value
    if raw != NULL:
        fetch_reals(raw, normals, size, block)


cdef inline void fetch_reals(const floating* raw, const Normal* normals, Py_ssize_t size, Block* block) noexcept nogil:
    cdef Py_ssize_t c, n
    cdef double centre, factor
    for c in range(size):
        centre, factor = normals[c].centre, 1 / normals[c].scale
        for n in range(block.count):
            block.choices[c * BLOCK + n] = <float>((raw[block.rows[n] * size + c] - centre) * factor)


@cython.final
cdef class Gaussian(Distribution):
    cdef Normal* normals
    cdef float least, most  # of a log-deviation
    cdef object memory

    def __init__(self, layout):
        super().__init__(layout)
        self.memory = np.zeros(self.size * sizeof(Normal), np.uint8)
        self.normals = <Normal*>address(self.memory)
        self.least, self.most = LOG_DEVIATION_RANGE

    cdef void load(self, Network network) noexcept nogil:
        cdef Normal* normal
        cdef float given
        for c in range(self.size):
            normal, given = &self.normals[c], network.weights[network.log_deviation + c]
            normal.centre, normal.scale = network.action_statistics[c], network.action_statistics[self.size + c]
            normal.log_deviation = clip(given, self.least, self.most)
            normal.deviation, normal.within_range = exp(normal.log_deviation), normal.log_deviation == given
            normal.log_scale = <float>maths64.log(normal.scale)
            normal.low = <float>((self.low[c] - normal.centre) / normal.scale)
            normal.high = <float>((self.high[c] - normal.centre) / normal.scale)

    cdef void mode(self, Block* block) noexcept nogil:
        for k in range(self.size * BLOCK):  # operant: independent
            block.choices[k] = block.outputs[k]

    cdef void sample(self, Block* block) noexcept nogil:
        """Box and Muller's transform."""
        cdef const float* noise
        cdef float deviation, draw
        for c in range(self.size):
            noise, deviation = block.noise + 2 * c * BLOCK, self.normals[c].deviation
            for n in range(BLOCK):  # operant: independent
                draw = sqrt(-2 * log(1 - noise[n])) * cos(TWO_PI * noise[BLOCK + n])
                block.choices[c * BLOCK + n] = block.outputs[c * BLOCK + n] + deviation * draw

    cdef void log_probs(self, Block* block, float* result) noexcept nogil:
        cdef float factor, constant, z
        memset(result, 0, BLOCK * sizeof(float))
        for c in range(self.size):
            factor = <float>1 / self.normals[c].deviation
            constant = self.normals[c].log_deviation + self.normals[c].log_scale + HALF_LOG_TWO_PI
            for n in range(BLOCK):  # operant: independent
                z = (block.choices[c * BLOCK + n] - block.outputs[c * BLOCK + n]) * factor
                result[n] -= HALF * z * z + constant

    cdef void differentiate(self, Block* block, const float* factors, float bonus, float* entropy,
                            float* gradient) noexcept nogil:
        cdef float* slopes = block.totals  # by the log-deviation
        cdef float factor, mean, z, slope, low, high, pull = 2 * self.bound_factor, total = 0
        for c in range(self.size):
            factor, slope = <float>1 / self.normals[c].deviation, 0
            total += self.normals[c].log_deviation + self.normals[c].log_scale + HALF_LOG_TWO_PI + HALF
            low, high = self.normals[c].low, self.normals[c].high
            for n in range(BLOCK):  # operant: independent
                mean = block.outputs[c * BLOCK + n]
                z = (block.choices[c * BLOCK + n] - mean) * factor
                block.outputs[c * BLOCK + n] = factors[n] * z * factor + pull * (mean - clip(mean, low, high))
                slopes[n] = factors[n] * (z * z - 1) + bonus
            for n in range(block.count):
                slope += slopes[n]
            if self.normals[c].within_range:
                gradient[c] += slope
        for n in range(BLOCK):
            entropy[n] = total

    cdef void store(self, Block* block, char* actions, char* raw) noexcept nogil:
        if self.code == c"f":
            store_reals(<float*>actions, <float*>raw, self.normals, self, block)
        else:
            store_reals(<double*>actions, <double*>raw, self.normals, self, block)

    cdef void fetch(self, Block* block, const char* raw) noexcept nogil:
        if self.code == c"f":
            fetch_reals(<const float*>raw, self.normals, self.size, block)
        else:
            fetch_reals(<const double*>raw, self.normals, self.size, block)


cdef Distribution distribution_for(layout):
    return {"categorical": Categorical, "bernoulli": Bernoulli, "gaussian": Gaussian}[layout.kind](layout)
