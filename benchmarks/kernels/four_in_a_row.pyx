"""A board game as one would first write it: byte planes, and plain nested loops. Do not tune it."""

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete

cdef enum:
    ROWS = 6
    COLUMNS = 7

cdef int[4] DOWN = [0, 1, 1, 1]
cdef int[4] RIGHT = [1, 0, 1, -1]


cdef class FourInARow(Kernel):
    """One agent plays both sides, and sees the mover's pieces in one plane and the other side's in another."""

    cdef unsigned char[:, :, ::1] board
    cdef unsigned char[:, :, :, ::1] planes
    cdef signed char[:, ::1] allowed
    cdef int[::1] player, moves, action

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(COLUMNS))
        self.board = self.state("board", np.uint8, (ROWS, COLUMNS), low=0, high=2, world_major=True)
        self.player = self.state("player", np.intc, low=1, high=2)
        self.moves = self.state("moves", np.intc)
        self.planes = self.output("planes", np.uint8, (ROWS, COLUMNS, 2), low=0, high=1, world_major=True)
        self.allowed = self.action_mask()
        self.action = self.actions()
        self.observes("planes", shape=(ROWS, COLUMNS, 2), dtype=np.uint8)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        for row in range(ROWS):
            for column in range(COLUMNS):
                self.board[i, row, column] = 0
        self.player[i] = 1
        self.moves[i] = 0

    cdef int run_length(self, Py_ssize_t i, int row, int column, int down, int right) noexcept nogil:
        cdef int length = 0
        row, column = row + down, column + right
        while 0 <= row < ROWS and 0 <= column < COLUMNS and self.board[i, row, column] == self.player[i]:
            length += 1
            row, column = row + down, column + right
        return length

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int row, column, length
        for i in range(start, stop):
            column = self.action[i]
            if self.board[i, 0, column] != 0:
                self.reward[i], self.terminated[i] = -1, True
                continue
            row = ROWS - 1
            while self.board[i, row, column] != 0:
                row -= 1
            self.board[i, row, column] = self.player[i]
            self.moves[i] += 1
            for line in range(4):
                length = self.run_length(i, row, column, DOWN[line], RIGHT[line])
                length += self.run_length(i, row, column, -DOWN[line], -RIGHT[line])
                if length >= 3:
                    self.reward[i], self.terminated[i] = 1, True
            if self.moves[i] == ROWS * COLUMNS:
                self.terminated[i] = True
            self.player[i] = 3 - self.player[i]

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            for row in range(ROWS):
                for column in range(COLUMNS):
                    self.planes[i, row, column, 0] = self.board[i, row, column] == self.player[i]
                    self.planes[i, row, column, 1] = self.board[i, row, column] == 3 - self.player[i]
            for column in range(COLUMNS):
                self.allowed[column, i] = self.board[i, 0, column] == 0
