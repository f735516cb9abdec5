from operant.engine.maths32 cimport atan2, sin

import numpy as np

from operant.engine import Canvas, ConfigError


cdef class HillCar(Kernel):
    """The valley that both mountain cars drive in."""

    def __init__(self, num_worlds, action_space, max_episode_steps, force, gravity, goal_position,
                 goal_velocity, max_speed, min_position, max_position):
        super().__init__(num_worlds, action_space, max_episode_steps=max_episode_steps)
        self.position, self.velocity = self.state("position"), self.state("velocity")
        self.force = self.parameter("force", force)
        self.gravity = self.parameter("gravity", gravity)
        self.goal_position = self.parameter("goal_position", goal_position)
        self.goal_velocity = self.parameter("goal_velocity", goal_velocity)
        self.low, self.high = self.option("low", -0.6), self.option("high", -0.4, not_below="low")
        self.max_speed = self.parameter("max_speed", max_speed, positive=True, formerly=0.07)
        self.min_position = self.parameter("min_position", min_position, formerly=-1.2)
        self.max_position = self.parameter("max_position", max_position, formerly=0.6)
        fastest = np.max(self.max_speed)
        self.observes("position", "velocity", low=[np.min(self.min_position), -fastest],
                      high=[np.max(self.max_position), fastest])

    def check_params(self, min_position, max_position, **others):
        if (min_position >= max_position).any():
            world = np.argmax(min_position >= max_position)
            raise ConfigError(f"min_position must be below max_position, but they are {min_position[world]!s} and "
                              f"{max_position[world]!s} for world {world}")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.position[i], self.velocity[i] = self.uniform(i, self.low[i], self.high[i]), 0

    def render(self, i):
        x, goal = self.view("position")[i], self.view("goal_position")[i]
        canvas = Canvas(x=(-1.275, 0.675), y=(0, 1.3))
        canvas.line([on_hill(0.02 * k - 1.2, 0) for k in range(91)], 0.008, "gray")
        foot = on_hill(goal, 0)[1]
        canvas.line([(goal, foot), (goal, foot + 0.16)], 0.006, "gray")
        canvas.polygon([(goal, foot + 0.16), (goal + 0.08, foot + 0.135), (goal, foot + 0.11)], "seagreen")
        canvas.box(on_hill(x, 0.055), 0.13, 0.05, "darkorange", slope(x))
        for wheel in (-0.04, 0.04):
            canvas.disc(on_hill(x + wheel * cos(slope(x)), 0.023), 0.02, "darkslategray")
        return canvas.frame()


cdef slope(float x):
    return atan2(1.35 * cos(3 * x), 1)


cdef on_hill(float x, float lift):
    return x - lift * sin(slope(x)), 0.55 + 0.45 * sin(3 * x) + lift * cos(slope(x))
