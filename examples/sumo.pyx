"""A game: three agents with MultiDiscrete actions and their own observations, who leave one by one.

    operant check examples/sumo.pyx
    envs = operant.make_multi(operant.load("examples/sumo.pyx").Sumo, num_envs=1024)
"""

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport cos, sin, sqrt

import numpy as np
from gymnasium.spaces import MultiDiscrete

from operant import Canvas

AGENTS = ["crimson", "seagreen", "royalblue"]

cdef enum:
    PLAYERS = 3

cdef const float DT = 0.05
cdef const float RADIUS = 0.15
cdef const float STIFFNESS = 100


cdef class Sumo(Kernel):
    """Shove the others out of a ring of radius 1.

    Actions: for each of x and y, push back (0), rest (1) or push on (2).
    Observations: position, velocity and whether still in the ring, for oneself and then each of the others.
    Reward: -1 for leaving the ring, which ends that agent's episode; 1 for being the last inside.
    Start: at rest, evenly spaced on a circle of radius 0.5.
    Ending: terminated when at most one is left; truncated after 300 steps.
    """

    cdef float[:, :, ::1] position, velocity  # [agent, axis, world]
    cdef int[:, ::1] inside
    cdef int[:, :, ::1] action
    cdef short[:, ::1] leaves
    cdef float[:, :, ::1] seen  # [agent, value, world]

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {agent: MultiDiscrete([3, 3]) for agent in AGENTS}, max_episode_steps=300)
        self.position = self.state("position", shape=(PLAYERS, 2))
        self.velocity = self.state("velocity", shape=(PLAYERS, 2))
        self.inside = self.state("inside", bool, PLAYERS)
        self.action, self.leaves = self.actions(), self.departures()
        self.seen = self.output("seen", shape=5 * PLAYERS, by_agent=True)
        self.observes("seen")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        turn = self.uniform(i, 0, 1)
        for a in range(PLAYERS):
            angle = 6.2831853 * (turn + <double>a / <double>PLAYERS)
            self.position[a, 0, i], self.position[a, 1, i] = 0.5 * cos(angle), 0.5 * sin(angle)
            self.velocity[a, 0, i] = self.velocity[a, 1, i] = 0
            self.inside[a, i] = True

    cdef inline float distance(self, Py_ssize_t i, int a, float x, float y) noexcept nogil:
        dx, dy = self.position[a, 0, i] - x, self.position[a, 1, i] - y
        return sqrt(dx * dx + dy * dy)

    cdef void accelerate(self, Py_ssize_t i, int a) noexcept nogil:
        for axis in range(2):
            self.velocity[a, axis, i] += DT * (self.action[a, axis, i] - 1 - self.velocity[a, axis, i])
        for b in range(PLAYERS):
            gap = self.distance(i, a, self.position[b, 0, i], self.position[b, 1, i])
            if self.inside[b, i] and 0 < gap < 2 * RADIUS:  # bodies that overlap are a spring
                for axis in range(2):
                    away = (self.position[a, axis, i] - self.position[b, axis, i]) / gap
                    self.velocity[a, axis, i] += DT * STIFFNESS * (2 * RADIUS - gap) * away

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int a, remaining
        for i in range(start, stop):
            for a in range(PLAYERS):
                if self.inside[a, i]:
                    self.accelerate(i, a)
            remaining = 0
            for a in range(PLAYERS):
                if self.inside[a, i]:
                    for axis in range(2):
                        self.position[a, axis, i] += DT * self.velocity[a, axis, i]
                    if self.distance(i, a, 0, 0) > 1:
                        self.inside[a, i], self.leaves[a, i], self.rewards[a, i] = False, True, -1
                remaining += self.inside[a, i]
            if remaining <= 1:
                self.terminated[i] = True
                for a in range(PLAYERS):
                    self.rewards[a, i] += self.inside[a, i]

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for a in range(PLAYERS):
            for k in range(PLAYERS):
                b = (a + k) % PLAYERS
                for i in range(start, stop):
                    for axis in range(2):
                        self.seen[a, 5 * k + axis, i] = self.position[b, axis, i]
                        self.seen[a, 5 * k + 2 + axis, i] = self.velocity[b, axis, i]
                    self.seen[a, 5 * k + 4, i] = self.inside[b, i]

    def render(self, i):
        canvas = Canvas(x=(-1.2, 1.2), y=(-1.2, 1.2), width=360)
        canvas.disc((0, 0), 1, "wheat")
        for a in np.flatnonzero(self.view("inside")[i]):
            canvas.disc(self.view("position")[i, a], RADIUS, AGENTS[a])
        return canvas.frame()
