"""Kernels with nested observations, and kernels whose agents take turns."""

from libc.stdint cimport int8_t, uint8_t

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Box, Discrete

from operant.engine import ObsLeaf

FORMS = {
    "dict": {"image": "image", "side": "side", "clock": "clock"},
    "tuple": ("cell", "side", "moved"),
    "nested": {"view": ("image", {"side": "side"}), "numbers": ObsLeaf("cell", "clock")},
    "discrete": ObsLeaf("cell"),
}


cdef class Corridor(Kernel):
    """From the middle of 7 cells, walk to the end that ``side`` names: -1 or 1. Either end terminates."""

    cdef int[::1] cell, moved, action
    cdef int8_t[::1] side
    cdef float[::1] clock
    cdef uint8_t[:, :, ::1] image

    def __init__(self, num_worlds, form="dict"):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=9, tile_size=48)
        self.cell = self.state("cell", np.intc, low=0, high=6)
        self.side = self.state("side", np.int8, low=-1, high=1)
        self.moved = self.state("moved", bool)
        self.clock = self.state("clock", low=0)
        self.image = self.output("image", np.uint8, (7, 3))
        self.action = self.actions()
        self.observes(FORMS[form])

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.cell[i], self.moved[i], self.clock[i] = 3, False, 0
        self.side[i] = 2 * self.integer(i, 0, 2) - 1

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.cell[i] = min(max(self.cell[i] + 2 * self.action[i] - 1, 0), 6)
            self.moved[i], self.clock[i] = 7, self.clock[i] + 0.25  # any value but zero is true
            self.terminated[i] = self.cell[i] == 0 or self.cell[i] == 6
            self.reward[i] = self.cell[i] == 3 + 3 * self.side[i]

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for x in range(7):
            for channel in range(3):
                for i in range(start, stop):
                    self.image[x, channel, i] = (self.cell[i] == x) * (100 + 50 * channel)

    def render(self, i):
        return self.view("image")[i][None].repeat(4, axis=0)


cdef class TicTacToe(Kernel):
    """PettingZoo's game, except that an illegal move only terminates."""

    cdef int8_t[:, ::1] board  # 0, or the owner's number plus 1
    cdef int8_t[:, :, :, :, ::1] planes
    cdef int8_t[:, :, ::1] mask
    cdef int[::1] to_play
    cdef int[:, ::1] action
    cdef const int[:, ::1] lines

    def __init__(self, num_worlds, mask_in_observation=True):
        super().__init__(num_worlds, {"player_1": Discrete(9), "player_2": Discrete(9)}, tile_size=48)
        cells = np.arange(9).reshape(3, 3)
        self.lines = self.table("lines", [*cells, *cells.T, [0, 4, 8], [2, 4, 6]], np.intc)
        self.board = self.state("board", np.int8, 9, low=0, high=2)
        self.planes = self.output("planes", np.int8, (3, 3, 2), low=0, high=1, by_agent=True)
        self.to_play, self.action, self.mask = self.turns(), self.actions(), self.action_mask()
        if mask_in_observation:
            self.observes({"observation": "planes", "action_mask": "action_mask"})
        else:
            self.observes("planes")
        self.global_state("board", "to_play")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.board[:, i] = 0
        self.to_play[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int mover, cell, filled
        cdef bint won
        for i in range(start, stop):
            mover = self.to_play[i]
            cell = self.action[mover, i]
            if self.board[cell, i]:
                self.rewards[mover, i], self.terminated[i] = -1, True
                continue
            self.board[cell, i], self.to_play[i], won, filled = mover + 1, 1 - mover, False, 0
            for line in range(8):
                won |= (self.board[self.lines[line, 0], i] == self.board[self.lines[line, 1], i]
                        == self.board[self.lines[line, 2], i] == mover + 1)
            for cell in range(9):
                filled += self.board[cell, i] != 0
            self.rewards[mover, i], self.rewards[1 - mover, i] = won, -won
            self.terminated[i] = won or filled == 9

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for agent in range(2):
            for cell in range(9):
                for i in range(start, stop):
                    self.planes[agent, cell // 3, cell % 3, 0, i] = self.board[cell, i] == 1 + agent
                    self.planes[agent, cell // 3, cell % 3, 1, i] = self.board[cell, i] == 2 - agent
                    self.mask[agent, cell, i] = self.board[cell, i] == 0 and self.to_play[i] == agent

    def render(self, i):
        return (100 * self.view("board")[i].astype(np.uint8)).reshape(3, 3, 1).repeat(3, axis=2)


cdef class Relay(Kernel):
    """Three agents move in a random order, and ``total`` adds up what all their actions read as.

    Every step pays agent k ``(k + 1) * tick``. The second agent leaves in step 4, whoever moves.
    """

    cdef float[::1] total
    cdef int[::1] to_play, steps
    cdef float[:, :, ::1] action
    cdef short[:, ::1] leaves

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {agent: Box(1, 2, (2,)) for agent in "abc"}, max_episode_steps=7, tile_size=48)
        self.total, self.steps = self.state("total"), self.state("steps", np.intc)
        self.to_play, self.action, self.leaves = self.turns(), self.actions(), self.departures()

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.total[i], self.steps[i], self.to_play[i] = 0, 0, self.integer(i, 0, 3)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.steps[i] += 1
            for agent in range(3):
                self.total[i] += self.action[agent, 0, i] + self.action[agent, 1, i]
                self.rewards[agent, i] = (agent + 1) * self.steps[i]
            self.leaves[1, i] = self.steps[i] == 4
            self.to_play[i] = self.integer(i, 0, 3) if self.steps[i] < 4 else 2 * self.integer(i, 0, 2)


cdef class Fuse(Kernel):
    """Action 1 truncates, and action 2 fails after it has tried to."""

    cdef int[::1] count, truncated, action
    cdef readonly str label

    def __init__(self, num_worlds, exposed=("label",), metadata=None, text=None):
        super().__init__(num_worlds, Discrete(3), max_episode_steps=50, metadata=metadata)
        self.count = self.state("count", np.intc, low=0, high=1000)
        self.truncated, self.action, self.label = self.truncations(), self.actions(), "short"
        self.observes(ObsLeaf("count", text=text))
        self.expose(*exposed)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.count[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.truncated[i] = 5 * self.action[i]  # any value but zero is true
            if self.action[i] == 2:
                self.fail(i, "burnt out")
            else:
                self.count[i] += 1
                self.reward[i] = 1
