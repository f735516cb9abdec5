"""Tasks with a locked door."""

from libc.stdlib cimport abs

from operant.engine.draws cimport shuffle
from operant.minigrid.cells cimport (
    BALL,
    BOX,
    CLOSED_DOOR,
    EMPTY,
    GOAL,
    KEY,
    LOCKED_DOOR,
    OPEN_DOOR,
    WALL,
    YELLOW,
    Cell,
    colour_number,
    kind_of,
)
from operant.minigrid.kernel cimport SUCCESS, Ending, MiniGrid

from operant.engine import ConfigError
from operant.engine.arguments import whole_number
from operant.minigrid.cells import COLOURS
from operant.minigrid.kernel import MAX_SIZE

cdef enum:
    MAX_ROWS = 16  # of rooms, beside a corridor
    CORRIDOR = 1  # its column of rooms

# Between the room in this column and row and the next one, which is east or else south of it.
cdef struct Partition:
    int column, row
    bint east


cdef void place_agent_facing_nothing(MiniGrid task, Py_ssize_t i, int x, int y, int width, int height) noexcept nogil:
    task.place_agent(i, x, y, width, height)
    while task.ahead(i) != EMPTY and task.ahead(i) != WALL:
        task.place_agent(i, x, y, width, height)


cdef class DoorKey(MiniGrid):
    """Pick up a key, unlock the door in a wall, and reach the goal behind it.

    Actions: MiniGrid's seven: turn left, turn right, move forward, pick up, drop, toggle and wait.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the goal is in the south-east corner. A wall fills a random column that leaves room on both sides, and has a
    locked yellow door in any row but the last. The agent and the key are on random cells west of the wall, and the
    agent's heading is random.
    Ending: reaching the goal is a success, and terminates the episode. It is truncated after 10 × ``size``² steps.
    Parameters: ``size`` (8) is the side of the grid with its border, from 5 to 255.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    missions = ("use the key to open the door and then get to the goal",)

    def __init__(self, num_worlds, size=8, **options):
        size = whole_number(size, "size", 5, MAX_SIZE, ConfigError)
        super().__init__(num_worlds, size, size, 10 * size**2, **options)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef int wall = self.integer(i, 2, self.width - 2)
        self.put(i, self.width - 2, self.height - 2, GOAL)
        self.fill(i, wall, 1, 1, self.height - 2, WALL)
        self.put(i, wall, self.integer(i, 1, self.height - 2), LOCKED_DOOR | YELLOW)
        self.place_agent(i, 1, 1, wall - 1, self.height - 2)
        self.place(i, 1, 1, wall - 1, self.height - 2, KEY | YELLOW)


cdef class Unlock(MiniGrid):
    """Pick up a key and open the locked door.

    Actions: MiniGrid's seven: turn left, turn right, move forward, pick up, drop, toggle and wait.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: a wall splits the 11×6 grid into two rooms, and has a locked door of a random colour in a random row. Its key
    and the agent are in the west room, and the agent faces neither the key nor the door.
    Ending: opening the door is a success, and terminates the episode. It is truncated after 288 steps.
    Parameters: only those that every MiniGrid task takes.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    missions = ("open the door",)

    def __init__(self, num_worlds, **options):
        super().__init__(num_worlds, 11, 6, 288, **options)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef Cell colour = self.any_colour(i)
        self.fill(i, 5, 1, 1, 4, WALL)
        self.put(i, 5, self.integer(i, 1, 5), LOCKED_DOOR | colour)
        self.place(i, 1, 1, 4, 4, KEY | colour)
        place_agent_facing_nothing(self, i, 1, 1, 4, 4)

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        return SUCCESS if kind_of(self.ahead(i)) == OPEN_DOOR else usual


cdef class UnlockPickup(Unlock):
    """Unlock the door, and pick up the box in the next room.

    Actions: MiniGrid's seven: turn left, turn right, move forward, pick up, drop, toggle and wait.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the layout is that of Unlock, with a box of a random colour in the east room. The box is never on (8, 3) or
    its four neighbours. The mission names its colour.
    Ending: picking up the box is a success, and terminates the episode. It is truncated after 288 steps. Toggling the
    box destroys it, and the episode goes on.
    Parameters: only those that every MiniGrid task takes.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    missions = tuple([f"pick up the {colour} box" for colour in COLOURS])

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef Cell colour = self.any_colour(i)
        cdef int x = 8, y = 3
        Unlock.lay_out(self, i)
        while abs(x - 8) + abs(y - 3) < 2:
            x = self.integer(i, 6, 10)
            y = self.integer(i, 1, 5)
        self.put(i, x, y, BOX | colour)
        self.mission[i] = colour_number(colour)

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        return SUCCESS if kind_of(self.carrying[i]) == BOX else usual


cdef class KeyCorridor(MiniGrid):
    """Search the rooms off a corridor for a key, and fetch the ball from the locked room.

    Actions: MiniGrid's seven: turn left, turn right, move forward, pick up, drop, toggle and wait.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: there are ``num_rows`` rooms on each side of the corridor. One in the east is locked and holds a ball, whose
    colour the mission names. One in the west holds the key. Closed doors of random colours are added between
    neighbouring rooms until all are connected. The agent is in the middle of the corridor, and does not face the locked
    door.
    Ending: picking up the ball is a success, and terminates the episode. It is truncated after 30 × ``room_size``²
    steps.
    Parameters: ``room_size`` (6) is the side of a room with its walls, from 3 to 16. ``num_rows`` (3) is from 1 to 16.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    cdef int pitch, num_rows  # a room's size less the wall that it shares

    missions = tuple([f"pick up the {colour} ball" for colour in COLOURS])

    def __init__(self, num_worlds, room_size=6, num_rows=3, **options):
        size = whole_number(room_size, "room_size", 3, 16, ConfigError)
        rows = whole_number(num_rows, "num_rows", 1, MAX_ROWS, ConfigError)
        super().__init__(num_worlds, 3 * size - 2, rows * (size - 1) + 1, 30 * size**2, **options)
        self.pitch, self.num_rows = size - 1, rows

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef int row, pitch = self.pitch, inner = pitch - 1, locked = self.integer(i, 0, self.num_rows)
        cdef Cell lock = self.any_colour(i)
        cdef Cell ball = self.any_colour(i)
        self.fill(i, pitch, 1, 1, self.height - 2, WALL)
        self.fill(i, 2 * pitch, 1, 1, self.height - 2, WALL)
        for row in range(1, self.num_rows):
            self.fill(i, 1, row * pitch, inner, 1, WALL)
            self.fill(i, 2 * pitch + 1, row * pitch, inner, 1, WALL)
        self.add_door(i, Partition(CORRIDOR, locked, True), LOCKED_DOOR | lock)
        self.place(i, 2 * pitch + 1, locked * pitch + 1, inner, inner, BALL | ball)
        self.place(i, 1, self.integer(i, 0, self.num_rows) * pitch + 1, inner, inner, KEY | lock)
        place_agent_facing_nothing(self, i, pitch + 1, (self.num_rows >> 1) * pitch, inner, pitch + 1)
        self.connect_rooms(i, locked)
        self.mission[i] = colour_number(ball)

    cdef void add_door(self, Py_ssize_t i, Partition wall, Cell door) noexcept nogil:
        cdef int x = wall.column * self.pitch, y = wall.row * self.pitch, along = self.integer(i, 1, self.pitch)
        if wall.east:
            self.put(i, x + self.pitch, y + along, door)
        else:
            self.put(i, x + along, y + self.pitch, door)

    cdef void connect_rooms(self, Py_ssize_t i, int locked) noexcept nogil:
        cdef Partition walls[4 * MAX_ROWS]
        cdef Partition wall
        cdef int groups[3 * MAX_ROWS]  # [3 * row + column]: rooms that are connected have the same number
        cdef int row, room, here, there, count = 0, num_rooms = 3 * self.num_rows, apart = 2 * self.num_rows - 1
        for row in range(self.num_rows):
            groups[3 * row], groups[3 * row + 1] = 3 * row, CORRIDOR
            groups[3 * row + 2] = CORRIDOR if row == locked else 3 * row + 2
            walls[count], count = Partition(0, row, True), count + 1
            if row != locked:
                walls[count], count = Partition(CORRIDOR, row, True), count + 1
            if row + 1 < self.num_rows:
                walls[count], count = Partition(0, row, False), count + 1
                if locked != row and locked != row + 1:
                    walls[count], count = Partition(2, row, False), count + 1
        shuffle(self.stream(i), &walls[0], count)
        while apart:
            count -= 1
            wall = walls[count]
            self.add_door(i, wall, CLOSED_DOOR | self.any_colour(i))
            room = 3 * wall.row + wall.column
            here, there = groups[room], groups[room + (1 if wall.east else 3)]
            apart -= here != there
            for room in range(num_rooms):
                if groups[room] == there:
                    groups[room] = here

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        return SUCCESS if kind_of(self.carrying[i]) == BALL else usual
