"""Kernels with one fault each."""

from libc.stdlib cimport abort, rand

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport log

import numpy as np
from gymnasium.spaces import Discrete

cdef extern from *:
    """
    #include <pthread.h>
    static pthread_t first_thread;
    static void note_thread(void) { first_thread = pthread_self(); }
    static int on_another_thread(void) { return !pthread_equal(first_thread, pthread_self()); }
    """
    void note_thread()
    bint on_another_thread() noexcept nogil

note_thread()

cdef int calls = 0


cdef class Sound(Kernel):
    cdef float[::1] x, gain
    cdef int[::1] action, count

    def __init__(self, num_worlds, gain=0.125):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=20)
        self.x, self.count = self.state("x"), self.state("count", np.intc, low=0, high=30)
        self.gain = self.parameter("gain", gain)
        self.action = self.actions()
        self.observes("x", low=-4, high=4)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i], self.count[i] = self.uniform(i, -1, 1), 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] += self.gain[i] * (2 * self.action[i] - 1)
            self.count[i] += 1
            self.extra(i)

    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        pass


cdef class LeavesItsSpace(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.x[i] += 5 * (self.tick(i) == 20)  # only in an episode's last observation


cdef class NotFinite(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[i] = log(self.x[i])


cdef class BreaksItsBounds(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.count[i] += 1


cdef class Forgetful(Sound):
    cdef float[::1] record

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.record = self.state("record")

    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        if self.x[i] > 100:  # play never gets here
            self.record[i] = self.x[i]


cdef class Unseeded(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[i] = rand() % 1000


cdef class Global(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        global calls
        calls += 1
        self.reward[i] = calls % 1009


cdef class Positional(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[i] = i % 3


cdef class Threaded(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[i] = on_another_thread()


cdef class Undeclared(Sound):
    cdef float[::1] total

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.total = np.zeros(num_worlds, np.float32)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        Sound.reset(self, i)
        self.total[i] = 0

    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.total[i] += self.x[i]
        self.reward[i] = self.total[i]


cdef class SharedScratch(Sound):
    cdef float scratch

    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.scratch = self.x[i]


cdef class Neighbourly(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[(i + 1) % self.num_worlds] = 1


cdef class WritesAParameter(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.gain[i] *= 0.5


cdef class NoisyObserver(Sound):
    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.normal(i, 0, 1)


cdef class OutOfBounds(Sound):
    cdef const float[::1] prizes

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.prizes = self.table("prizes", np.ones(20), np.float32)

    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[i] = self.prizes[self.count[i]]  # one too far


cdef class Unassigned(Sound):
    cdef float[::1] nothing

    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.nothing[i] = 1


cdef class NoMoveLeft(Sound):
    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.action_mask()


cdef class Fails(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        if self.count[i] == 7:
            self.fail(i, "seven is too many")


cdef class Crashes(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        abort()


cdef class Hangs(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        while rand() >= 0:
            pass


cdef class BadPicture(Sound):
    def render(self, i):
        return np.zeros((4, 4, 3))


cdef class Inert(Kernel):
    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2))


cdef class WithGil(Kernel):
    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2))

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.reward[i] = 1
            if self.tick(i) < 0:
                with gil:  # rare
                    print(i)


cdef void pay(float* reward) nogil:
    reward[0] = 1


cdef class WithoutNoexcept(Kernel):
    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2))

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            pay(&self.reward[i])  # unmarked
