from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport clip, cos, sin, wrap_angle

from math import pi

import numpy as np
from gymnasium.spaces import Box

from operant.classic._names import PENDULUM
from operant.engine import Canvas, ConfigError
from operant.engine.arguments import real_array
from operant.vector import register

cdef const float SPEED_COST = 0.1
cdef const float TORQUE_COST = 0.001


cdef class Pendulum(Kernel):
    """Swing a rod up with a weak motor, and hold it there.

    Actions: one value, the torque (N m), which is clipped to ±``max_torque``.
    Observations: ``cos_theta``, ``sin_theta`` and the angular velocity ``omega`` (rad/s). The rod is upright when
    ``theta`` is 0.
    Reward: -(theta² + 0.1 omega² + 0.001 torque²), computed from the state before the step.
    Start: ``theta`` is uniform within ±``x_init`` (π), and ``omega`` within ±``y_init`` (1). Both are reset options.
    Ending: truncated after 200 steps, and never terminated.
    Parameters: ``g`` (10 m/s²), ``mass`` (1 kg), ``length`` (1 m), ``dt`` (0.05 s), ``max_speed`` (8 rad/s) and
    ``max_torque`` (2 N m).
    Source: Gymnasium's Pendulum-v1.
    Versions: v1 follows Gymnasium's v1.
    """

    cdef float[::1] theta, omega, cos_theta, sin_theta, x_init, y_init, torque
    cdef float[::1] g, mass, length, dt, max_speed, max_torque, pull, per_inertia

    def __init__(self, num_worlds, g=10.0, mass=1.0, length=1.0, dt=0.05, max_speed=8.0, max_torque=2.0):
        strongest = np.abs(np.nan_to_num(real_array(max_torque, "max_torque", ConfigError))).max(initial=0)
        super().__init__(num_worlds, Box(-float(strongest), float(strongest), (1,)), max_episode_steps=200,
                         step_reads_outputs=False)
        self.theta, self.omega = self.state("theta"), self.state("omega")
        self.cos_theta, self.sin_theta = self.output("cos_theta"), self.output("sin_theta")
        self.g = self.parameter("g", g)
        self.mass = self.parameter("mass", mass, positive=True)
        self.length = self.parameter("length", length, positive=True)
        self.dt = self.parameter("dt", dt, positive=True)
        self.pull, self.per_inertia = self.derived("pull"), self.derived("per_inertia")
        self.x_init, self.y_init = self.option("x_init", pi, low=0), self.option("y_init", 1.0, low=0)
        self.torque = self.actions()[0]
        self.max_speed = self.parameter("max_speed", max_speed, positive=True, finite=False, formerly=8)
        self.max_torque = self.parameter("max_torque", max_torque, low=0, formerly=2)
        fastest = np.max(self.max_speed)
        self.observes("cos_theta", "sin_theta", "omega", low=[-1, -1, -fastest], high=[1, 1, fastest])
        self.expose(**PENDULUM)

    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.pull[i] = 1.5 * self.g[i] / self.length[i]
            self.per_inertia[i] = 3.0 / self.mass[i] / self.length[i] / self.length[i]

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.theta[i] = self.uniform(i, -self.x_init[i], self.x_init[i])
        self.omega[i] = self.uniform(i, -self.y_init[i], self.y_init[i])

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float omega
        for i in range(start, stop):  # on its own, since one long chain of operations would stall the CPU
            self.theta[i] = wrap_angle(self.theta[i])
        for i in range(start, stop):
            p = self.parameter_row(i, start)
            theta, omega, dt = self.theta[i], self.omega[i], self.dt[p]
            u = clip(self.torque[i], -self.max_torque[p], self.max_torque[p])
            self.reward[i] = -(theta * theta + SPEED_COST * omega * omega + TORQUE_COST * u * u)
            omega += dt * (self.pull[p] * sin(theta) + self.per_inertia[p] * u)
            self.omega[i] = clip(omega, -self.max_speed[p], self.max_speed[p])
            # From the wrapped angle, so that float32 stays accurate however long the rod spins.
            self.theta[i] = theta + dt * self.omega[i]

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.cos_theta[i], self.sin_theta[i] = cos(self.theta[i]), sin(self.theta[i])

    def render(self, i):
        theta, length = self.view("theta")[i], self.view("length")[i]
        canvas = Canvas(x=(-1.5, 1.5), y=(-1.5, 1.5), width=500)
        canvas.line([(0, 0), (-length * sin(theta), length * cos(theta))], 0.16, "darkorange")
        canvas.disc((0, 0), 0.05, "darkslategray")
        return canvas.frame()


register("Pendulum-v1", Pendulum)
