"""Kernels whose loops do, or do not, vectorize for a known reason."""

from elsewhere cimport Remote
from libc.math cimport sinf

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport fabs

from gymnasium.spaces import Discrete

cdef const float HALF = 0.5
cdef const float TENTH = 0.1


cdef class Base(Kernel):
    cdef float[::1] x

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2))
        self.x = self.state("x")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i] = self.uniform(i, 1, 2)


cdef class Clean(Base):
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):  # clean
            self.x[i] = HALF * fabs(self.x[i]) + TENTH
            self.terminated[i] = self.x[i] < 0


cdef class Double(Base):
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):  # double
            self.reward[i] = self.x[i]
            self.x[i] = 0.3 * self.x[i] + TENTH


cdef inline float wave(float x) noexcept nogil:
    return sinf(x)


cdef class Libm(Base):
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):  # libm
            self.x[i] = wave(self.x[i])


cdef class Exit(Base):
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):  # exit
            self.x[i] *= HALF
            if self.x[i] > 100:
                return


cdef class Virtual(Base):
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):  # virtual
            self.x[i] = self.halved(i)

    cdef float halved(self, Py_ssize_t i) noexcept nogil:
        return HALF * self.x[i]


cdef class Nested(Base):
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):  # nested
            while self.x[i] > TENTH:
                self.x[i] *= HALF


cdef class Overriding(Remote):
    cdef void pay(self, Py_ssize_t i) noexcept nogil:
        with gil:  # overrides
            print(i)

    cdef void log(self, Py_ssize_t i) noexcept nogil:
        with gil:  # nothing calls this
            print(i)
