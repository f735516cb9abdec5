from libc.stdint cimport int64_t

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete


cdef class Coin(Kernel):
    """Lasts 1 step or 100, evenly, and only a long episode succeeds. A step earns 1, or with action 1 the trial."""

    cdef int[::1] length, action, won
    cdef int64_t[::1] trial, asked

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(3))
        self.length, self.trial = self.state("length", np.int32), self.state("trial", np.int64)
        self.asked = self.option("trial_index", 0, np.int64)
        self.won = self.info("is_success", bool)
        self.action = self.actions()
        self.observes("length")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.length[i] = 1 + 99 * self.integer(i, 0, 2)
        self.trial[i], self.won[i] = self.asked[i], False

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            if self.action[i] == 2:
                self.fail(i, "told to fail")
            self.reward[i] = self.trial[i] if self.action[i] else 1
            self.terminated[i] = self.tick(i) == self.length[i]
            self.won[i] = self.tick(i) == 100
