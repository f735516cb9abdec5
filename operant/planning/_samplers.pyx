"""Draws action sequences inside the tiles, and fits a plan to those that did well.

A group of worlds is planned for at once. World w has the copies from ``w * samples`` on.
"""

cimport cython
from cython cimport floating
from libc.string cimport memcpy

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine cimport maths32, maths64
from operant.engine.internal cimport MAX_TILE, ActionSource, draw_action_bits
from operant.engine.random cimport hash_bits, to_unit, word

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from operant._utils.spaces import flat_bounds

cnp.import_array()

cdef enum:
    LANES = 32  # a sum is kept in this many parts, so that its order is the same for any width of vector

cdef const float PER_24_BITS = 1.0 / 16777216
cdef const float TURN_PER_24_BITS = 6.283185307179586 / 16777216
cdef const float MINUS_TWO = -2
cdef const double LEAST_DEVIATION = 1e-6


cdef void draw_normals(word* first, word* second, float* normals, float* others, Py_ssize_t count) noexcept nogil:
    """Two for each stream, by Box and Muller's transform of one draw's top 48 bits."""
    cdef int radii[MAX_TILE]
    cdef int angles[MAX_TILE]
    cdef word bits
    cdef float radius, angle
    for i in range(count):  # operant: independent
        bits = draw_action_bits(first, second, i)
        radii[i], angles[i] = <int>(bits >> 40), <int>(bits >> 16 & 0xFFFFFF)
    for i in range(count):  # operant: independent
        radius = maths32.sqrt(MINUS_TWO * maths32.log(<float>(radii[i] + 1) * PER_24_BITS))
        angle = <float>angles[i] * TURN_PER_24_BITS
        normals[i], others[i] = radius * maths32.cos(angle), radius * maths32.sin(angle)


cdef inline void perturb(floating* actions, const float* normals, floating mean, floating spread, floating low,
                         floating high, Py_ssize_t count) noexcept nogil:
    cdef floating value
    for i in range(count):  # operant: independent
        value = mean + spread * normals[i]
        value = low if value < low else value
        actions[i] = high if value > high else value


cdef inline void cap_lengths(floating* actions, Py_ssize_t pitch, Py_ssize_t width, double longest,
                             Py_ssize_t count) noexcept nogil:
    """Shorten the vectors whose ``width`` components are ``pitch`` apart."""
    cdef double scales[MAX_TILE]
    for i in range(count):  # operant: independent
        scales[i] = 0
    for c in range(width):
        for i in range(count):  # operant: independent
            scales[i] += <double>actions[c * pitch + i] * actions[c * pitch + i]
    for i in range(count):  # operant: independent
        scales[i] = longest / maths64.maximum(maths64.sqrt(scales[i]), longest)
    for c in range(width):
        for i in range(count):  # operant: independent
            actions[c * pitch + i] = <floating>(actions[c * pitch + i] * scales[i])


cdef inline double moment(const floating* values, const double* weights, Py_ssize_t count, double centre,
                          bint squared) noexcept nogil:
    """The weighted sum of the values less ``centre``, or of the squares of that."""
    cdef double sums[LANES]
    cdef double term, total = 0
    cdef Py_ssize_t k, start = 0
    for k in range(<Py_ssize_t>LANES):
        sums[k] = 0
    while start + <Py_ssize_t>LANES <= count:
        for k in range(<Py_ssize_t>LANES):  # operant: independent
            term = values[start + k] - centre
            sums[k] += weights[start + k] * (term * term if squared else term)
        start += <Py_ssize_t>LANES
    for k in range(start, count):
        term = values[k] - centre
        total += weights[k] * (term * term if squared else term)
    for k in range(<Py_ssize_t>LANES):
        total += sums[k]
    return total


cdef class Sampler(ActionSource):
    cdef readonly object plans          # float64 [world, step, column]
    cdef public Py_ssize_t active       # the copies in use. The others have been halted.
    cdef Py_ssize_t samples, horizon, num_copies
    cdef Py_ssize_t width, pitch        # an action's components, and the items from one's row to the next
    cdef char* actions                  # the kernel's, [component, copy]
    cdef char* drawn                    # [step, component, copy], in the same dtype
    cdef Py_ssize_t item_size
    cdef word* first                    # the copies' action streams
    cdef word* second
    cdef object memory

    def __init__(self, layout, Py_ssize_t horizon, Py_ssize_t samples, Py_ssize_t columns):
        super().__init__(layout)
        field, = layout.actions.values()
        streams = layout.internals["action_stream"].storage
        self.first, self.second = <word*>address(streams[0]), <word*>address(streams[1])
        self.samples, self.horizon, self.num_copies = samples, horizon, layout.num_worlds
        self.width, self.pitch = field.size, field.storage.shape[field.storage.ndim - 1]
        self.item_size = field.dtype.itemsize
        layout.check_memory(horizon * (field.bytes_per_world + 32 * field.size // samples + 16 * columns // samples))
        self.memory = np.zeros((horizon, self.width, self.num_copies), field.dtype)
        self.actions, self.drawn = <char*>address(field.storage), <char*>address(self.memory)
        self.plans = np.zeros((self.num_copies // samples, horizon, columns))

    cdef inline char* drawn_at(self, Py_ssize_t step, Py_ssize_t component, Py_ssize_t i) noexcept nogil:
        return self.drawn + ((step * self.width + component) * self.num_copies + i) * self.item_size

    cdef void keep(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step) noexcept nogil:
        for c in range(self.width):
            memcpy(self.drawn_at(step, c, start), self.actions + (c * self.pitch + start) * self.item_size,
                   (stop - start) * self.item_size)


@cython.final
cdef class BoxSampler(Sampler):
    """Adds normal noise to the plans, which have a column for each component."""

    cdef readonly object spreads        # the deviations of the noise, shaped as the plans are
    cdef double[:, :, ::1] mean, spread
    cdef double[::1] low, high
    cdef double max_norm                # 0 for none
    cdef Py_ssize_t norm_width
    cdef float[::1] spare               # [copy]: normals come in pairs

    def __init__(self, layout, space, horizon, samples, max_norm):
        low, high = flat_bounds(space)
        super().__init__(layout, horizon, samples, len(low))
        self.mean = self.plans
        self.spread = self.spreads = np.zeros_like(self.plans)
        self.low, self.high = low.astype(np.float64), high.astype(np.float64)
        self.max_norm, self.norm_width = max_norm or 0, space.shape[len(space.shape) - 1] if space.shape else 1
        self.spare = np.zeros(self.num_copies, np.float32)

    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        cdef float fresh[MAX_TILE]
        cdef const float* normals
        cdef Py_ssize_t c, i, end, world, at
        if start >= self.active:
            return
        for c in range(self.width):
            normals = &self.spare[start]
            if (step * self.width + c) % 2 == 0:
                draw_normals(self.first + start, self.second + start, fresh, &self.spare[start], stop - start)
                normals = fresh
            i = start
            while i < stop:
                world, at = i // self.samples, c * self.pitch + i
                end = min(stop, (world + 1) * self.samples)
                if self.item_size == 4:
                    perturb[float](<float*>self.actions + at, normals + (i - start), self.mean[world, step, c],
                                   self.spread[world, step, c], self.low[c], self.high[c], end - i)
                else:
                    perturb[double](<double*>self.actions + at, normals + (i - start), self.mean[world, step, c],
                                    self.spread[world, step, c], self.low[c], self.high[c], end - i)
                i = end
        if self.max_norm > 0:
            for vector in range(self.width // self.norm_width):
                at = vector * self.norm_width * self.pitch + start
                if self.item_size == 4:
                    cap_lengths(<float*>self.actions + at, self.pitch, self.norm_width, self.max_norm, stop - start)
                else:
                    cap_lengths(<double*>self.actions + at, self.pitch, self.norm_width, self.max_norm, stop - start)
        self.keep(start, stop, step)

    def fit(self, const double[:, ::1] weights not None, bint spreads_too):
        """Make the plans the means of the samples, with weights, [world, sample], that add up to 1."""
        cdef Py_ssize_t world, step, c
        cdef const char* values
        cdef double mean
        with nogil:
            for world in range(weights.shape[0]):
                for step in range(self.horizon):
                    for c in range(self.width):
                        values = self.drawn_at(step, c, world * self.samples)
                        mean = self.moment(values, &weights[world, 0], 0, False)
                        self.mean[world, step, c] = maths64.clip(mean, self.low[c], self.high[c])
                        if spreads_too:
                            self.spread[world, step, c] = maths64.sqrt(
                                self.moment(values, &weights[world, 0], mean, True))

    cdef inline double moment(self, const char* values, const double* weights, double centre,
                              bint squared) noexcept nogil:
        if self.item_size == 4:
            return moment(<const float*>values, weights, self.samples, centre, squared)
        return moment(<const double*>values, weights, self.samples, centre, squared)


@cython.final
cdef class ChoiceSampler(Sampler):
    """Draws discrete actions. The plans have the probabilities of each component's choices, end to end.

    A share ``noise`` of the probability is spread evenly, so that no choice is lost for good.
    """

    cdef double[:, :, ::1] probabilities
    cdef Py_ssize_t[::1] low, counts, columns   # [component]: its first choice, their number, and the first's column
    cdef double noise
    cdef const char* mask                       # null without one
    cdef Py_ssize_t mask_item_size, world_stride, action_stride

    def __init__(self, layout, space, horizon, samples, double noise):
        low, high = flat_bounds(space)
        counts = high.astype(np.intp) - low + 1
        super().__init__(layout, horizon, samples, counts.sum())
        self.probabilities, self.noise = self.plans, noise
        self.low, self.counts, self.columns = low.astype(np.intp), counts, np.cumsum(counts) - counts
        field = layout.mask_field(0, counts.sum()) if isinstance(space, (Discrete, MultiDiscrete)) else None
        if field is not None:
            mask = field.view.reshape(layout.num_worlds, field.size)  # the same memory, in either layout
            self.mask, self.mask_item_size = <const char*>address(mask), mask.itemsize
            self.world_stride, self.action_stride = mask.strides

    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        cdef double shares[MAX_TILE]
        cdef word* first = self.first + start
        cdef word* second = self.second + start
        cdef const double* plan
        cdef int* actions
        cdef Py_ssize_t c, i, k, end, world
        if start >= self.active:
            return
        for c in range(self.width):
            for i in range(stop - start):  # operant: independent
                shares[i] = to_unit(draw_action_bits(first, second, i))
            actions, i = <int*>self.actions + c * self.pitch, start
            while i < stop:
                world = i // self.samples
                end, plan = min(stop, (world + 1) * self.samples), &self.probabilities[world, step, self.columns[c]]
                self.choose(actions + i, shares + (i - start), end - i, plan, c)
                if self.mask != NULL:
                    for k in range(i, end):
                        actions[k] = self.choose_allowed(k, shares[k - start], plan, c, actions[k])
                i = end
        self.keep(start, stop, step)

    cdef inline double chance(self, const double* plan, Py_ssize_t choice, Py_ssize_t c) noexcept nogil:
        return (1 - self.noise) * plan[choice] + self.noise / self.counts[c]

    cdef inline void choose(self, int* actions, const double* shares, Py_ssize_t count, const double* plan,
                            Py_ssize_t c) noexcept nogil:
        cdef int low = <int>self.low[c]
        cdef double below = 0
        for i in range(count):  # operant: independent
            actions[i] = low
        for choice in range(self.counts[c] - 1):
            below += self.chance(plan, choice, c)
            for i in range(count):  # operant: independent
                actions[i] += shares[i] >= below

    cdef inline bint is_allowed(self, Py_ssize_t i, Py_ssize_t choice) noexcept nogil:
        cdef const char* item = self.mask + i * self.world_stride + choice * self.action_stride
        for k in range(self.mask_item_size):
            if item[k]:
                return True
        return False

    cdef int choose_allowed(self, Py_ssize_t i, double share, const double* plan, Py_ssize_t c,
                            int unmasked) noexcept nogil:
        """A mask that allows none of a component's choices counts as none."""
        cdef double left = 0
        cdef int action = unmasked
        for choice in range(self.counts[c]):
            if self.is_allowed(i, self.columns[c] + choice):
                left += self.chance(plan, choice, c)
        left *= share
        for choice in range(self.counts[c]):
            if self.is_allowed(i, self.columns[c] + choice):
                action, left = <int>(self.low[c] + choice), left - self.chance(plan, choice, c)
                if left < 0:
                    break
        return action

    def fit(self, const double[:, ::1] weights not None, bint spreads_too):
        """Make the plans the frequencies of the samples' choices, with weights that add up to 1."""
        cdef Py_ssize_t world, step, c, k
        cdef const int* actions
        cdef double* plan
        self.plans[:weights.shape[0]] = 0
        with nogil:
            for world in range(weights.shape[0]):
                for step in range(self.horizon):
                    for c in range(self.width):
                        actions = <const int*>self.drawn_at(step, c, world * self.samples)
                        plan = &self.probabilities[world, step, self.columns[c]]
                        for k in range(self.samples):
                            plan[actions[k] - self.low[c]] += weights[world, k]


def exponential_weights(const double[:, ::1] returns not None, double temperature):
    """Each row's softmax of ``returns / (temperature * their deviation)``. A return of -inf has no weight."""
    result = np.empty((returns.shape[0], returns.shape[1]))
    cdef double[:, ::1] weights = result
    cdef double[::1] kept = np.empty(returns.shape[1])
    cdef Py_ssize_t world, k, count = returns.shape[1]
    cdef double best, usable, mean, scale, total, nothing = -np.inf
    for world in range(returns.shape[0]):
        best, usable = nothing, 0
        for k in range(count):
            best = max(best, returns[world, k])
        for k in range(count):  # operant: independent
            weights[world, k] = returns[world, k] > nothing
            kept[k] = returns[world, k] - best if returns[world, k] > nothing else 0
        usable = moment(&weights[world, 0], &weights[world, 0], count, 0, False)
        mean = moment(&kept[0], &weights[world, 0], count, 0, False) / usable
        scale = maths64.sqrt(moment(&kept[0], &weights[world, 0], count, mean, True) / usable)
        scale = maths64.maximum(scale, LEAST_DEVIATION)
        for k in range(count):  # operant: independent
            kept[k] = maths64.exp(kept[k] / scale / temperature)
        total = moment(&kept[0], &weights[world, 0], count, 0, False)
        for k in range(count):  # operant: independent
            weights[world, k] *= kept[k] / total
    return result


def split_keys(const word[::1] keys not None, word first, Py_ssize_t count):
    """For each key in turn, ``count`` outputs of its SplitMix generator from number ``first`` on."""
    cdef cnp.ndarray result = np.empty(keys.shape[0] * count, np.uint64)
    cdef word* bits = <word*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t world, k
    for world in range(keys.shape[0]):
        key = keys[world]
        for k in range(count):  # operant: independent
            bits[world * count + k] = hash_bits(key, first + k)
    return result


def next_keys(const word[::1] seeds not None, const word[::1] counts not None, const Py_ssize_t[:] worlds not None):
    """For each of ``worlds``, the output of its seed's generator that has the number in ``counts``."""
    cdef cnp.ndarray result = np.empty(worlds.shape[0], np.uint64)
    cdef word* bits = <word*>cnp.PyArray_DATA(result)
    cdef Py_ssize_t k
    for k in range(worlds.shape[0]):
        bits[k] = hash_bits(seeds[worlds[k]], counts[worlds[k]])
    return result
