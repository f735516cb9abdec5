"""The same 163 bytes, observed as a Dict of mixed dtypes or as one Box. The step is light, so that outputs show."""

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete


cdef class Rooms(Kernel):
    cdef int[::1] heading, mission, action
    cdef unsigned char[:, ::1] picture

    def __init__(self, num_worlds, nested=True):
        super().__init__(num_worlds, Discrete(3), max_episode_steps=100)
        self.heading = self.state("heading", np.intc, low=0, high=3)
        self.mission = self.state("mission", np.intc, low=0, high=5)
        self.action = self.actions()
        if nested:  # two Discrete leaves take eight bytes each
            picture = self.output("picture", np.uint8, (7, 7, 3), world_major=True)
            self.observes({"image": "picture", "direction": "heading", "mission": "mission"})
        else:
            picture = self.output("picture", np.uint8, 7 * 7 * 3 + 16, world_major=True)
            self.observes("picture", dtype=np.uint8)
        self.picture = picture.reshape(num_worlds, -1)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.heading[i], self.mission[i] = self.integer(i, 0, 4), self.integer(i, 0, 6)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.heading[i] = (self.heading[i] + self.action[i] + 3) & 3

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.picture[i, 0], self.picture[i, 1] = self.heading[i], self.mission[i]
