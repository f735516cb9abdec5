from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport clip, fabs

from gymnasium.spaces import Box

cdef const float DT = 0.05
cdef const float NEAR = 0.02


cdef class Slider(Kernel):
    """Push a mass along a line until it rests at the origin."""

    cdef float[::1] x, v, mass, push

    def __init__(self, num_worlds, mass=1.0):
        super().__init__(num_worlds, Box(-1, 1, (1,)), max_episode_steps=200)
        self.x = self.state("x", low=-5, high=5)
        self.v = self.state("v")
        self.mass = self.parameter("mass", mass, positive=True)
        self.push = self.actions()[0]

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i] = self.uniform(i, -1, 1)
        self.v[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.v[i] += DT * clip(self.push[i], -1, 1) / self.mass[i]
            self.x[i] = clip(self.x[i] + DT * self.v[i], -5, 5)
            self.reward[i] = -fabs(self.x[i])
            self.terminated[i] = (fabs(self.x[i]) < NEAR) & (fabs(self.v[i]) < NEAR)
