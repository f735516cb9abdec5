"""A grid world: a shared map, an image observation, an action mask, and a plain branching loop.

    operant check examples/treasure.pyx
"""

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete

MAP = """
#########
#...#...#
#.#.#.#.#
#.#...#.#
#.###.#.#
#.......#
###.#.#.#
#...#...#
#########
"""

cdef int[4] DOWN = [-1, 0, 1, 0]
cdef int[4] RIGHT = [0, 1, 0, -1]


cdef class Treasure(Kernel):
    """Walk through a maze to the treasure.

    Actions: up, right, down and left. ``info["action_mask"]`` marks those that meet no wall.
    Observations: a uint8 picture with a pixel for each cell: walls red, treasure green, walker blue.
    Reward: -0.01 a step, and 1 for reaching the treasure.
    Start: the walker and the treasure are on two different free cells.
    Ending: terminated at the treasure; truncated after 100 steps.
    Arguments: ``layout``, rows of ``#`` and ``.`` with walls all round.
    """

    cdef int[::1] cell, goal, action
    cdef const unsigned char[::1] wall
    cdef const int[::1] free
    cdef unsigned char[:, :, ::1] picture
    cdef signed char[:, ::1] allowed
    cdef int width

    def __init__(self, num_worlds, layout=MAP):
        super().__init__(num_worlds, Discrete(4), max_episode_steps=100, tile_size=64)
        walls = np.array([[mark == "#" for mark in row] for row in layout.split()])
        if not (walls[[0, -1]].all() and walls[:, [0, -1]].all() and np.count_nonzero(~walls) > 1):
            raise ValueError(f"layout must have walls all round and two free cells, but is {layout!r}")
        self.width = walls.shape[1]
        self.wall = self.table("wall", walls.ravel(), np.uint8)
        self.free = self.table("free", np.flatnonzero(~walls), np.intc)
        # These index the map, so their bounds keep set_field and set_state from making a bad index.
        inside = {"low": self.width, "high": walls.size - self.width - 1}
        self.cell, self.goal = self.state("cell", np.intc, **inside), self.state("goal", np.intc, **inside)
        self.picture = self.output("picture", np.uint8, (walls.size, 3), world_major=True)
        self.allowed = self.action_mask()
        self.action = self.actions()
        self.observes("picture", shape=(*walls.shape, 3), dtype=np.uint8)

    cdef inline int beside(self, int cell, int direction) noexcept nogil:
        return cell + DOWN[direction] * self.width + RIGHT[direction]

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.cell[i] = self.goal[i] = self.free[self.integer(i, 0, self.free.shape[0])]
        while self.goal[i] == self.cell[i]:
            self.goal[i] = self.free[self.integer(i, 0, self.free.shape[0])]

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            target = self.beside(self.cell[i], self.action[i])
            if not self.wall[target]:  # a mask is advice, so a masked action must still be safe
                self.cell[i] = target
            if self.cell[i] == self.goal[i]:
                self.reward[i], self.terminated[i] = 1, True
            else:
                self.reward[i] = -0.01

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            for cell in range(self.wall.shape[0]):
                self.picture[i, cell, 0] = 255 * self.wall[cell]
                self.picture[i, cell, 1] = self.picture[i, cell, 2] = 0
            self.picture[i, self.goal[i], 1] = self.picture[i, self.cell[i], 2] = 255
            for direction in range(4):
                self.allowed[direction, i] = not self.wall[self.beside(self.cell[i], direction)]

    def render(self, i):
        return self.view("picture")[i].reshape(-1, self.width, 3).repeat(32, axis=0).repeat(32, axis=1)
