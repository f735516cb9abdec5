"""PPO's loss on a minibatch, and its gradient.

    loss = mean(-min(r A, clip(r, 1 - c, 1 + c) A) + value_weight (v - R)^2 - entropy_weight H + bound_weight B)

Here r is the ratio of an action's probability now to what it was, A its advantage, H the entropy, and v and R the
value and the return, both standardized by the policy's statistics. B is the squared distance of a Gaussian's mean
from the action's bounds. Far beyond them every draw is clipped alike, and nothing else would bring it back.

The rows are summed in parts whose number depends on the minibatch alone, and the parts are added in pairs,
then pairs of pairs. So threads never change the result.

With memory, a minibatch is whole sequences end to end, and a block's rows are steps that follow one another.
Derivatives go back to the start of each sequence.
"""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address, address_or_null
from operant.engine.float_mode cimport enter_float_mode, leave_float_mode
from operant.engine.internal cimport ThreadTuner, now, run_on_team, start_team
from operant.engine.maths32 cimport clip, exp, minimum
from operant.learning._network.distributions cimport Distribution, distribution_for
from operant.learning._network.matrix cimport add_rows
from operant.learning._network.layers cimport Block, Network
from operant.learning._network.sizes cimport BLOCK, padded

import numpy as np

cnp.import_array()

cdef enum:
    MAX_PARTS = 32
    BLOCKS_IN_PART = 2  # at least, so that adding the parts costs little
    WIDE_PART = 400     # rows at most, where a large vocabulary makes that cost more
    TERMS = 8           # a cache line of sums for each part, of which these are used:
    POLICY_LOSS = 0
    VALUE_LOSS = 1
    ENTROPY = 2
    APPROX_KL = 3

cdef const float MAX_LOG_RATIO = 20  # keeps the ratio finite

cdef struct Work:
    void* gradient
    const Py_ssize_t* rows
    Py_ssize_t count


cdef int count_parts(Py_ssize_t rows, Py_ssize_t least) noexcept nogil:
    """A power of two, so that the usual thread counts share them evenly. Each has at least ``least`` rows."""
    cdef int parts = 1
    while parts < MAX_PARTS and 2 * parts * least <= rows:
        parts *= 2
    return parts


cdef void compute_share(void* shared, int thread, int team) noexcept nogil:
    cdef Work* work = <Work*>shared
    (<Gradient>work.gradient).compute_parts(work.rows, work.count, thread, team)


@cython.final
cdef class Gradient:
    """The caller checks the sizes and dtypes of every array, and each must be contiguous.

    Parameters
    ----------
    architecture : Architecture
    max_rows : int
        Of a minibatch.
    threads : int
        The most to use.
    adaptive : bool
        Whether to use fewer where that is faster.
    longest : int
        The most rows in a sequence, with memory.

    Attributes
    ----------
    vector : float32 array
        The latest gradient, laid out as the policy's parameters are.
    clip, value_weight, entropy_weight, bound_weight : float
    """

    cdef readonly object vector
    cdef public float clip, value_weight, entropy_weight, bound_weight
    cdef Network network
    cdef Distribution distribution
    cdef ThreadTuner tuner
    cdef Py_ssize_t max_rows, least_rows  # of a minibatch, and of a part
    cdef Py_ssize_t depth           # a thread's blocks, which hold the longest sequence
    cdef float* by_states           # [thread, padded state]: derivatives, which are zero between sequences
    cdef float* parts               # [part, the network's padded weights]
    cdef double* part_terms         # [part, term]
    cdef double terms[TERMS]        # summed over the rows since `take_means`,
    cdef Py_ssize_t rows_seen       # of which there were this many

    # The batch, [row, ...].
    cdef const char* observations
    cdef const unsigned char* masks  # may be null
    cdef const int* agents           # may be null
    cdef const char* raw_actions
    cdef const float* log_probs
    cdef const float* advantages
    cdef const float* returns
    cdef const int* origins          # null without memory
    cdef const float* states
    cdef tuple arrays                # keeps those pointers valid

    def __init__(self, architecture, Py_ssize_t max_rows, int threads, bint adaptive, Py_ssize_t longest=1):
        self.least_rows = max(BLOCKS_IN_PART * BLOCK, min(architecture.inputs.treatment.capacity // 2, WIDE_PART))
        cdef int parts = count_parts(max_rows, self.least_rows)
        threads = min(threads, parts)
        self.depth = (longest + BLOCK - 1) // BLOCK
        self.network = Network(architecture, threads * self.depth)
        self.distribution = distribution_for(architecture.head)
        self.by_states = <float*>self.network.allocate(threads * padded(self.network.state_size) * sizeof(float))
        self.tuner, self.max_rows = ThreadTuner(threads, adaptive), max_rows
        self.vector = np.zeros(architecture.num_parameters, np.float32)
        self.parts = <float*>self.network.allocate(parts * self.network.size * sizeof(float))
        self.part_terms = <double*>self.network.allocate(parts * TERMS * sizeof(double))

    def bind(self, observations, action_masks, agents, raw_actions, log_probs, advantages, returns, origins=None,
             states=None):
        """Take the batch. ``agents`` is int32, the three after the actions are float32, and masks and agents may be
        ``None``. With memory, ``origins`` and ``states`` are those of ``ShuffledSequences``.
        """
        if (origins is None) != (self.network.state_size == 0):
            raise ValueError("a batch must have origins if the policy has memory, and only then")
        self.arrays = observations, action_masks, agents, raw_actions, log_probs, advantages, returns, origins, states
        self.origins, self.states = <const int*>address_or_null(origins), <const float*>address_or_null(states)
        self.observations, self.raw_actions = <const char*>address(observations), <const char*>address(raw_actions)
        self.masks = <const unsigned char*>address_or_null(action_masks)
        self.agents, self.log_probs = <const int*>address_or_null(agents), <const float*>address(log_probs)
        self.advantages, self.returns = <const float*>address(advantages), <const float*>address(returns)

    def release(self):
        """Let go of the batch."""
        self.arrays = None

    def compute(self, parameters, statistics, cnp.ndarray minibatch not None):
        """Write ``vector`` for the policy with these two vectors, on the rows with these intp indices."""
        cdef Py_ssize_t count = minibatch.shape[0]
        cdef const Py_ssize_t* rows = <const Py_ssize_t*>address(minibatch)
        if self.arrays is None or not 0 < count <= self.max_rows:
            raise ValueError(f"a minibatch must have 1 to {self.max_rows} rows of a bound batch, but has {count}")
        self.network.encoder.load_vocabulary(statistics)
        cdef const float* weights = <const float*>address(parameters)
        cdef const double* moments = <const double*>address(statistics)
        cdef float* result = <float*>address(self.vector)
        cdef int span, pair, part, parts = count_parts(count, self.least_rows), team = self.tuner.threads
        if team > 1:
            team = start_team(team)
        self.distribution.bound_factor = self.bound_weight / count
        cdef Work work = Work(<void*>self, rows, count)
        cdef double began = now()
        cdef uint64_t mode = enter_float_mode(False)
        with nogil:
            self.network.load(weights, moments)
            self.distribution.load(self.network)
            run_on_team(team, compute_share, &work)
            span = 1
            while span < parts:  # the pairs that lie in more than one thread's share
                for pair in range(parts // (2 * span)):
                    part = 2 * span * pair
                    if part * team // parts != (part + 2 * span - 1) * team // parts:
                        self.add_pair(part, span)
                span *= 2
            self.network.unpad(self.parts, result)
            for part in range(parts):
                for term in range(TERMS):
                    self.terms[term] += self.part_terms[part * TERMS + term]
        leave_float_mode(mode, False)
        self.rows_seen += count
        self.tuner.record(now() - began, (count + BLOCK - 1) // BLOCK)

    def take_means(self):
        """The mean of each term of the loss, unweighted, over the rows since the last call."""
        cdef double count = max(self.rows_seen, 1)
        means = {
            "policy_loss": self.terms[<int>POLICY_LOSS] / count,
            "value_loss": self.terms[<int>VALUE_LOSS] / count,
            "entropy": self.terms[<int>ENTROPY] / count,
            "approx_kl": self.terms[<int>APPROX_KL] / count,
        }
        memset(self.terms, 0, sizeof(self.terms))
        self.rows_seen = 0
        return means

    cdef void compute_parts(self, const Py_ssize_t* rows, Py_ssize_t count, int thread, int team) noexcept nogil:
        """A thread's share of the parts, and each pair that lies within it, while they are in its cache."""
        cdef int part, span, parts = count_parts(count, self.least_rows)
        cdef int first = (thread * parts + team - 1) // team, last = ((thread + 1) * parts + team - 1) // team
        cdef uint64_t mode = enter_float_mode(False)
        for part in range(first, last):
            self.compute_part(rows, count, part, parts, thread)
            span = 1
            while (part + 1) % (2 * span) == 0 and part + 1 - 2 * span >= first:
                self.add_pair(part + 1 - 2 * span, span)
                span *= 2
        leave_float_mode(mode, False)

    cdef void add_pair(self, int part, int span) noexcept nogil:
        """Add the sum of the next ``span`` parts to that of these."""
        cdef Py_ssize_t size = self.network.size
        add_rows(self.parts + part * size, self.parts + (part + span) * size, 1, size, size)

    cdef void compute_part(self, const Py_ssize_t* rows, Py_ssize_t count, int part, int parts,
                           int thread) noexcept nogil:
        cdef float* gradient = self.parts + part * self.network.size
        cdef double* terms = self.part_terms + part * TERMS
        cdef Py_ssize_t end, blocks = (count + BLOCK - 1) // BLOCK
        cdef Py_ssize_t start = self.sequence_start(rows, count, blocks * part // parts * BLOCK)
        cdef Py_ssize_t stop = self.sequence_start(rows, count, blocks * (part + 1) // parts * BLOCK)
        memset(gradient, 0, self.network.size * sizeof(float))
        memset(terms, 0, TERMS * sizeof(double))
        while start < stop:
            end = self.sequence_start(rows, count, min(start + self.depth * BLOCK, stop))
            self.compute_rows(rows + start, end - start, <float>1 / count, gradient, terms, thread)
            start = end

    cdef Py_ssize_t sequence_start(self, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
        """The last place, up to ``k``, at which the rows may be cut."""
        if self.origins != NULL:
            while 0 < k < count and self.origins[rows[k]] < 0:
                k -= 1
        return min(k, count)

    cdef void compute_rows(self, const Py_ssize_t* rows, Py_ssize_t count, float share, float* gradient, double* terms,
                           int thread) noexcept nogil:
        """Forwards through a thread's blocks, and then backwards. ``share`` is each row's in the mean."""
        cdef Block** blocks = self.network.blocks + thread * self.depth
        cdef Block* block
        cdef Py_ssize_t k, n, origin, used = (count + BLOCK - 1) // BLOCK, size = self.network.state_size
        cdef const float* latest = NULL
        for k in range(used):
            block = blocks[k]
            block.count = min(BLOCK, count - k * BLOCK)
            memcpy(block.rows, rows + k * BLOCK, block.count * sizeof(Py_ssize_t))
            if size:
                for n in range(block.count):
                    origin = self.origins[block.rows[n]]
                    block.follows[n] = origin < 0
                    block.before[n] = latest if origin < 0 else self.states + origin * size
                    latest = block.states + n * padded(size)
            self.differentiate_loss(block, share, gradient, terms)
        for k in range(used - 1, -1, -1):
            self.network.backward(blocks[k], gradient, self.by_states + thread * padded(size))

    cdef void differentiate_loss(self, Block* block, float share, float* gradient, double* terms) noexcept nogil:
        """The forward pass, which leaves the loss's derivatives in the block's outputs."""
        cdef float before[BLOCK]
        cdef float advantages[BLOCK]
        cdef float returns[BLOCK]
        cdef float log_probs[BLOCK]
        cdef float factors[BLOCK]  # the loss's derivative by each log-probability
        cdef float each[4][BLOCK]  # [term, row]
        cdef float* values = block.outputs + (self.network.num_outputs - 1) * BLOCK
        cdef double mean = self.network.value_mean, factor = 1 / self.network.value_deviation
        cdef float low = 1 - self.clip, high = 1 + self.clip, value_share = 2 * self.value_weight * share
        cdef float log_ratio, ratio, gain, clipped_gain, error
        cdef Py_ssize_t n, row, count = block.count
        for n in range(count):
            row = block.rows[n]
            before[n], advantages[n], returns[n] = self.log_probs[row], self.advantages[row], self.returns[row]
        self.distribution.fetch(block, self.raw_actions)

        self.network.forward(block, self.observations, self.agents, 0)
        if self.masks != NULL:
            self.distribution.mask(block, self.masks)
        self.distribution.normalize(block)
        self.distribution.log_probs(block, log_probs)

        memset(factors, 0, sizeof(factors))
        for n in range(count):  # operant: independent
            log_ratio = clip(log_probs[n] - before[n], -MAX_LOG_RATIO, MAX_LOG_RATIO)
            ratio = exp(log_ratio)
            gain, clipped_gain = ratio * advantages[n], clip(ratio, low, high) * advantages[n]
            factors[n] = -share * gain if gain <= clipped_gain else 0
            error = values[n] - <float>((returns[n] - mean) * factor)
            values[n] = value_share * error
            each[<int>POLICY_LOSS][n], each[<int>VALUE_LOSS][n] = -minimum(gain, clipped_gain), error * error
            each[<int>APPROX_KL][n] = (ratio - 1) - log_ratio
        self.distribution.differentiate(block, factors, -share * self.entropy_weight, each[<int>ENTROPY],
                                        gradient + self.network.log_deviation)

        cdef float sums[4]
        memset(sums, 0, sizeof(sums))
        for n in range(count):
            for term in range(4):
                sums[term] += each[term][n]
        for term in range(4):
            terms[term] += sums[term]
