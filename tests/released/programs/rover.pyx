"""A user's kernels, written for release 0.1. They use the whole contract, and names that the engine might want."""

from operant.engine cimport maths64
from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport clip, exp, fabs, sincos, sqrt
from operant.engine.random cimport (
    draw_bits, draw_normal, hash_bits, seed_stream, to_below, to_normal, to_unit, word
)

import numpy as np
from gymnasium.spaces import Box, Discrete

import operant

cdef const float DT = 0.125


cdef class Rover(Kernel):
    """Drive over rough ground to a beacon."""

    cdef float[::1] x, heading, power, mass, thrust, spread, distance
    cdef float[:, ::1] compass, trail
    cdef const float[::1] ground
    cdef int[::1] action, clock, stuck
    cdef signed char[:, ::1] allowed

    cdef float engine, context, _engine, _context
    cdef int _state, _impl, _internal, _private, _runtime, _shared, _data, _core, _batch, _ptr, _handle, _tile
    cdef public object name, rules, objects, source, layout

    def __init__(self, num_worlds, power=1.0, mass=2.0):
        super().__init__(num_worlds, Discrete(3), max_episode_steps=30, tile_size=64)
        self.x = self.state("x", low=-4, high=4)
        self.heading = self.state("heading")
        self.clock = self.state("clock", np.intc, low=0)
        self.stuck = self.state("stuck", bool)
        self.trail = self.state("trail", shape=3, world_major=True)
        self.power = self.parameter("power", power, low=0)
        self.mass = self.parameter("mass", mass, positive=True)
        self.thrust = self.derived("thrust")
        self.compass = self.output("compass", shape=2, low=-1, high=1)
        self.distance = self.info("distance")
        self.spread = self.option("spread", 1.0, low=0, high=4)
        self.ground = self.table("ground", np.arange(8) / 16, np.float32)
        self.action = self.actions()
        self.allowed = self.action_mask()
        self.reserve_workspace(64 * sizeof(double))
        self.observes("x", "compass", "trail")
        self.engine, self.context, self._engine, self._context = 1.5, 0.25, 0.5, 2
        self._state = self._impl = self._internal = self._private = self._runtime = self._shared = 1
        self._data = self._core = self._batch = self._ptr = self._handle = self._tile = 2
        self.name, self.rules, self.objects, self.source, self.layout = "Sojourner", {}, [], None, "flat"

    def check_params(self, power, mass):
        if np.any(power > 100 * mass):
            raise ValueError("too much power")

    cdef inline float advance(self, Py_ssize_t i, float push) noexcept nogil:
        return clip(self.x[i] + DT * push * self.engine * self._engine * self._context, -4, 4)

    cdef float run(self, Py_ssize_t i) noexcept nogil:
        return self.ground[to_below(draw_bits(self.stream(i)), 8)] * self.context

    cdef double sample(self, Py_ssize_t i) noexcept nogil:
        cdef word[2] own
        seed_stream(hash_bits(draw_bits(self.stream(i)), self.tick(i)), own)
        cdef word first = draw_bits(own)
        cdef word second = draw_bits(own)
        return to_normal(first, second) * to_unit(first) + draw_normal(own)

    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.thrust[i] = sqrt(self.power[i] / self.mass[i])

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i] = self.spread[self.parameter_row(i, i)] * self.uniform(i, -1, 1)
        self.heading[i] = self.normal(i, 0, 1)
        self.clock[i] = self.integer(i, 0, 5) + self.tick(i)
        self.stuck[i] = False
        self.distance[i] = fabs(self.x[i])
        for k in range(3):
            self.trail[i, k] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double* noise = <double*>self.workspace(start)
        cdef Py_ssize_t i
        for i in range(start, stop):
            noise[i - start] = self.sample(i)
        for i in range(start, stop):
            if self.stuck[i]:
                self.fail(i, "the rover is stuck")
                continue
            self.trail[i, self.tick(i) % 3] = self.x[i]
            self.x[i] = self.advance(i, (self.action[i] - 1) * self.thrust[self.parameter_row(i, start)])
            self.heading[i] = maths64.wrap_angle(self.heading[i] + noise[i - start])
            self.clock[i] += self._state * self._tile
            self.distance[i] = fabs(self.x[i])
            self.reward[i] = exp(-self.distance[i]) - self.run(i)
            self.terminated[i] = self.distance[i] < 0.02

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            sincos(self.heading[i], &self.compass[0, i], &self.compass[1, i])
            self.allowed[0, i], self.allowed[1, i], self.allowed[2, i] = self.x[i] > -1, True, self.x[i] < 1

    cdef object draw(self, canvas, Py_ssize_t i):
        canvas.disc((self.x[i], 0), 0.25, "red")
        return canvas.frame()

    def render(self, i):
        return self.draw(operant.Canvas((-4, 4), (-1, 1), width=64), i)


cdef class Convoy(Kernel):
    """Two agents pull ahead of each other. One that falls far behind leaves."""

    cdef double[:, ::1] place
    cdef float[:, ::1] lead
    cdef float[:, :, ::1] push
    cdef short[:, ::1] gone

    def __init__(self, num_worlds):
        spaces = dict.fromkeys(["red", "blue"], Box(-1, 1, (1,)))
        super().__init__(num_worlds, spaces, max_episode_steps=25, tile_size=32, live_only=True)
        self.place = self.state("place", np.float64, 2)
        self.lead = self.output("lead", by_agent=True)
        self.push = self.actions()
        self.gone = self.departures()
        self.observes("lead")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        for agent in range(2):
            self.place[agent, i] = self.uniform(i, 0, 1)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            for agent in range(2):
                self.place[agent, i] += self.push[agent, 0, i]
                self.rewards[agent, i] = self.place[agent, i]
            for agent in range(2):
                self.gone[agent, i] |= self.place[agent, i] < self.place[1 - agent, i] - 3
            self.terminated[i] = self.place[0, i] > 4

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            for agent in range(2):
                self.lead[agent, i] = self.place[agent, i] - self.place[1 - agent, i]
