"""Continuous control: Box actions, normal draws, an info value, and a loop that vectorizes.

    operant check examples/quadrotor.pyx
"""

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport clip, cos, exp, fabs, sin, sqrt

from gymnasium.spaces import Box

from operant import Canvas

cdef const float DT = 0.02
cdef const float GRAVITY = 9.81
cdef const float THRUST = 0.25 * 9.81  # of one rotor at half throttle (N)
cdef const float SPIN = 8  # angular acceleration for each newton of imbalance


cdef class Quadrotor(Kernel):
    """Hold a drone at the origin of a vertical plane, against a wind that it cannot sense.

    Actions: the throttle of the left and right rotors, from -1 (off) to 1.
    Observations: position (m), velocity (m/s), tilt (rad) and its rate.
    Reward: exp(-distance) a step. ``info["distance"]`` is in metres.
    Start: at rest, within 1 m along each axis. The wind is drawn for each episode.
    Ending: terminated beyond 3 m or 1.5 rad; truncated after 400 steps.
    Parameters: ``mass`` (kg), ``gustiness`` (the wind's standard deviation, N).
    """

    cdef float[::1] x, y, vx, vy, tilt, spin, wind, distance, mass, gustiness
    cdef float[:, ::1] throttle

    render_fps = 50

    def __init__(self, num_worlds, mass=0.5, gustiness=0.2):
        super().__init__(num_worlds, Box(-1, 1, (2,)), max_episode_steps=400)
        observed = ["x", "y", "vx", "vy", "tilt", "spin"]
        self.x, self.y, self.vx, self.vy, self.tilt, self.spin = map(self.state, observed)
        self.wind = self.state("wind")
        self.mass = self.parameter("mass", mass, positive=True)
        self.gustiness = self.parameter("gustiness", gustiness, low=0)
        self.distance = self.info("distance", at_reset=False)
        self.throttle = self.actions()
        self.observes(*observed)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.x[i], self.y[i] = self.uniform(i, -1, 1), self.uniform(i, -1, 1)
        self.vx[i] = self.vy[i] = self.tilt[i] = self.spin[i] = 0
        self.wind[i] = self.normal(i, 0, self.gustiness[i])

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            left = THRUST + THRUST * clip(self.throttle[0, i], -1, 1)
            right = THRUST + THRUST * clip(self.throttle[1, i], -1, 1)
            self.vx[i] += DT * (self.wind[i] - (left + right) * sin(self.tilt[i])) / self.mass[i]
            self.vy[i] += DT * ((left + right) * cos(self.tilt[i]) / self.mass[i] - GRAVITY)
            self.spin[i] += DT * SPIN * (right - left)
            self.x[i] += DT * self.vx[i]
            self.y[i] += DT * self.vy[i]
            self.tilt[i] += DT * self.spin[i]
            self.distance[i] = sqrt(self.x[i] * self.x[i] + self.y[i] * self.y[i])
            self.reward[i] = exp(-self.distance[i])
            self.terminated[i] = (self.distance[i] > 3) | (fabs(self.tilt[i]) > <float>1.5)

    def render(self, i):
        canvas = Canvas(x=(-3, 3), y=(-3, 3), width=400)
        canvas.disc((0, 0), 0.08, "mediumseagreen")
        canvas.box((self.view("x")[i], self.view("y")[i]), 0.7, 0.1, "darkslategray", self.view("tilt")[i])
        return canvas.frame()
