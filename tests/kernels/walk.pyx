"""A world in whole numbers, simple enough for tests/safety/test_stateful.py to model exactly."""

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete


cdef class Walk(Kernel):
    cdef int[::1] place, stride, origin, action

    def __init__(self, num_worlds, stride=1):
        super().__init__(num_worlds, Discrete(3), max_episode_steps=4, tile_size=2)
        self.place = self.state("place", np.intc, low=-20, high=20)
        self.stride = self.parameter("stride", stride, np.intc, low=0, high=5)
        self.origin = self.option("origin", 0, np.intc, low=-2, high=2)
        self.action = self.actions()

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.place[i] = self.origin[self.parameter_row(i, i)] + self.integer(i, -1, 2)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.place[i] += self.stride[self.parameter_row(i, start)] * (self.action[i] - 1) + self.integer(i, -1, 2)
            self.reward[i] = self.place[i]
            self.terminated[i] = abs(self.place[i]) >= 4
