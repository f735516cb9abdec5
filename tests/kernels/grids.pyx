"""MiniGrid tasks whose layouts are mistaken, or nearly so."""

from operant.minigrid.cells cimport BALL, BLUE, EMPTY, GOAL, GREEN, RED, WALL
from operant.minigrid.kernel cimport EAST, GOES_ON, Ending, MiniGrid


cdef class Mistaken(MiniGrid):
    cdef int mistake

    def __init__(self, num_worlds, mistake):
        super().__init__(num_worlds, 5, 4, 10)
        self.mistake = mistake

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        if self.mistake != 0:
            self.put_agent(i, 1, 1, 4 if self.mistake == 1 else EAST)
        if self.mistake == 2:
            self.put(i, 5, 0, GOAL)
        elif self.mistake == 3:
            self.fill(i, 1, 1, 2, 2147483647, WALL)
        elif self.mistake == 4:
            self.place(i, 1, 1, 1, 1, GOAL)
        elif self.mistake == 5:
            self.place_agent(i, -1, 1, 3, 1)
        elif self.mistake == 6:
            self.put(i, 2, 2, GOAL | BLUE)
        elif self.mistake == 7:
            self.mission[i] = 1
        elif self.mistake == 8:
            self.fill(i, 1, 1, 1, 2, WALL)

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        self.put_agent(i, self.x[i] + 5, 1, EAST)
        return usual


cdef class Crowded(MiniGrid):
    """Random tries seldom find the three free cells. The goal ends nothing."""

    def __init__(self, num_worlds):
        super().__init__(num_worlds, 40, 40, 10)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        self.fill(i, 0, 0, 40, 40, WALL)
        self.fill(i, 20, 9, 1, 4, EMPTY)
        self.put(i, 21, 9, GOAL | GREEN)
        self.put_agent(i, 20, 9, EAST)
        self.place(i, 0, 0, 40, 40, BALL | RED)

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        return GOES_ON
