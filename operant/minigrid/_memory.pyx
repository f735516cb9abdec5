"""Tasks in which the agent has to remember what it has seen."""

from libc.stdlib cimport abs

from operant.minigrid.cells cimport BALL, BLUE, CLOSED_DOOR, EMPTY, GREEN, KEY, OPEN_DOOR, RED, WALL, Cell
from operant.minigrid.kernel cimport EAST, FAILURE, SUCCESS, Ending, MiniGrid

from operant._utils.validation import Boolean
from operant.engine import ConfigError
from operant.engine.arguments import whole_number
from operant.minigrid._arguments import odd_number
from operant.minigrid.kernel import MAX_SIZE


cdef class Memory(MiniGrid):
    """See a key or a ball in a small room, walk down a hallway, and turn towards the same thing at its end.

    Actions: picking up does nothing.
    Start: facing east, anywhere on the middle row of the room or the hallway. The cue is in the room's north-west
    corner, so the agent may have to go back for it. A key and a ball lie left and right of the hallway's far end,
    in either order.
    Ending: a success on the cell next to the thing that matches the cue, and a failure next to the other; truncated
    after 5 × ``size``² steps.
    Parameters: ``size``, odd and from 7; ``random_length``, which draws the hallway's length.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    cdef bint random_length

    missions = ("go to the matching object at the end of the hallway",)
    can_pick_up = False

    def __init__(self, num_worlds, size=7, random_length=False, **options):
        size = odd_number(size, "size", 7, MAX_SIZE)
        random_length = Boolean().check(random_length, "random_length", ConfigError)
        super().__init__(num_worlds, size, size, 5 * size**2, **options)
        self.random_length = random_length

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef int side, size = self.width, middle = size >> 1
        cdef int end = self.integer(i, 4, size - 2) if self.random_length else size - 3
        for side in range(-1, 2, 2):
            self.fill(i, 1, middle + 2 * side, 4, 1, WALL)
            self.fill(i, 4, middle + side, end - 3, 1, WALL)
        self.fill(i, end, 0, 1, size, WALL)
        self.fill(i, end + 2, 0, 1, size, WALL)
        self.put(i, end, middle, EMPTY)
        self.put(i, 1, middle - 1, (KEY if self.integer(i, 0, 2) else BALL) | GREEN)
        side = 2 * self.integer(i, 0, 2) - 1
        self.put(i, end + 1, middle + 2 * side, KEY | GREEN)
        self.put(i, end + 1, middle - 2 * side, BALL | GREEN)
        self.put_agent(i, self.integer(i, 1, end + 1), middle, EAST)

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        cdef int middle = self.height >> 1, side = self.y[i] - middle
        cdef Cell beyond = self.cell(i, self.x[i], middle + 2 * side)
        if (beyond != KEY | GREEN and beyond != BALL | GREEN) or abs(side) != 1:
            return usual
        return SUCCESS if beyond == self.grid[i, 1, middle - 1] else FAILURE


cdef class RedBlueDoors(MiniGrid):
    """Open the red door, and then the blue door in the opposite wall.

    Start: on any cell of a room, with any heading. The red door is in any row of the west wall and the blue one in
    any row of the east wall. The grid is twice as wide as the room.
    Ending: opening the blue door is a success if the red one is open, and otherwise a failure; truncated after
    20 × ``size``² steps.
    Parameters: ``size``, the room's, from 4 to 127.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    missions = ("open the red door then the blue door",)

    def __init__(self, num_worlds, size=8, **options):
        size = whole_number(size, "size", 4, MAX_SIZE // 2, ConfigError)
        super().__init__(num_worlds, 2 * size, size, 20 * size**2, **options)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef int size = self.height, west = size >> 1, east = west + size - 1
        self.fill(i, west, 1, 1, size - 2, WALL)
        self.fill(i, east, 1, 1, size - 2, WALL)
        self.put(i, west, self.integer(i, 1, size - 1), CLOSED_DOOR | RED)
        self.put(i, east, self.integer(i, 1, size - 1), CLOSED_DOOR | BLUE)
        self.place_agent(i, west + 1, 1, size - 2, size - 2)

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        if self.ahead(i) != OPEN_DOOR | BLUE:
            return usual
        for y in range(self.height):
            if self.grid[i, self.height >> 1, y] == OPEN_DOOR | RED:
                return SUCCESS
        return FAILURE
