"""Small kernels that between them use the whole contract."""

from libc.stdint cimport int64_t, uint8_t

from operant.engine cimport maths32, maths64
from operant.engine.angles cimport sincos_each32, sincos_each64
from operant.engine.kernel cimport Kernel
from operant.engine.random cimport draw_bits, hash_bits, word

import numpy as np
from gymnasium.spaces import Box, Discrete


cdef class Walk(Kernel):
    """Draws on every step. Action 1 terminates, and action 2 fails."""

    cdef float[::1] x, scale, twice, start
    cdef int[::1] action, steps, odd
    cdef float[:, ::1] last

    def __init__(self, num_worlds, scale=1.0, live_only=False, tile_size=512):
        super().__init__(num_worlds, Discrete(3), live_only=live_only, tile_size=tile_size)
        self.x = self.state("x", low=-1e6, high=1e6)
        self.steps = self.state("steps", np.int32, low=0)
        self.scale, self.twice = self.parameter("scale", scale, positive=True), self.derived("twice")
        self.start = self.option("start", 0.0)
        self.odd = self.info("odd", bool)
        self.last = self.info("last", shape=(2,), at_reset=False)
        self.action = self.actions()

    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.twice[i] = 2 * self.scale[i]

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i], self.steps[i] = self.start[self.parameter_row(i, i)] + self.uniform(i, 0, 1), self.tick(i)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            if self.action[i] == 2:
                self.fail(i, "told to fail")
                continue
            self.last[0, i], self.last[1, i] = self.x[i], self.action[i]
            self.x[i] += self.normal(i, 0, self.twice[self.parameter_row(i, start)])
            self.steps[i] = self.tick(i)
            self.odd[i] = self.steps[i] % 2
            self.reward[i] += self.steps[i]
            if self.action[i]:
                self.terminated[i] = True


cdef class SelfRandomized(Walk):
    """Against the rules, its `reset` draws a parameter."""

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        Walk.reset(self, i)
        self.scale[i] = 1 + self.x[i]


cdef class ScaledStart(Walk):
    """Starts at a derived value."""

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        Walk.reset(self, i)
        self.x[i] = self.twice[self.parameter_row(i, i)]


cdef class Watched(Walk):
    """Counts how often each world is observed, outside the declared fields."""

    cdef float[::1] doubled
    cdef int[::1] counts
    cdef readonly object looks

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.doubled = self.output("doubled")
        self.counts = self.looks = np.zeros(num_worlds, np.intc)
        self.observes("doubled")

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.doubled[i] = 2 * self.x[i]
            self.counts[i] += 1


cdef class Dice(Kernel):
    cdef double[::1] flat, bell
    cdef int[::1] roll
    cdef int low, high

    def __init__(self, num_worlds, low=-2, high=4):
        super().__init__(num_worlds, Discrete(1))
        self.flat, self.bell = self.state("flat", np.float64), self.state("bell", np.float64)
        self.roll, self.low, self.high = self.state("roll", np.int32), low, high

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.flat[i] = self.uniform(i, 0, 1)
        self.bell[i] = self.normal(i, 3, 2)
        self.roll[i] = self.integer(i, self.low, self.high)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.reset(i)


cdef class Echo(Kernel):
    """Observes the action it was given, in any space."""

    cdef int[:, ::1] whole
    cdef double[:, ::1] real, seen
    cdef bint discrete

    def __init__(self, num_worlds, space):
        super().__init__(num_worlds, space)
        actions = self.actions(dtype=np.float64)
        rows = actions.reshape(-1, actions.shape[actions.ndim - 1])
        self.discrete = actions.dtype.kind == "i"
        if self.discrete:
            self.whole = rows
        else:
            self.real = rows
        self.seen = self.state("seen", np.float64, len(rows))

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for k in range(self.seen.shape[0]):
            for i in range(start, stop):
                self.seen[k, i] = self.whole[k, i] if self.discrete else self.real[k, i]


cdef class Painter(Kernel):
    """Copies one picture from a shared table into a world-major image."""

    cdef const uint8_t[:, :, ::1] pictures
    cdef uint8_t[:, :, ::1] image
    cdef int[::1] action

    def __init__(self, num_worlds, pictures):
        super().__init__(num_worlds, Discrete(len(pictures)), tile_size=8)
        self.pictures = self.table("pictures", pictures, np.uint8)
        self.image = self.state("image", np.uint8, np.shape(pictures)[1:], world_major=True)
        self.action = self.actions()
        self.observes("image", shape=np.shape(pictures)[1:], dtype=np.uint8)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.image[i, :, :] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            for row in range(self.image.shape[1]):
                for column in range(self.image.shape[2]):
                    self.image[i, row, column] = self.pictures[self.action[i], row, column]


cdef class Tally(Kernel):
    """Counts its steps outside the declared fields: a side effect."""

    cdef int64_t[::1] counts
    cdef int[::1] action
    cdef readonly object tally

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2), live_only=True)
        self.state("nothing")
        self.counts = self.tally = np.zeros(num_worlds, np.int64)
        self.action = self.actions()

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.counts[i] += 1
            self.terminated[i] = self.action[i]


cdef class Halver(Kernel):
    cdef float[::1] x

    def __init__(self, num_worlds, flush):
        super().__init__(num_worlds, flush_subnormals=flush)
        self.x = self.state("x")

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] *= <float>0.5


cdef class Party(Kernel):
    """Three guests, each of whom leaves on action 1. Guest k earns k + 1 a step."""

    cdef int[:, ::1] action
    cdef short[:, ::1] leaves
    cdef float[:, ::1] mood
    cdef signed char[:, :, ::1] allowed

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {name: Discrete(2) for name in ("zoe", "max", "ada")}, max_episode_steps=6)
        self.mood = self.state("mood", shape=3, low=0, high=1)
        self.allowed = self.info("action_mask", np.int8, 2, by_agent=True)
        self.action, self.leaves = self.actions(), self.departures()

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        for k in range(3):
            self.mood[k, i] = self.uniform(i, 0, 1)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int k
        for i in range(start, stop):
            self.reset(i)
            for k in range(3):
                self.rewards[k, i], self.leaves[k, i] = k + 1, self.action[k, i]

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            for k in range(3):
                self.allowed[k, 0, i], self.allowed[k, 1, i] = 1, self.mood[k, i] > 0.5


cdef class Duel(Kernel):
    """Two unlike agents, each of which sees what the other did."""

    cdef int[::1] choice
    cdef float[:, ::1] push, pushed
    cdef float[::1] chosen

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {"chooser": Discrete(3, start=5), "pusher": Box(-1, 1, (2,))},
                         max_episode_steps=4)
        self.chosen, self.pushed = self.state("chosen"), self.state("pushed", shape=2)
        self.choice, self.push = self.actions("chooser"), self.actions("pusher")
        self.observes("pushed", agent="chooser")
        self.observes("chosen", agent="pusher")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.chosen[i] = self.pushed[0, i] = self.pushed[1, i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.chosen[i], self.pushed[0, i], self.pushed[1, i] = self.choice[i], self.push[0, i], self.push[1, i]
            self.rewards[0, i], self.rewards[1, i] = self.push[0, i], -self.push[0, i]


cdef class Coin(Kernel):
    """Pays 1 for guessing a flip, which comes from the world's stream or, ``ahead``, from a key drawn at the reset."""

    cdef word[::1] key
    cdef int[::1] action
    cdef bint ahead

    def __init__(self, num_worlds, ahead=False):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=50)
        self.key, self.action, self.ahead = self.state("key", np.ulonglong, noise_key=True), self.actions(), ahead
        self.state("nothing")
        self.observes("nothing")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.key[i] = draw_bits(self.stream(i)) if self.ahead else 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            bits = hash_bits(self.key[i], self.tick(i)) if self.ahead else draw_bits(self.stream(i))
            self.reward[i] = self.action[i] == <int>(bits >> 63)


FUNCTIONS = "sin cos asin acos wrap_angle exp expm1 log log1p tanh sqrt floor atan2".split()


def evaluate32(float[::1] x, float[::1] y):
    cdef float[:, ::1] out = np.empty((len(FUNCTIONS), len(x)), np.float32)
    cdef Py_ssize_t i, start = 0, stop = len(x)
    for i in range(start, stop):
        v = x[i]
        out[0, i], out[1, i], out[2, i], out[3, i] = maths32.sin(v), maths32.cos(v), maths32.asin(v), maths32.acos(v)
        out[4, i], out[5, i], out[6, i] = maths32.wrap_angle(v), maths32.exp(v), maths32.expm1(v)
        out[7, i], out[8, i], out[9, i] = maths32.log(v), maths32.log1p(v), maths32.tanh(v)
        out[10, i], out[11, i], out[12, i] = maths32.sqrt(v), maths32.floor(v), maths32.atan2(v, y[i])
    return dict(zip(FUNCTIONS, np.asarray(out)))


def evaluate64(double[::1] x, double[::1] y):
    cdef double[:, ::1] out = np.empty((len(FUNCTIONS), len(x)))
    cdef Py_ssize_t i, start = 0, stop = len(x)
    for i in range(start, stop):
        v = x[i]
        out[0, i], out[1, i], out[2, i], out[3, i] = maths64.sin(v), maths64.cos(v), maths64.asin(v), maths64.acos(v)
        out[4, i], out[5, i], out[6, i] = maths64.wrap_angle(v), maths64.exp(v), maths64.expm1(v)
        out[7, i], out[8, i], out[9, i] = maths64.log(v), maths64.log1p(v), maths64.tanh(v)
        out[10, i], out[11, i], out[12, i] = maths64.sqrt(v), maths64.floor(v), maths64.atan2(v, y[i])
    return dict(zip(FUNCTIONS, np.asarray(out)))


def sincos_each(angles):
    cdef float[:, ::1] narrow
    cdef double[:, ::1] wide
    rows = np.array([angles] * 3)
    if rows.dtype == np.float32:
        narrow = rows
        sincos_each32(&narrow[0, 0], len(angles), &narrow[1, 0], &narrow[2, 0])
    else:
        wide = rows
        sincos_each64(&wide[0, 0], len(angles), &wide[1, 0], &wide[2, 0])
    return rows[1], rows[2]
