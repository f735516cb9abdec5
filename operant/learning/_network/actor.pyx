"""One agent's policy at work on arrays of worlds: its actions, their log-probabilities, and values."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine.float_mode cimport enter_float_mode, leave_float_mode
from operant.engine.maths64 cimport clip
from operant.engine.random cimport draw_bits
from operant.learning._network.distributions cimport distribution_for
from operant.learning._network.sizes cimport BLOCK, padded

import numpy as np

cnp.import_array()

cdef enum:
    CHUNK = 512  # worlds whose flags fit on the stack

cdef const float TWO_TO_MINUS_24 = 5.9604644775390625e-08


cdef Series series_of(cnp.ndarray array) except *:
    if array is None:
        return Series(NULL, 0)
    return Series(<char*>address(array), array.strides[0] if array.shape[0] > 1 else 0)


cdef inline Py_ssize_t fill(Block* block, const unsigned char* chosen, Py_ssize_t start,
                            Py_ssize_t stop) noexcept nogil:
    """List chosen rows from ``start`` on, and return where the next block starts. ``chosen[0]`` is for ``start``."""
    cdef Py_ssize_t i = start
    cdef int count = 0
    while i < stop and count < BLOCK:
        block.rows[count] = i
        count += chosen[i - start] != 0
        i += 1
    block.count = count
    return i


cdef void draw_noise(Block* block, word* first, word* second, Py_ssize_t components) noexcept nogil:
    """One draw from each row's stream for each component, split into two numbers."""
    cdef word stream[2]
    cdef unsigned int high[BLOCK]
    cdef unsigned int low[BLOCK]
    cdef word bits
    cdef float* noise
    cdef Py_ssize_t c, n, i, count = block.count
    for c in range(components):
        for n in range(count):
            i = block.rows[n]
            stream[0], stream[1] = first[i], second[i]
            bits = draw_bits(stream)
            first[i], second[i], high[n], low[n] = stream[0], stream[1], bits >> 40, <unsigned int>bits >> 8
        noise = block.noise + 2 * c * BLOCK
        for n in range(count):
            noise[n], noise[BLOCK + n] = <int>high[n] * TWO_TO_MINUS_24, <int>low[n] * TWO_TO_MINUS_24


@cython.final
cdef class Actor:
    """The caller checks the sizes and dtypes of every array, and each must be contiguous.

    Parameters
    ----------
    architecture : Architecture
    threads : int
        How many may work at once, each on its own worlds.
    agent : int
        Its index, if the policy tells agents apart.
    """

    def __init__(self, architecture, int threads=1, int agent=0):
        self.network, self.distribution = Network(architecture, threads), distribution_for(architecture.head)
        self.threads, self.agent = threads, agent
        self.action_bytes = architecture.head.size * architecture.head.dtype.itemsize
        cdef Py_ssize_t row_bytes = self.network.encoder.row_bytes
        self.failures = <Failure*>self.network.allocate(threads * (sizeof(Failure) + row_bytes))
        for thread in range(threads):
            self.failures[thread].observation = <char*>(self.failures + threads) + thread * row_bytes

    def load(self, const float[::1] parameters not None, const double[::1] statistics not None):
        """Copy a policy's vectors, and say whether they are valid."""
        self.network.encoder.load_vocabulary(np.asarray(statistics))
        cdef uint64_t mode = enter_float_mode(False)
        cdef bint valid = self.network.load(&parameters[0], &statistics[0])
        self.distribution.load(self.network)
        leave_float_mode(mode, False)
        return valid

    def bind(self, dict arrays not None, streams, int turn=0):
        """Work on these arrays, each of shape [step, world, ...] and named as in a ``Rollout``.

        ``observations``, ``active`` and ``actions`` are always needed. With ``streams`` the actions are drawn.
        A rollout also has ``finals``, the observations that the latest step gave before any restart.
        Where ``terminated`` is the whole world's, ``departed`` says that this agent has left.
        Where agents take turns, ``final_turns`` has whose move it is in ``finals``, and this agent is ``turn``.
        A policy with memory needs ``state``, of one step, which each action advances.
        """
        self.state = <float*>address(arrays["state"]) if self.network.state_size else NULL
        self.arrays = arrays.copy(), streams
        self.observations, self.masks = series_of(arrays["observations"]), series_of(arrays.get("action_masks"))
        self.agents, self.active = series_of(arrays.get("agents")), series_of(arrays["active"])
        self.terminated, self.truncated = series_of(arrays.get("terminated")), series_of(arrays.get("truncated"))
        self.actions, self.raw_actions = series_of(arrays["actions"]), series_of(arrays.get("raw_actions"))
        self.log_probs, self.values = series_of(arrays.get("log_probs")), series_of(arrays.get("values"))
        self.next_values, self.finals = series_of(arrays.get("next_values")), series_of(arrays.get("finals"))
        self.departed = series_of(arrays.get("departed", arrays.get("terminated")))
        self.final_turns, self.turn = series_of(arrays.get("final_turns")), turn
        self.steps = len(arrays["actions"])
        for k in range(2):
            self.streams[k] = NULL if streams is None else <word*>address(streams[k])
        for thread in range(self.threads):
            self.failures[thread].happened = False

    def release(self):
        """Let go of the arrays."""
        self.arrays = None

    def act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step):
        with nogil:
            self.act_on(start, stop, step, 0)

    def bootstrap(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step):
        with nogil:
            self.bootstrap_on(start, stop, step, 0)

    def failure(self):
        """The step, the row and the bytes of the first observation whose outputs were not finite, or ``None``."""
        found = []
        for thread in range(self.threads):
            if self.failures[thread].happened:
                observation = self.failures[thread].observation[:self.network.encoder.row_bytes]
                found.append((self.failures[thread].step, self.failures[thread].row, observation))
        return min(found) if found else None

    cdef void act_on(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        """Write this step's actions and values. The values are also the last step's next ones, if it did not end."""
        cdef uint64_t mode = enter_float_mode(False)
        cdef Block* block = self.network.blocks[thread]
        cdef const unsigned char* active = <const unsigned char*>at(self.active, step)
        cdef Py_ssize_t i = start, end
        if step > 0 and self.state != NULL and self.terminated.data != NULL:
            self.forget(start, stop, step - 1)
        while i < stop:
            end = fill(block, active + i, i, stop)
            if block.count:
                self.act_on_block(step, thread)
            if block.count < end - i:
                for idle in range(i, end):
                    if not active[idle]:
                        self.pad(idle, step)
            i = end
        leave_float_mode(mode, False)
        if step == 0 or self.next_values.data == NULL:
            return
        if self.final_turns.data != NULL:
            self.hold_values(start, stop, step)
            return
        cdef const unsigned char* terminated = <const unsigned char*>at(self.terminated, step - 1)
        cdef const unsigned char* truncated = <const unsigned char*>at(self.truncated, step - 1)
        cdef const unsigned char* was_active = <const unsigned char*>at(self.active, step - 1)
        cdef const float* values = <const float*>at(self.values, step)
        cdef float* next_values = <float*>at(self.next_values, step - 1)
        cdef float value, known
        for i in range(start, stop):  # operant: independent
            value, known = values[i], next_values[i]
            next_values[i] = value if was_active[i] > (terminated[i] | truncated[i]) else known

    cdef void hold_values(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step) noexcept nogil:
        """The end of ``act_on`` where agents take turns. One that waits keeps the value of its latest move."""
        cdef const unsigned char* terminated = <const unsigned char*>at(self.terminated, step - 1)
        cdef const unsigned char* truncated = <const unsigned char*>at(self.truncated, step - 1)
        cdef const unsigned char* departed = <const unsigned char*>at(self.departed, step - 1)
        cdef const unsigned char* active = <const unsigned char*>at(self.active, step)
        cdef const float* earlier = <const float*>at(self.values, step - 1)
        cdef float* values = <float*>at(self.values, step)
        cdef float* next_values = <float*>at(self.next_values, step - 1)
        for i in range(start, stop):
            if not (terminated[i] | truncated[i] | departed[i]):
                next_values[i] = values[i] = values[i] if active[i] else earlier[i]

    cdef void forget(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step) noexcept nogil:
        """Zero the states of the episodes that this step ended."""
        cdef const unsigned char* terminated = <const unsigned char*>at(self.terminated, step)
        cdef const unsigned char* truncated = <const unsigned char*>at(self.truncated, step)
        cdef Py_ssize_t size = self.network.state_size
        for i in range(start, stop):
            if terminated[i] | truncated[i]:
                memset(self.state + i * size, 0, 4 * size)

    cdef void act_on_block(self, Py_ssize_t step, int thread) noexcept nogil:
        cdef Block* block = self.network.blocks[thread]
        cdef float log_probs[BLOCK]
        cdef float* target = <float*>at(self.log_probs, step)
        cdef Py_ssize_t size = self.network.state_size
        self.forward(at(self.observations, step), step, thread)
        if size:
            for n in range(block.count):
                memcpy(self.state + block.rows[n] * size, block.states + n * padded(size), 4 * size)
        if self.masks.data != NULL:
            self.distribution.mask(block, <const unsigned char*>at(self.masks, step))
        if self.streams[0] == NULL:
            self.distribution.mode(block)
        else:
            draw_noise(block, self.streams[0], self.streams[1], self.distribution.size)
            self.distribution.normalize(block)
            self.distribution.sample(block)
            if self.is_uniform:
                for c in range(self.distribution.size):
                    for n in range(block.count):
                        block.choices[c * BLOCK + n] = 2 * block.noise[2 * c * BLOCK + n] - 1
        self.distribution.store(block, at(self.actions, step), at(self.raw_actions, step))
        if target != NULL:
            self.distribution.log_probs(block, log_probs)
            for n in range(block.count):
                target[block.rows[n]] = log_probs[n]
        if self.values.data != NULL:
            self.write_values(block, <float*>at(self.values, step))

    cdef void pad(self, Py_ssize_t i, Py_ssize_t step) noexcept nogil:
        """A row that is not active gets the valid action nearest to 0, and zeros."""
        cdef char* action = at(self.actions, step) + i * self.action_bytes
        cdef double nearest
        for c in range(self.distribution.size):
            nearest = clip(0, self.distribution.low[c], self.distribution.high[c])
            if self.distribution.code == c"f":
                (<float*>action)[c] = <float>nearest
            elif self.distribution.code == c"d":
                (<double*>action)[c] = nearest
            else:
                (<long long*>action)[c] = <long long>nearest
        if self.log_probs.data != NULL:
            memcpy(at(self.raw_actions, step) + i * self.action_bytes, action, self.action_bytes)
            (<float*>at(self.log_probs, step))[i] = (<float*>at(self.values, step))[i] = 0

    cdef void bootstrap_on(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        """After a step, write those of its next values that the following step will not give."""
        cdef const unsigned char* active = <const unsigned char*>at(self.active, step)
        cdef const unsigned char* terminated = <const unsigned char*>at(self.terminated, step)
        cdef const unsigned char* truncated = <const unsigned char*>at(self.truncated, step)
        cdef const unsigned char* departed = <const unsigned char*>at(self.departed, step)
        cdef float* next_values = <float*>at(self.next_values, step)
        cdef const float* values = <const float*>at(self.values, step)
        cdef const int* turns = <const int*>self.final_turns.data
        cdef unsigned char chosen[CHUNK]
        cdef unsigned char found, goes_on, is_last = step + 1 == self.steps
        cdef Py_ssize_t i, first, last
        cdef uint64_t mode = enter_float_mode(False)
        first = start
        while first < stop:
            last, found = min(first + CHUNK, stop), False
            if turns == NULL:
                for i in range(first, last):  # operant: independent
                    next_values[i] = 0
                    chosen[i - first] = (active[i] > (terminated[i] | departed[i])) & (truncated[i] | is_last)
                    found |= chosen[i - first]
            else:  # the network has learned only the values of states in which this agent moves
                for i in range(first, last):
                    goes_on = not (terminated[i] | departed[i])
                    next_values[i] = values[i] if goes_on else 0
                    chosen[i - first] = goes_on & (turns[i] == self.turn) & (truncated[i] | is_last)
                    found |= chosen[i - first]
            if found:
                self.evaluate(chosen, first, last, step, thread)
            first = last
        leave_float_mode(mode, False)

    cdef void evaluate(self, const unsigned char* chosen, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step,
                       int thread) noexcept nogil:
        """Write the next values of the chosen rows. ``chosen[0]`` is for ``start``."""
        cdef Block* block = self.network.blocks[thread]
        cdef Py_ssize_t i = start
        while i < stop:
            i = fill(block, chosen + (i - start), i, stop)
            if block.count:
                self.forward(self.finals.data, step + 1, thread)
                self.write_values(block, <float*>at(self.next_values, step))

    cdef void forward(self, const char* observations, Py_ssize_t step, int thread) noexcept nogil:
        cdef Block* block = self.network.blocks[thread]
        cdef Failure* failure = &self.failures[thread]
        cdef Py_ssize_t size = self.network.encoder.row_bytes
        cdef float output
        if self.state != NULL:
            for n in range(block.count):
                block.before[n] = self.state + block.rows[n] * self.network.state_size
        if self.network.forward(block, observations, <const int*>self.agents.data, self.agent):
            return
        for n in range(block.count):
            for k in range(self.network.num_outputs):
                output = block.outputs[k * BLOCK + n]
                if output - output != 0 and (not failure.happened or step < failure.step):
                    failure.happened, failure.step, failure.row = True, step, block.rows[n]
                    memcpy(failure.observation, observations + block.rows[n] * size, size)

    cdef void write_values(self, const Block* block, float* values) noexcept nogil:
        cdef const float* outputs = block.outputs + (self.network.num_outputs - 1) * BLOCK
        cdef double mean = self.network.value_mean, deviation = self.network.value_deviation
        cdef float scaled[BLOCK]
        for n in range(BLOCK):
            scaled[n] = <float>(mean + deviation * outputs[n])
        for n in range(block.count):
            values[block.rows[n]] = scaled[n]
