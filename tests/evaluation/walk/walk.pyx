from operant.engine.kernel cimport Kernel

from shared.turnstile cimport pass_turnstile

from gymnasium.spaces import Discrete

include "constants.pxi"


cdef class Walk(Kernel):
    """A noisy walk that should stay near 0. Its source is in five files, and a test can hold it in mid-step."""

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2))
        self.position = self.state("position")
        self.action = self.actions()
        self.observes("position")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.position[i] = self.uniform(i, -1, 1)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass_turnstile()
        for i in range(start, stop):
            self.position[i] = DECAY * self.position[i] + (self.action[i] - 0.5) * self.uniform(i, 0, 1)
            self.reward[i] = 1 - self.position[i] * self.position[i]
            self.terminated[i] = self.tick(i) == LENGTH
