from operant.engine.angles cimport sincos_each32
from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport cos, fabs, sin

import numpy as np
from gymnasium.spaces import Discrete

from operant.classic._names import CARTPOLE
from operant.engine import Canvas
from operant.vector import register


cdef class CartPole(Kernel):
    """Balance a pole on a cart by pushing the cart left or right.

    Actions: 0 pushes left, and 1 pushes right.
    Observations: position ``x`` (m), velocity ``v`` (m/s), tilt ``theta`` (rad) and its rate ``omega`` (rad/s).
    Reward: 1 in every step, including the last. With ``sutton_barto_reward``, it is -1 for falling and otherwise 0.
    Start: each of the four values is uniform between the reset options ``low`` (-0.05) and ``high`` (0.05).
    Ending: terminated when the cart is beyond ±``x_threshold`` (2.4 m) or the tilt is beyond
    ±``theta_threshold_radians`` (12 degrees), and truncated after 500 steps.
    Parameters: ``gravity`` (9.8 m/s²), ``cart_mass`` (1 kg), ``pole_mass`` (0.1 kg), the pole's ``half_length`` (0.5
    m), ``force`` (10 N), ``dt`` (0.02 s), ``sutton_barto_reward`` (False) and the two thresholds.
    Source: Barto, Sutton and Anderson (1983), with the constants of Gymnasium's CartPole-v1.
    Versions: v1 follows Gymnasium's v1.
    """

    cdef float[::1] x, v, theta, omega, low, high
    cdef float[::1] gravity, cart_mass, pole_mass, half_length, force, dt, thrust, lever, reach, x_limit, theta_limit
    cdef int[::1] action, sutton_barto

    render_fps = 50

    def __init__(self, num_worlds, gravity=9.8, cart_mass=1.0, pole_mass=0.1, half_length=0.5, force=10.0,
                 dt=0.02, sutton_barto_reward=False, x_threshold=2.4, theta_threshold_radians=0.20943951):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=500)
        self.x, self.v, self.theta, self.omega = map(self.state, ["x", "v", "theta", "omega"])
        self.gravity = self.parameter("gravity", gravity)
        self.cart_mass = self.parameter("cart_mass", cart_mass, positive=True)
        self.pole_mass = self.parameter("pole_mass", pole_mass, positive=True)
        self.half_length = self.parameter("half_length", half_length, positive=True)
        self.force, self.dt = self.parameter("force", force), self.parameter("dt", dt, positive=True)
        self.sutton_barto = self.parameter("sutton_barto_reward", sutton_barto_reward, bool)
        self.thrust, self.lever, self.reach = map(self.derived, ["thrust", "lever", "reach"])
        self.low, self.high = self.option("low", -0.05), self.option("high", 0.05, not_below="low")
        self.action = self.actions()
        self.x_limit = self.parameter("x_threshold", x_threshold, positive=True, finite=False, formerly=2.4)
        self.theta_limit = self.parameter("theta_threshold_radians", theta_threshold_radians, positive=True,
                                          finite=False, formerly=0.20943951)
        high = [2 * np.max(self.x_limit), np.inf, 2 * np.max(self.theta_limit), np.inf]
        self.observes("x", "v", "theta", "omega", low=[-bound for bound in high], high=high)
        self.expose(**CARTPOLE)

    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            mass = self.cart_mass[i] + self.pole_mass[i]
            self.thrust[i] = self.force[i] / mass
            self.lever[i] = self.pole_mass[i] * self.half_length[i] / mass
            self.reach[i] = self.half_length[i] * 4 / 3

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        low, high = self.low[self.parameter_row(i, i)], self.high[self.parameter_row(i, i)]
        self.x[i], self.v[i] = self.uniform(i, low, high), self.uniform(i, low, high)
        self.theta[i], self.omega[i] = self.uniform(i, low, high), self.uniform(i, low, high)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float[512] sines, cosines  # of a tile
        sincos_each32(&self.theta[start], stop - start, sines, cosines)
        if self.parameter_row(stop, stop) == 0:  # all worlds share their parameters, which then stay in registers
            self.move(start, stop, sines, cosines, True)
        else:
            self.move(start, stop, sines, cosines, False)

    cdef inline void move(self, Py_ssize_t start, Py_ssize_t stop, float* sins, float* coss, bint same) noexcept nogil:
        for i in range(start, stop):
            p = 0 if same else i
            s, c, omega = sins[i - start], coss[i - start], self.omega[i]
            thrust, lever, dt = self.thrust[p], self.lever[p], self.dt[p]
            push = (thrust if self.action[i] else -thrust) + lever * omega * omega * s
            alpha = (self.gravity[p] * s - push * c) / (self.reach[p] - lever * c * c)
            x, theta = self.x[i] + dt * self.v[i], self.theta[i] + dt * omega
            self.x[i], self.theta[i] = x, theta
            self.v[i] += dt * (push - lever * c * alpha)
            self.omega[i] += dt * alpha
            self.terminated[i] = (fabs(x) > self.x_limit[p]) | (fabs(theta) > self.theta_limit[p])
            self.reward[i] = -self.terminated[i] if self.sutton_barto[p] else 1

    def render(self, i):
        x, theta, length = self.view("x")[i], self.view("theta")[i], 2 * self.view("half_length")[i]
        canvas, track = Canvas(x=(-2.7, 2.7), y=(-1.2, 2.4)), min(self.x_limit[i], 2.7)
        canvas.line([(-track, -0.14), (track, -0.14)], 0.02, "gray")
        canvas.box((x, 0), 0.45, 0.26, "darkslategray")
        canvas.line([(x, 0), (x + length * sin(theta), length * cos(theta))], 0.08, "darkorange")
        return canvas.frame()


register("CartPole-v1", CartPole, reward_threshold=475.0)
