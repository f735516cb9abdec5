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

    Actions: MiniGrid's seven, of which only turning and moving forward are needed. Picking up does nothing.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the agent faces east, anywhere on the middle row of the room or the hallway. The cue, a key or a ball, is in
    the room's north-west corner, so the agent may have to go back to see it. A key and a ball lie left and right of the
    hallway's far end, in random order.
    Ending: terminated with a success on the cell next to the object that matches the cue, or with a failure next to the
    other. It is truncated after 5 × ``size``² steps.
    Parameters: ``size`` (7) is the side of the grid with its border, an odd number from 7 to 255. With
    ``random_length`` (False), the hallway's length differs in each episode.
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

    Actions: MiniGrid's seven: turn left, turn right, move forward, pick up, drop, toggle and wait.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the agent is on a random cell of a room, with a random heading. The red door is in a random row of the west
    wall, and the blue door in a random row of the east wall. The grid is twice as wide as the room.
    Ending: opening the blue door terminates the episode. That is a success if the red door is open, and otherwise a
    failure. It is truncated after 20 × ``size``² steps.
    Parameters: ``size`` (8) is the side of the room with its walls, from 4 to 127.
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
