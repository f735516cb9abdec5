"""Small tasks that each show one way in which a trainer can be wrong."""

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport fabs

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary


cdef class Cycle(Kernel):
    """Observes its step modulo ``period``, and pays ``pay``. It terminates on step ``length``, if that is not 0."""

    cdef float[::1] phase
    cdef int period, length
    cdef float pay

    def __init__(self, num_worlds, period=3, length=0, pay=1.0, space=Discrete(2)):
        super().__init__(num_worlds, space)
        self.phase, self.period, self.length, self.pay = self.state("phase"), period, length, pay

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.phase[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.phase[i], self.reward[i] = self.tick(i) % self.period, self.pay
            self.terminated[i] = self.tick(i) == self.length


cdef class Cue(Kernel):
    """Pays for repeating a bit, which is observed as ``offset + size * bit`` in float64."""

    cdef double[::1] cue
    cdef int[:, ::1] action
    cdef double offset, size

    def __init__(self, num_worlds, offset=0.0, size=1.0):
        super().__init__(num_worlds, MultiBinary(1), max_episode_steps=10)
        self.cue, self.action, self.offset, self.size = self.state("cue", np.float64), self.actions(), offset, size
        self.observes("cue", dtype=np.float64)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.cue[i] = self.offset + self.size * self.integer(i, 0, 2)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.reward[i] = self.action[0, i] == (self.cue[i] != self.offset)
            self.reset(i)


cdef class Trio(Kernel):
    """Three agents see the same, and agent k is paid for action k. The last leaves on step 2, and then sees padding."""

    cdef float[::1] noise
    cdef float[:, ::1] seen
    cdef int[:, ::1] action
    cdef short[:, ::1] leaves
    cdef float padding

    def __init__(self, num_worlds, padding=0.0):
        super().__init__(num_worlds, dict.fromkeys("abc", Discrete(3)), max_episode_steps=20)
        self.noise, self.seen = self.state("noise"), self.output("seen", by_agent=True)
        self.action, self.leaves, self.padding = self.actions(), self.departures(), padding
        self.observes("seen")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.noise[i] = self.uniform(i, 4, 6)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.reset(i)
            for k in range(3):
                self.rewards[k, i] = self.action[k, i] == k
            self.leaves[2, i] = self.tick(i) == 2

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.seen[0, i] = self.seen[1, i] = self.noise[i]
            self.seen[2, i] = self.noise[i] if self.tick(i) < 2 else self.padding


cdef class Tank(Kernel):
    """Keep a level at its target, in units of any size. A step costs ``price * (rent + the distance)``."""

    cdef float[::1] level, target
    cdef float[:, ::1] flow
    cdef float unit, price, rent

    def __init__(self, num_worlds, unit=1.0, price=1.0, rent=1.0):
        super().__init__(num_worlds, Box(0, 2 * unit, (1,)), max_episode_steps=50)
        self.level, self.target, self.flow = self.state("level"), self.state("target"), self.actions()
        self.unit, self.price, self.rent = unit, price, rent

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.level[i], self.target[i] = 100 * self.unit, self.uniform(i, 95, 105) * self.unit

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.level[i] += self.flow[0, i] - self.unit
            self.reward[i] = -self.price * (self.rent + fabs(self.level[i] - self.target[i]) / self.unit)


cdef class Store(Kernel):
    """Order goods, of which 100 a day are wanted. Random orders pile up a stock a thousand times the best one."""

    cdef float[::1] stock, order

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Box(0, 1000, (1,)), max_episode_steps=365)
        self.stock = self.state("stock")
        self.order = self.actions()[0]

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.stock[i] = self.uniform(i, 0, 300)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float wanted, sold
        for i in range(start, stop):
            self.stock[i] += self.order[i]
            wanted = self.uniform(i, 50, 150)
            sold = min(wanted, self.stock[i])
            self.stock[i] -= sold
            self.reward[i] = -self.stock[i] - 10 * (wanted - sold)


cdef class Recall(Kernel):
    """Shows a sign on its first step only, and on step ``delay`` pays for repeating it and terminates."""

    cdef float[::1] sign, seen
    cdef int[::1] action
    cdef int delay

    def __init__(self, num_worlds, delay=8):
        super().__init__(num_worlds, Discrete(2))
        self.sign, self.seen = self.state("sign"), self.state("seen")
        self.action, self.delay = self.actions(), delay
        self.observes("seen")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.seen[i] = self.sign[i] = 2 * self.integer(i, 0, 2) - 1

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.seen[i], self.terminated[i] = 0, self.tick(i) == self.delay
            self.reward[i] = self.terminated[i] and self.action[i] == (self.sign[i] > 0)
