"""The kernel that runs a scenario's stages, and the stages that only keep books.

Stages index the arrays they are given without checks. Those who build them check the shapes.
"""

cimport cython
from cpython.object cimport PyObject
from libc.limits cimport LLONG_MAX
from libc.string cimport memcpy, memset

from operant.engine.kernel cimport Kernel
from operant.engine.random cimport draw_bits, hash_bits, seed_stream, to_unit

import numpy as np

TILE_SIZE = TILE


cdef class Stage:
    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        pass

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        pass

    def run_all(self, Py_ssize_t num_worlds):
        """Run outside an engine."""
        cdef Py_ssize_t start = 0
        with nogil:
            while start < num_worlds:
                self.run(start, min(start + TILE, num_worlds), 0)
                start += TILE


@cython.final
cdef class Chain(Stage):
    """Stages in order."""

    cdef tuple stages
    cdef size_t[::1] addresses

    def __init__(self, stages):
        self.stages = tuple(stages)
        self.addresses = np.array([id(<Stage?>stage) for stage in self.stages], np.uintp)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        for k in range(self.addresses.shape[0]):
            (<Stage><PyObject*>self.addresses[k]).run(start, stop, shift)

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        for k in range(self.addresses.shape[0]):
            (<Stage><PyObject*>self.addresses[k]).reset(i, stream)


cdef class Pipeline(Kernel):
    """A kernel whose hooks are chains of stages."""

    cdef Chain resetting, stepping, observing
    cdef bint assembled

    def __cinit__(self):
        self.resetting = self.stepping = self.observing = Chain(())

    def assemble(self, resetting, stepping, observing):
        if self.assembled:
            raise RuntimeError(f"this {type(self).__name__} already has its stages")
        self.assembled = True
        self.resetting, self.stepping, self.observing = Chain(resetting), Chain(stepping), Chain(observing)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.resetting.reset(i, self.stream(i))
        self.stepping.reset(i, self.stream(i))

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        self.stepping.run(start, stop, start - self.parameter_row(start, start))

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        self.observing.run(start, stop, 0)

    def reward_stage(self, sources):
        """The stage that gives each agent the reward of its fleet in ``sources``."""
        rewards = self.view("reward").reshape(self.num_worlds, -1).T
        return Chain([_CopyReward(fleet, target) for fleet, target in zip(sources, rewards, strict=True)])


@cython.final
cdef class Bodies:
    def __init__(self, rows):
        self.rows = rows


@cython.final
cdef class Fleet:
    def __init__(self, relative, inertial, propellant, dry_mass_kg, isp_s, max_thrust_n, reward):
        self.relative, self.reward = relative, reward
        self.count, self.half = relative.shape[0], relative.shape[1] // 2
        self.depth = self.half - 2
        self.dry_mass, self.isp, self.thrust = dry_mass_kg, isp_s, max_thrust_n
        self.has_mass, self.is_inertial = propellant is not None, inertial is not None
        self.spatial = Bodies(relative) if self.half == 3 else None
        self.inertial = Bodies(inertial) if self.is_inertial else None
        self.propellant = propellant


@cython.final
cdef class SavePrevious(Stage):
    """Keeps a fleet's positions and propellant from before the step, in ``previous``."""

    cdef Fleet fleet

    def __init__(self, Fleet fleet not None, previous):
        self.fleet = fleet
        fleet.previous = previous

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        for v in range(self.fleet.count):
            for i in range(start, stop):  # operant: independent
                p = self.fleet.position(v, i)
                self.fleet.previous[v, 0, i], self.fleet.previous[v, 1, i], self.fleet.previous[v, 2, i] = p.x, p.y, p.z
            if self.fleet.has_mass:
                for i in range(start, stop):  # operant: independent
                    self.fleet.previous[v, 3, i] = self.fleet.propellant[v, i]


@cython.final
cdef class Clock(Stage):
    cdef double[::1] t
    cdef long long[::1] step
    cdef double dt

    def __init__(self, t, step, dt):
        self.t, self.step, self.dt = t, step, dt

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        self.t[i], self.step[i] = 0, 0

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef double dt = self.dt
        for i in range(start, stop):  # operant: independent
            self.t[i] += dt
            self.step[i] += self.step[i] < LLONG_MAX  # a snapshot may hold any count


@cython.final
cdef class _CopyReward(Stage):
    cdef double[::1] source
    cdef float[::1] target

    def __init__(self, Fleet fleet not None, target):
        self.source, self.target = fleet.reward, target

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        for i in range(start, stop):  # operant: independent
            self.target[i] = <float>self.source[i]


@cython.final
cdef class MarkDone(Stage):
    """Turns the scoring stages' flags and the time limit into ``done``, where no engine does, and clears the flags."""

    cdef short[::1] ended
    cdef const long long[::1] step
    cdef unsigned char[::1] done
    cdef long long max_steps

    def __init__(self, ended, step, max_steps, done):
        self.ended, self.step, self.max_steps, self.done = ended, step, max_steps, done

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        for i in range(start, stop):  # operant: independent
            self.done[i] = (self.ended[i] != 0) | (self.step[i] >= self.max_steps)
            self.ended[i] = 0


@cython.final
cdef class Copy(Stage):
    """Copies rows of 64-bit numbers. In a step's chain, it also zeroes the target for a new episode."""

    cdef const word[:, ::1] source
    cdef word[:, ::1] target

    def __init__(self, source, target):
        self.source, self.target = source.view(np.uint64), target.view(np.uint64)

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        for row in range(self.target.shape[0]):
            memset(&self.target[row, i], 0, sizeof(word))

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        for row in range(self.target.shape[0]):
            memcpy(&self.target[row, start], &self.source[row, start], (stop - start) * sizeof(word))


@cython.final
cdef class DrawKey(Stage):
    """An episode's first draw is the key from which all its noise follows, so that observing draws nothing.

    It is kept as a number in [0, 1), which does no harm to a critic that is fed the whole state.
    """

    cdef double[::1] keys

    def __init__(self, keys):
        self.keys = keys

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        self.keys[i] = to_unit(draw_bits(stream))


cpdef double key_of(word seed) noexcept:
    """The key that ``DrawKey`` gives a world reset with this seed."""
    cdef word stream[2]
    seed_stream(seed, stream)
    return to_unit(draw_bits(stream))


def keys_of(const word[::1] seeds):
    result = np.empty(seeds.shape[0])
    cdef double[::1] keys = result
    for i in range(seeds.shape[0]):
        keys[i] = key_of(seeds[i])
    return result


@cython.final
cdef class DeriveSeeds(Stage):
    """The seed of one sensor or policy at each world's present step. It fits 62 bits."""

    cdef const double[::1] keys
    cdef const long long[::1] step
    cdef word[::1] seeds
    cdef word purpose

    def __init__(self, keys, step, purpose, seeds):
        self.keys, self.step, self.purpose, self.seeds = keys, step, purpose, seeds

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef word purpose = self.purpose
        for i in range(start, stop):  # operant: independent
            key = <word><long long>(self.keys[i] * 4503599627370496.0)
            self.seeds[i] = hash_bits(key, 16 * <word>self.step[i] + purpose) >> 2
