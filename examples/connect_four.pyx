"""A game of turns, with a Dict observation, an action mask and a global state.

    operant train examples/connect_four.pyx
    env = operant.aec_env(operant.load("examples/connect_four.pyx").ConnectFour)
"""

from libc.stdint cimport int8_t

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete

from operant import Canvas

cdef enum:
    ROWS = 6
    COLUMNS = 7


cdef class ConnectFour(Kernel):
    """Two players drop pieces into a grid in turn, and four in a line wins.

    Actions: the column.
    Observations: ``observation`` marks one's own pieces in plane 0 and the other's in plane 1, with row 0 on top.
    ``action_mask`` marks the columns that have room, for the player whose move it is.
    Reward: 1 for the winner and -1 for the loser; -1 for choosing a full column.
    Start: an empty grid, with ``player_0`` to move.
    Ending: terminated by a line, a full grid or the choice of a full column.
    """

    cdef int8_t[:, :, ::1] board  # [row, column, world]: 0, or the owner's number plus 1
    cdef int8_t[:, :, :, :, ::1] planes  # [agent, row, column, plane, world]
    cdef int8_t[:, :, ::1] legal  # [agent, column, world]
    cdef int[::1] to_play
    cdef int[:, ::1] action  # [agent, world]

    render_fps = 4

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {"player_0": Discrete(COLUMNS), "player_1": Discrete(COLUMNS)})
        self.board = self.state("board", np.int8, (ROWS, COLUMNS), low=0, high=2)
        self.planes = self.output("planes", np.int8, (ROWS, COLUMNS, 2), low=0, high=1, by_agent=True)
        self.to_play, self.action, self.legal = self.turns(), self.actions(), self.action_mask()
        self.observes({"observation": "planes", "action_mask": "action_mask"})
        self.global_state("board", "to_play")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.board[:, :, i] = 0
        self.to_play[i] = 0

    cdef inline int run(self, Py_ssize_t i, int row, int column, int down, int right) noexcept nogil:
        """How many like pieces follow this one in a direction."""
        cdef int count = 0, r = row + down, c = column + right
        while 0 <= r < ROWS and 0 <= c < COLUMNS and self.board[r, c, i] == self.board[row, column, i]:
            count, r, c = count + 1, r + down, c + right
        return count

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int mover, row, column, down
        cdef bint won, full
        for i in range(start, stop):
            mover = self.to_play[i]
            row, column = ROWS - 1, self.action[mover, i]
            while row >= 0 and self.board[row, column, i]:
                row -= 1
            if row < 0:
                self.rewards[mover, i], self.terminated[i] = -1, True
                continue
            self.board[row, column, i], self.to_play[i] = mover + 1, 1 - mover
            won, full = self.run(i, row, column, 1, 0) >= 3, True
            for down in range(-1, 2):
                won |= self.run(i, row, column, down, 1) + self.run(i, row, column, -down, -1) >= 3
            for column in range(COLUMNS):
                full &= self.board[0, column, i] != 0
            self.rewards[mover, i], self.rewards[1 - mover, i] = won, -won
            self.terminated[i] = won or full

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int agent
        for agent in range(2):
            for column in range(COLUMNS):
                for i in range(start, stop):
                    self.legal[agent, column, i] = (self.board[0, column, i] == 0) & (self.to_play[i] == agent)
                for row in range(ROWS):
                    for i in range(start, stop):
                        self.planes[agent, row, column, 0, i] = self.board[row, column, i] == 1 + agent
                        self.planes[agent, row, column, 1, i] = self.board[row, column, i] == 2 - agent

    def render(self, i):
        canvas = Canvas(x=(-0.5, COLUMNS - 0.5), y=(-0.5, ROWS - 0.5), width=280)
        for (row, column), owner in np.ndenumerate(self.view("board")[i]):
            canvas.disc((column, ROWS - 1 - row), 0.42, ("lightgray", "crimson", "gold")[owner])
        return canvas.frame()
