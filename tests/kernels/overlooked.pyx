"""Kernels that run without a fault, though the engine never sees what some of them compute."""

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete


cdef class Walker(Kernel):
    cdef float[::1] x, alarm
    cdef int[::1] action

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=5)
        self.x, self.alarm, self.action = self.state("x"), self.output("alarm"), self.actions()
        self.output("spare")  # which nobody sees
        self.observes("x", "alarm")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] += self.action[i]
            self.score(i)

    cdef void score(self, Py_ssize_t i) noexcept nogil:
        pass


cdef class NeverAlarmed(Walker):
    cdef const float[::1] rewards  # with one agent, this name is free

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.rewards = self.table("rewards", [0, 1], np.float32)

    cdef void score(self, Py_ssize_t i) noexcept nogil:
        self.reward[i] = self.rewards[self.action[i]]

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.alarm[i] = self.x[i] > 100


cdef class Hiding(NeverAlarmed):
    cdef int[::1] terminated  # its own

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.terminated = self.info("done", np.intc)

    cdef void score(self, Py_ssize_t i) noexcept nogil:
        self.terminated[i] = self.x[i] > 2
