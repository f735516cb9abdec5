"""Kernels that compile, and then go wrong in one way each."""

cimport cython
cimport numpy  # no-cython-lint: a ufunc needs it

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete


@cython.ufunc
cdef double doubled(double x) noexcept nogil:
    """Cython writes code for this that is in no file."""
    return 2 * x


cdef class Base(Kernel):
    cdef float[::1] x

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2))
        self.x = self.state("x")


cdef class Walker(Base):
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] += 1


cdef class DefStep(Base):
    def step(self, start, stop):  # a Python step
        pass


cdef class DefReset(Walker):
    def reset(self):
        pass


cdef class OwnDerive(Walker):
    def derive(self, start, stop):
        self.view("x")[start:stop] = 5

    def after_reset(self, restarted):
        self.derive(0, self.num_worlds)


cdef class Helpful(Walker):
    """Its methods are for its users, and it needs no hook of their names."""

    def observe(self):
        return self.view("x").copy()

    def derive(self, key):
        return key


cdef class Sparse(Base):
    """It has no edges, so its loop over them never starts."""

    cdef const int[::1] edges

    cdef int total(self, int start, int end) noexcept nogil:
        cdef int total = 0
        for k in range(start, end):
            total += self.edges[k]
        return total

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] += 1 + self.total(0, self.edges.shape[0])


cdef class Forgot(Base):
    cdef float[::1] speed

    cdef inline float speed_of(self, Py_ssize_t i) noexcept nogil:
        return self.speed[i]  # never assigned

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] += self.speed_of(i)


cdef class ForgotAndOverrode(Forgot):
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] += 1


cdef class ForgotBehindPointer(Base):
    cdef float[::1] speed

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float* speed = &self.speed[0]
        for i in range(start, stop):
            self.x[i] += speed[i]


cdef class Windy(Base):
    cdef float[::1] wind, unused
    cdef bint blows

    def __init__(self, num_worlds, blows=False, declared=False):
        super().__init__(num_worlds)
        self.blows = blows
        if declared:
            self.wind = self.parameter("wind", 2)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] += 1 + self.unused.shape[0]
            if self.blows:
                self.x[i] += self.wind[i]  # only sometimes assigned

    def render(self, i):
        return np.full((1, 1, 3), self.wind[i], np.uint8)


cdef class Late(Base):
    cdef float[::1] push
    cdef public bint pushes

    def before_step(self, live):
        if self.pushes:
            self.push = np.ones(self.num_worlds, np.float32)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] += self.push[i]


cdef class Mistyped(Walker):
    cdef double[::1] wide
    cdef float[::1] line
    cdef float wind

    def __init__(self, num_worlds, slip):
        super().__init__(num_worlds)
        if slip == "dtype":
            self.wide = self.state("wide")
        elif slip == "dimensions":
            self.line = self.state("line", shape=3)
        elif slip == "contiguity":
            self.line = self.state("pair", shape=2, world_major=True)[:, 0]
        elif slip == "const":
            self.line = self.table("pay", [1, 2], np.float32)
        elif slip == "scalar":
            self.wind = self.parameter("gust", 1.0)
        elif slip == "start":
            self.line = self.state("height", 0.5)
        elif slip == "space":
            self.observation_space = None
        elif slip == "list":
            self.observes(["x"])
        else:
            self.size = 3
