"""Kernels with one fault each."""

from libc.stdlib cimport abort, exit, rand

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport log

import numpy as np
from gymnasium.spaces import Discrete

from operant.engine import ObsLeaf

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
        self.reward[i] = rand() % 1000  # operant: c-arithmetic


cdef class Global(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        global calls
        calls += 1
        self.reward[i] = calls % 1009  # operant: c-arithmetic


cdef class Positional(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[i] = i % 3  # operant: c-arithmetic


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


cdef class ReadsAnOutput(Kernel):
    cdef float[::1] x, twice

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=20, step_reads_outputs=False)
        self.x, self.twice = self.state("x"), self.output("twice")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i] = 1

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] = self.twice[i]

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.twice[i] = 2 * self.x[i]


cdef class SharedScratch(Sound):
    cdef float scratch

    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.scratch = self.x[i]


cdef class Neighbourly(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[(i + 1) % self.num_worlds] = 1  # operant: c-arithmetic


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


cdef class PastALocalArray(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        cdef float[2] fees = [0.5, 1.5]
        self.reward[i] = fees[self.action[i] + 1]  # no third fee


cdef float total_of(const float* items, int count) noexcept nogil:
    cdef float total = 0
    for k in range(count):
        total += items[k]  # through a pointer
    return total


cdef class StrayPointer(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        cdef float[2] fees = [0.5, 1.5]
        self.reward[i] = total_of(fees, 2 + self.action[i])


cdef class DrawsPastTheEnd(OutOfBounds):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        pass

    def render(self, i):
        return np.full((4, 4, 3), self.prizes[20], np.uint8)  # in the picture


cdef class Unmakeable(Sound):
    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.observes("x", dtype=np.uint8)


cdef class LeavesANestedSpace(Sound):
    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.observes({"where": "x", "clock": (ObsLeaf("count", low=0, high=9),)})


cdef class LeavesItsStateSpace(Sound):
    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.global_state({"clock": ObsLeaf("count", low=0, high=9)})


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


cdef class DividesByZero(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        self.reward[i] = self.count[i] // self.action[i]  # by the action


cdef class Exits(Sound):
    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        exit(0)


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


cdef class Idle(Sound):
    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i], self.count[i] = 0, 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass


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


cdef class OnePurse(Kernel):
    """Means to pay whoever chose 1."""

    cdef int[::1] rounds
    cdef int[:, ::1] action

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {"first": Discrete(2), "second": Discrete(2)}, max_episode_steps=3)
        self.rounds, self.action = self.state("rounds", np.intc), self.actions()

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.rounds[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.rounds[i] += 1
            for agent in range(2):
                self.reward[i] += self.action[agent, i]


cdef class Nim(Kernel):
    """A sound game of turns, unless it is given a flaw. Only the mover has a mask."""

    cdef int[::1] heap, to_play
    cdef int[:, ::1] action
    cdef short[:, ::1] leaving
    cdef signed char[:, :, ::1] allowed
    cdef bint first_always_moves, turn_overflows, first_leaves

    def __init__(self, num_worlds, flaw=None):
        super().__init__(num_worlds, {"first": Discrete(3), "second": Discrete(3)})
        self.heap, self.to_play = self.state("heap", np.intc, low=0, high=12), self.turns()
        self.action, self.leaving, self.allowed = self.actions(), self.departures(), self.action_mask()
        self.first_always_moves, self.turn_overflows = flaw == "mover", flaw == "range"
        self.first_leaves = flaw == "left"

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.heap[i], self.to_play[i] = 12, 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            mover = self.to_play[i] & 1
            self.heap[i] = max(0, self.heap[i] - 1 - self.action[0 if self.first_always_moves else mover, i])
            self.rewards[mover, i] = self.terminated[i] = self.heap[i] == 0
            self.leaving[0, i] = self.first_leaves
            self.to_play[i] = mover + 1 if self.turn_overflows else 1 - mover

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            for agent in range(2):
                for taken in range(3):
                    self.allowed[agent, taken, i] = agent == self.to_play[i] and taken < self.heap[i]


cdef class Clockwork(Kernel):
    """It is sound, but has no actions."""

    cdef int[::1] hour

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.hour = self.state("hour", np.intc)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.hour[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.hour[i] += 1


cdef class SlowObserver(Sound):
    """It is sound, and observes at hundreds of times the cost of its step."""

    cdef float[::1] blurred

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        self.blurred = self.output("blurred")

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float value
        for i in range(start, stop):
            value = self.x[i]
            for _ in range(100):
                value = log(2 + value * value)
            self.blurred[i] = value


ctypedef float (*Curve)(float) noexcept nogil


cdef float rise(Curve curve, float x) noexcept nogil:
    return curve(x + 1) - curve(x)


cdef class PointsToMaths(Sound):
    """It is sound."""

    cdef void extra(self, Py_ssize_t i) noexcept nogil:
        cdef Curve curve = log
        self.reward[i] = curve(1 + self.count[i]) + rise(log, 1 + self.count[i])
