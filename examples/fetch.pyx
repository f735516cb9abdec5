"""A MiniGrid task of your own: a layout and an ending, on the rules and the view that are built in.

    operant check examples/fetch.pyx
    operant train examples/fetch.pyx
"""

from operant.minigrid.cells cimport BALL, BLUE, EMPTY, RED
from operant.minigrid.kernel cimport FAILURE, SUCCESS, Ending, MiniGrid


cdef class Fetch(MiniGrid):
    """Pick up the ball that the mission names. Picking up the other one ends the episode with nothing."""

    missions = ("fetch the red ball", "fetch the blue ball")

    def __init__(self, num_worlds, size=6, **options):
        super().__init__(num_worlds, size, size, 5 * size**2, **options)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef int inner = self.width - 2
        self.place(i, 1, 1, inner, inner, BALL | RED)
        self.place(i, 1, 1, inner, inner, BALL | BLUE)
        self.place_agent(i, 1, 1, inner, inner)
        self.mission[i] = self.integer(i, 0, 2)

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        if self.carrying[i] == EMPTY:
            return usual
        return SUCCESS if self.carrying[i] == BALL | (BLUE if self.mission[i] else RED) else FAILURE
