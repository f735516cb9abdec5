"""MiniGrid's DoorKey-8x8 as a user would port it: plain loops, and one flat vector of bytes with no useful bounds."""

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete

cdef enum:
    SIZE = 8
    VIEW = 7
    LIMIT = 640

cdef enum:
    EMPTY = 1
    WALL = 2
    DOOR = 4
    KEY = 5
    GOAL = 8

cdef enum:
    OPEN, CLOSED, LOCKED

cdef enum:
    LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE

cdef int[4] DX = [1, 0, -1, 0]
cdef int[4] DY = [0, 1, 0, -1]
cdef unsigned char[9] COLOUR = [0, 0, 5, 0, 4, 4, 0, 0, 1]  # by type: grey walls, a yellow door and key, a green goal


cdef class DoorKey(Kernel):
    """Pick up the key, unlock the door and reach the goal.

    Observations: the 7 × 7 × 3 view, and then the heading.
    """

    cdef unsigned char[:, :, ::1] grid  # [world, x, y]
    cdef unsigned char[:, ::1] seen
    cdef int[::1] x, y, heading, has_key, door, action

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(7), max_episode_steps=LIMIT)
        self.grid = self.state("grid", np.uint8, (SIZE, SIZE), low=EMPTY, high=GOAL, world_major=True)
        self.x = self.state("x", np.intc, low=1, high=SIZE - 2)
        self.y = self.state("y", np.intc, low=1, high=SIZE - 2)
        self.heading = self.state("heading", np.intc, low=0, high=3)
        self.has_key = self.state("has_key", bool)
        self.door = self.state("door", np.intc, low=OPEN, high=LOCKED)
        self.seen = self.output("seen", np.uint8, VIEW * VIEW * 3 + 1, world_major=True)
        self.observes("seen", low=0, high=255, dtype=np.uint8)
        self.action = self.actions()

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        cdef int x, y
        cdef bint is_wall
        cdef int split = self.integer(i, 2, SIZE - 2)
        for x in range(SIZE):
            for y in range(SIZE):
                is_wall = x == 0 or y == 0 or x == SIZE - 1 or y == SIZE - 1 or x == split
                self.grid[i, x, y] = WALL if is_wall else EMPTY
        self.grid[i, SIZE - 2, SIZE - 2] = GOAL
        self.grid[i, split, self.integer(i, 1, SIZE - 2)] = DOOR
        self.x[i], self.y[i] = self.integer(i, 1, split), self.integer(i, 1, SIZE - 1)
        self.heading[i], self.has_key[i], self.door[i] = self.integer(i, 0, 4), False, LOCKED
        x, y = self.x[i], self.y[i]
        while x == self.x[i] and y == self.y[i]:
            x, y = self.integer(i, 1, split), self.integer(i, 1, SIZE - 1)
        self.grid[i, x, y] = KEY

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int x, y, ahead, action
        for i in range(start, stop):
            x, y = self.x[i] + DX[self.heading[i]], self.y[i] + DY[self.heading[i]]
            ahead, action = self.grid[i, x, y], self.action[i]
            if action == LEFT:
                self.heading[i] = (self.heading[i] + 3) & 3
            elif action == RIGHT:
                self.heading[i] = (self.heading[i] + 1) & 3
            elif action == FORWARD and (ahead == EMPTY or ahead == GOAL or (ahead == DOOR and self.door[i] == OPEN)):
                self.x[i], self.y[i] = x, y
                if ahead == GOAL:
                    self.reward[i] = 1 - 0.9 * self.tick(i) / LIMIT
                    self.terminated[i] = True
            elif action == PICK_UP and ahead == KEY:
                self.grid[i, x, y], self.has_key[i] = EMPTY, True
            elif action == DROP and ahead == EMPTY and self.has_key[i]:
                self.grid[i, x, y], self.has_key[i] = KEY, False
            elif action == TOGGLE and ahead == DOOR and (self.door[i] != LOCKED or self.has_key[i]):
                self.door[i] = CLOSED if self.door[i] == OPEN else OPEN

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.look(i)

    cdef void look(self, Py_ssize_t i) noexcept nogil:
        cdef unsigned char[VIEW][VIEW] kind, visible  # [left to right][far to near]
        cdef int column, row, x, y, slot, shown
        cdef int dx = DX[self.heading[i]], dy = DY[self.heading[i]]
        for column in range(VIEW):
            for row in range(VIEW):
                x = self.x[i] + dx * (VIEW - 1 - row) - dy * (column - 3)
                y = self.y[i] + dy * (VIEW - 1 - row) + dx * (column - 3)
                kind[column][row] = self.grid[i, x, y] if 0 <= x < SIZE and 0 <= y < SIZE else WALL
                visible[column][row] = False
        kind[3][VIEW - 1], visible[3][VIEW - 1] = KEY if self.has_key[i] else EMPTY, True

        # Sight spreads from each clear cell to its neighbours in the row, and to the three cells beyond.
        for row in range(VIEW - 1, -1, -1):
            for column in range(VIEW - 1):
                if visible[column][row] and self.is_clear(i, kind[column][row]):
                    visible[column + 1][row] = True
                    if row > 0:
                        visible[column][row - 1] = visible[column + 1][row - 1] = True
            for column in range(VIEW - 1, 0, -1):
                if visible[column][row] and self.is_clear(i, kind[column][row]):
                    visible[column - 1][row] = True
                    if row > 0:
                        visible[column][row - 1] = visible[column - 1][row - 1] = True

        for column in range(VIEW):
            for row in range(VIEW):
                slot = 3 * (VIEW * column + row)
                shown = kind[column][row] if visible[column][row] else 0
                self.seen[i, slot] = shown
                self.seen[i, slot + 1] = COLOUR[shown]
                self.seen[i, slot + 2] = self.door[i] if shown == DOOR else 0
        self.seen[i, VIEW * VIEW * 3] = self.heading[i]

    cdef inline bint is_clear(self, Py_ssize_t i, int kind) noexcept nogil:
        return kind != WALL and (kind != DOOR or self.door[i] == OPEN)
