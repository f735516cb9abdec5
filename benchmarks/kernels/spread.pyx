"""mpe2's simple_spread as a user would port it: one world at a time, in plain loops, with no global state declared."""

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport exp, fabs, log1p, maximum, minimum, sqrt

from gymnasium.spaces import Discrete

cdef enum:
    N = 3

cdef const float DT = 0.1
cdef const float KEPT = 0.75  # of the velocity, after damping
cdef const float THRUST = 5
cdef const float TOUCH = 0.3  # two radii
cdef const float STIFFNESS = 100
cdef const float MARGIN = 0.001  # over which contact sets in
cdef const float HALF = 0.5


cdef inline float length(float x, float y) noexcept nogil:
    return sqrt(x * x + y * y)


cdef class Spread(Kernel):
    """Three agents cover three landmarks, without running into each other.

    Observations: the agent's velocity and position, the landmarks and the other agents from its place, and four zeros.
    """

    cdef float[:, ::1] x, y, vx, vy, mark_x, mark_y  # [agent or landmark, world]
    cdef float[:, :, ::1] seen  # [agent, value, world]
    cdef int[:, ::1] action

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {f"agent_{a}": Discrete(5) for a in range(N)}, max_episode_steps=25)
        self.x, self.y = self.state("x", shape=N), self.state("y", shape=N)
        self.vx, self.vy = self.state("vx", shape=N), self.state("vy", shape=N)
        self.mark_x, self.mark_y = self.state("mark_x", shape=N), self.state("mark_y", shape=N)
        self.seen = self.output("seen", shape=6 * N, by_agent=True)
        self.observes("seen")
        self.action = self.actions()

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        for a in range(N):
            self.x[a, i], self.y[a, i] = self.uniform(i, -1, 1), self.uniform(i, -1, 1)
            self.mark_x[a, i], self.mark_y[a, i] = self.uniform(i, -1, 1), self.uniform(i, -1, 1)
            self.vx[a, i] = self.vy[a, i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.move(i)
            self.pay(i)

    cdef void move(self, Py_ssize_t i) noexcept nogil:
        cdef float[N] fx, fy
        cdef float dx, dy, distance, overlap, push
        for a in range(N):
            fx[a] = THRUST * ((self.action[a, i] == 2) - (self.action[a, i] == 1))
            fy[a] = THRUST * ((self.action[a, i] == 4) - (self.action[a, i] == 3))
        for a in range(N):
            for b in range(a):
                dx, dy = self.x[a, i] - self.x[b, i], self.y[a, i] - self.y[b, i]
                distance = length(dx, dy)
                overlap = TOUCH - distance
                if distance > 0:
                    push = STIFFNESS * (maximum(overlap, 0) + MARGIN * log1p(exp(-fabs(overlap) / MARGIN))) / distance
                    fx[a] += push * dx
                    fy[a] += push * dy
                    fx[b] -= push * dx
                    fy[b] -= push * dy
        for a in range(N):
            self.x[a, i] += DT * self.vx[a, i]
            self.y[a, i] += DT * self.vy[a, i]
            self.vx[a, i] = KEPT * self.vx[a, i] + DT * fx[a]
            self.vy[a, i] = KEPT * self.vy[a, i] + DT * fy[a]

    cdef void pay(self, Py_ssize_t i) noexcept nogil:
        cdef float nearest, uncovered = 0
        cdef int collisions
        for m in range(N):
            nearest = 1e9
            for a in range(N):
                nearest = minimum(nearest, length(self.x[a, i] - self.mark_x[m, i], self.y[a, i] - self.mark_y[m, i]))
            uncovered += nearest
        for a in range(N):
            collisions = 0
            for b in range(N):
                if b != a and length(self.x[a, i] - self.x[b, i], self.y[a, i] - self.y[b, i]) < TOUCH:
                    collisions += 1
            self.rewards[a, i] = -HALF * (uncovered + collisions)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int slot
        for i in range(start, stop):
            for a in range(N):
                self.seen[a, 0, i], self.seen[a, 1, i] = self.vx[a, i], self.vy[a, i]
                self.seen[a, 2, i], self.seen[a, 3, i] = self.x[a, i], self.y[a, i]
                slot = 4
                for m in range(N):
                    self.seen[a, slot, i] = self.mark_x[m, i] - self.x[a, i]
                    self.seen[a, slot + 1, i] = self.mark_y[m, i] - self.y[a, i]
                    slot += 2
                for b in range(N):
                    if b != a:
                        self.seen[a, slot, i] = self.x[b, i] - self.x[a, i]
                        self.seen[a, slot + 1, i] = self.y[b, i] - self.y[a, i]
                        slot += 2
                for silence in range(slot, 6 * N):
                    self.seen[a, silence, i] = 0
