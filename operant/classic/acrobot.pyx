from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport clip, cos, sin, wrap_angle

import numpy as np
from gymnasium.spaces import Discrete

from operant.classic._names import ACROBOT
from operant.engine import Canvas
from operant.vector import register

MAX_SPEED1, MAX_SPEED2 = 12.5663706, 28.2743339  # 4 pi and 9 pi

cdef const float HALF = 0.5
cdef const float SIXTH = 0.166666667

cdef struct Motion:  # a state, or its rate of change
    float theta1, theta2, omega1, omega2


cdef inline Motion moved(Motion y, Motion rate, float h) noexcept nogil:
    return Motion(y.theta1 + h * rate.theta1, y.theta2 + h * rate.theta2,
                  y.omega1 + h * rate.omega1, y.omega2 + h * rate.omega2)


cdef class Acrobot(Kernel):
    """Swing the tip of a two-link chain above a line, with a motor at the middle joint only.

    Actions: 0 applies -``torque`` to the middle joint, 1 applies nothing, and 2 applies +``torque``.
    Observations: the cosine and sine of ``theta1``, the cosine and sine of ``theta2``, and the angular velocities
    ``omega1`` and ``omega2`` (rad/s). ``theta1`` is 0 when the first link hangs down, and ``theta2`` is relative to
    that link.
    Reward: -1 in every step, except 0 in the step that reaches the line.
    Start: each angle and angular velocity is uniform between the reset options ``low`` (-0.1) and ``high`` (0.1).
    Ending: terminated when -cos(theta1) - cos(theta1 + theta2) > 1, and truncated after 500 steps.
    Parameters: ``gravity`` (9.8 m/s²), ``mass1`` and ``mass2`` (1 kg), ``length1`` (1 m), the distances ``centre1`` and
    ``centre2`` to the links' centres of mass (0.5 m), each link's ``inertia`` (1 kg m²), ``torque`` (1 N m), ``dt``
    (0.2 s), and the joints' ``max_speed1`` (4π rad/s) and ``max_speed2`` (9π rad/s).
    Source: Sutton and Barto's book (1998), with the constants of Gymnasium's Acrobot-v1.
    Versions: v1 follows Gymnasium's v1.
    """

    cdef float[::1] theta1, theta2, omega1, omega2, cos1, sin1, cos2, sin2, low, high
    cdef float[::1] gravity, mass1, mass2, length1, centre1, centre2, inertia, torque, dt, max_speed1, max_speed2
    cdef int[::1] action

    render_fps = 15

    def __init__(self, num_worlds, gravity=9.8, mass1=1.0, mass2=1.0, length1=1.0, centre1=0.5, centre2=0.5,
                 inertia=1.0, torque=1.0, dt=0.2, max_speed1=MAX_SPEED1, max_speed2=MAX_SPEED2):
        super().__init__(num_worlds, Discrete(3), max_episode_steps=500, step_reads_outputs=False)
        self.theta1, self.theta2 = self.state("theta1"), self.state("theta2")
        self.omega1, self.omega2 = self.state("omega1"), self.state("omega2")
        trigonometry = ["cos_theta1", "sin_theta1", "cos_theta2", "sin_theta2"]
        self.cos1, self.sin1, self.cos2, self.sin2 = map(self.output, trigonometry)
        self.gravity = self.parameter("gravity", gravity)
        self.mass1 = self.parameter("mass1", mass1, positive=True)
        self.mass2 = self.parameter("mass2", mass2, positive=True)
        self.length1 = self.parameter("length1", length1, positive=True)
        self.centre1 = self.parameter("centre1", centre1, low=0)
        self.centre2 = self.parameter("centre2", centre2, low=0)
        self.inertia = self.parameter("inertia", inertia, positive=True)
        self.torque = self.parameter("torque", torque)
        self.dt = self.parameter("dt", dt, positive=True)
        self.low, self.high = self.option("low", -0.1), self.option("high", 0.1, not_below="low")
        self.action = self.actions()
        self.max_speed1 = self.parameter("max_speed1", max_speed1, positive=True, finite=False, formerly=MAX_SPEED1)
        self.max_speed2 = self.parameter("max_speed2", max_speed2, positive=True, finite=False, formerly=MAX_SPEED2)
        high = [1, 1, 1, 1, np.max(self.max_speed1), np.max(self.max_speed2)]
        self.observes(*trigonometry, "omega1", "omega2", low=[-bound for bound in high], high=high)
        self.expose(**ACROBOT)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        low, high = self.low[i], self.high[i]
        self.theta1[i], self.theta2[i] = self.uniform(i, low, high), self.uniform(i, low, high)
        self.omega1[i], self.omega2[i] = self.uniform(i, low, high), self.uniform(i, low, high)

    cdef inline Motion rate(self, Py_ssize_t p, Motion y, float torque) noexcept nogil:
        m1, m2, l1, r1, r2 = self.mass1[p], self.mass2[p], self.length1[p], self.centre1[p], self.centre2[p]
        s1, c1, s2, c2 = sin(y.theta1), cos(y.theta1), sin(y.theta2), cos(y.theta2)
        cdef float coupling = m2 * l1 * r2, outer = m2 * r2 * r2 + self.inertia[p]
        cdef float d2 = outer + coupling * c2
        cdef float d1 = m1 * r1 * r1 + m2 * l1 * l1 + self.inertia[p] + d2 + coupling * c2
        cdef float phi2 = m2 * r2 * self.gravity[p] * (s1 * c2 + c1 * s2)
        cdef float phi1 = ((m1 * r1 + m2 * l1) * self.gravity[p] * s1 + phi2
                           - coupling * s2 * y.omega2 * (y.omega2 + y.omega1 + y.omega1))
        cdef float drive = torque - coupling * s2 * y.omega1 * y.omega1 - phi2
        cdef float per_determinant = <float>1 / (d1 * outer - d2 * d2)
        return Motion(y.omega1, y.omega2, -(outer * phi1 + d2 * drive) * per_determinant,
                      (d1 * drive + d2 * phi1) * per_determinant)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Motion y, k1, k2, k3, k4
        cdef float torque
        for i in range(start, stop):
            p = self.parameter_row(i, start)
            torque, dt = <float>(self.action[i] - 1) * self.torque[p], self.dt[p]
            y = Motion(wrap_angle(self.theta1[i]), wrap_angle(self.theta2[i]), self.omega1[i], self.omega2[i])
            k1 = self.rate(p, y, torque)  # one classical Runge-Kutta step
            k2 = self.rate(p, moved(y, k1, HALF * dt), torque)
            k3 = self.rate(p, moved(y, k2, HALF * dt), torque)
            k4 = self.rate(p, moved(y, k3, dt), torque)
            y = moved(y, moved(moved(k1, k4, 1), moved(k2, k3, 1), 2), SIXTH * dt)
            self.theta1[i], self.theta2[i] = wrap_angle(y.theta1), wrap_angle(y.theta2)
            self.omega1[i] = clip(y.omega1, -self.max_speed1[p], self.max_speed1[p])
            self.omega2[i] = clip(y.omega2, -self.max_speed2[p], self.max_speed2[p])
            self.terminated[i] = -cos(self.theta1[i]) - cos(self.theta1[i] + self.theta2[i]) > 1
            self.reward[i] = self.terminated[i] - 1

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.cos1[i], self.sin1[i] = cos(self.theta1[i]), sin(self.theta1[i])
            self.cos2[i], self.sin2[i] = cos(self.theta2[i]), sin(self.theta2[i])

    def render(self, i):
        theta1, theta2, length = self.view("theta1")[i], self.view("theta2")[i], self.view("length1")[i]
        elbow = length * sin(theta1), -length * cos(theta1)
        canvas = Canvas(x=(-2.2, 2.2), y=(-2.2, 2.2), width=500)
        canvas.line([(-2.2, 1), (2.2, 1)], 0.015, "gray")
        tip = elbow[0] + sin(theta1 + theta2), elbow[1] - cos(theta1 + theta2)
        canvas.line([(0, 0), elbow, tip], 0.16, "darkorange")
        for joint in (0, 0), elbow:
            canvas.disc(joint, 0.06, "darkslategray")
        return canvas.frame()


register("Acrobot-v1", Acrobot, reward_threshold=-100.0)
