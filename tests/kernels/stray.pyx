# cython: boundscheck=False
"""A kernel whose world goes out of bounds in the place that its parameter `where` names."""

cimport cython

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport sin
from operant.lattice.propagator cimport Propagator, Tick

from gymnasium.spaces import Discrete

PLACES = ["nowhere", "step", "reset", "observe", "derive", "helper", "array", "divisor", "negative", "loop"]
PLACES += ["bound", "unpacked", "return"]


@cython.boundscheck(False)
cdef int look_up(const int[::1] table, int k) noexcept nogil:
    return table[k]  # helper


cdef (int, int) twice(int k) noexcept nogil:
    cdef int[2] sides = [0, 1]
    return sides[k], 0  # unpacked


cdef inline float difference(float a, float b) noexcept nogil:
    return a - b


cdef class Stray(Kernel):
    cdef float[:, ::1] x
    cdef int[::1] where
    cdef const int[::1] table_

    def __init__(self, num_worlds, where=0, first=0):
        super().__init__(num_worlds, Discrete(2), tile_size=4)
        self.x, self.where = self.state("x", shape=2), self.parameter("where", where, "i4")
        self.table_ = self.table("table", [1, 2, 3], "i4")
        look_up(self.table_, first)

    cdef inline int at(self, Py_ssize_t i, int place) noexcept nogil:
        return 9 if self.where[i] == place else 0

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[1, i] = 0
        self.x[self.at(i, 2), i] = self.uniform(i, 0, 1)  # reset

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float[2] pair = [1, 2]
        cdef int[2] ends = [0, 1]
        cdef int k, _
        for i in range(start, stop):
            k = self.at(i, 1)
            with cython.boundscheck(False):
                self.x[k, i] += sin(difference(self.uniform(i, 0, 1), self.normal(i, 0, 1)))  # step
            self.reward[i] = 7 // look_up(self.table_, self.at(i, 5))  # operant: c-arithmetic
            self.reward[i] += pair[min(self.at(i, 6), 20)]  # array
            self.reward[i] += 9 // (0 if self.at(i, 7) else 9)  # divisor
            self.reward[i] += self.x[0, i] * self.table_[-self.at(i, 8)]  # negative
            while look_up(self.table_, self.at(i, 9)) == 0:
                pass
            for _ in range(ends[self.at(i, 10)]):  # bound
                pass
            k, _ = twice(self.at(i, 11))
            for _ in range(ends[self.at(i, 12)], self.at(i, 12)):  # return
                return

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            if self.table_[self.at(i, 3)] == 0:  # observe
                return

    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            if self.table_[self.at(i, 4)] == 0:  # derive
                return


def overrun(int k):
    cdef int[4] cells = [1, 2, 3, 4]
    cdef int* first = cells
    return first[k]  # pointer


cdef class Smear(Propagator):
    def __init__(self):
        super().__init__(writes=["heat"])

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef float[2] levels = [1, 2]
        tick.writes[0][0] = levels[tick.id]  # propagator
