from operant.classic._hill cimport HillCar

from gymnasium.spaces import Discrete

from operant.classic._names import MOUNTAIN_CAR
from operant.vector import register


cdef class MountainCar(HillCar):
    """Rock an underpowered car out of a valley.

    Actions: 0 drives left, 1 coasts and 2 drives right.
    Observations: the car's ``position``, from -1.2 to 0.6, and its ``velocity``, within ±0.07 a step.
    Reward: -1 in every step.
    Start: the car is at rest. Its position is uniform between the reset options ``low`` (-0.6) and ``high`` (-0.4).
    Ending: terminated when the car reaches ``goal_position`` with a velocity of at least ``goal_velocity``, and
    truncated after 200 steps.
    Parameters: ``goal_position`` (0.5) and ``goal_velocity`` (0). ``force`` (0.001) and ``gravity`` (0.0025) are
    changes of velocity in one step. ``min_position``, ``max_position`` and ``max_speed`` set the bounds of the
    observation.
    Source: Moore (1990), with the constants of Gymnasium's MountainCar-v0.
    Versions: v0 follows Gymnasium's v0.
    """

    cdef int[::1] action

    def __init__(self, num_worlds, goal_velocity=0.0, goal_position=0.5, force=0.001, gravity=0.0025,
                 max_speed=0.07, min_position=-1.2, max_position=0.6):
        super().__init__(num_worlds, Discrete(3), 200, force, gravity, goal_position, goal_velocity,
                         max_speed, min_position, max_position)
        self.action = self.actions()
        self.expose(**MOUNTAIN_CAR)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.terminated[i] = self.drive(i, self.parameter_row(i, start), self.action[i] - 1)
            self.reward[i] = -1


register("MountainCar-v0", MountainCar, reward_threshold=-110.0)
