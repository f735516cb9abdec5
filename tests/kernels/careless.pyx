# cython: boundscheck=False
"""Kernels that turn bounds checks off, and divide integers."""

cimport cython

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete


cdef class Timer(Kernel):
    cdef int[::1] left
    cdef const float[:, ::1] bonus
    cdef int by_header, by_decorator, by_block  # a column of `bonus` each

    def __init__(self, num_worlds, by_header=0, by_decorator=0, by_block=0):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=10)
        self.left, self.bonus = self.state("left", np.intc), self.table("bonus", np.ones((2, 2)), np.float32)
        self.by_header, self.by_decorator, self.by_block = by_header, by_decorator, by_block

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.left[i] = 10

    @cython.boundscheck(False)
    cdef inline float decorated(self) noexcept nogil:
        return self.bonus[0, self.by_decorator]  # by_decorator

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int whole = 10
        for i in range(start, stop):
            self.left[i] -= 1
            self.reward[i] = self.left[i] / whole  # truncates
            self.reward[i] += self.bonus[0, self.by_header] + self.decorated()  # by_header
            with cython.boundscheck(False):
                self.reward[i] += self.bonus[0, self.by_block]  # by_block
