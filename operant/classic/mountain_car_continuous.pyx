from operant.classic._hill cimport HillCar
from operant.engine.maths32 cimport clip

from gymnasium.spaces import Box

from operant.classic._names import MOUNTAIN_CAR_CONTINUOUS
from operant.vector import register

cdef const float FUEL_COST = 0.1


cdef class MountainCarContinuous(HillCar):
    """Rock an underpowered car out of a valley, on as little fuel as possible.

    Actions: one value, the throttle, which is clipped to ±1.
    Observations: the car's ``position``, from -1.2 to 0.6, and its ``velocity``, within ±0.07 a step.
    Reward: -0.1 × the square of the throttle before clipping, and 100 more on reaching the goal.
    Start: the car is at rest. Its position is uniform between the reset options ``low`` (-0.6) and ``high`` (-0.4).
    Ending: terminated when the car reaches ``goal_position`` with a velocity of at least ``goal_velocity``, and
    truncated after 999 steps.
    Parameters: ``goal_position`` (0.45) and ``goal_velocity`` (0). ``force`` (0.0015) and ``gravity`` (0.0025) are
    changes of velocity in one step. ``min_position``, ``max_position`` and ``max_speed`` set the bounds of the
    observation.
    Source: Moore (1990), with the constants of Gymnasium's MountainCarContinuous-v0.
    Versions: v0 follows Gymnasium's v0.
    """

    cdef float[::1] throttle

    def __init__(self, num_worlds, goal_velocity=0.0, goal_position=0.45, force=0.0015, gravity=0.0025,
                 max_speed=0.07, min_position=-1.2, max_position=0.6):
        super().__init__(num_worlds, Box(-1, 1, (1,)), 999, force, gravity, goal_position, goal_velocity,
                         max_speed, min_position, max_position)
        self.throttle = self.actions()[0]
        self.expose(**MOUNTAIN_CAR_CONTINUOUS)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            throttle = self.throttle[i]
            self.terminated[i] = self.drive(i, self.parameter_row(i, start), clip(throttle, -1, 1))
            self.reward[i] = <float>(100 * self.terminated[i]) - FUEL_COST * throttle * throttle


register("MountainCarContinuous-v0", MountainCarContinuous, reward_threshold=90.0)
