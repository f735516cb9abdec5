"""A chain of rooms."""

from operant.minigrid.cells cimport CLOSED_DOOR, GOAL, WALL
from operant.minigrid.kernel cimport EAST, SOUTH, WEST, MiniGrid, Point

from operant.engine import ConfigError
from operant.engine.arguments import whole_number

cdef enum:
    SIZE = 25
    MAX_ROOMS = 10  # longer chains fit so rarely that a reset would take very long
    TRIES = 8

cdef struct Room:
    int x, y, width, height  # with its walls
    int entrance  # the side that it is entered by
    Point door


cdef inline bint fits(const Room* room) noexcept nogil:
    """The last row is never used."""
    return room.x >= 0 and room.y >= 0 and room.x + room.width <= SIZE and room.y + room.height < SIZE


cdef inline bint crowds(const Room* new, const Room* old) noexcept nogil:
    """Whether they would share a cell if the new room were one cell larger to the east and the south."""
    return (old.x <= new.x + new.width and new.x < old.x + old.width
            and old.y <= new.y + new.height and new.y < old.y + old.height)


cdef class MultiRoom(MiniGrid):
    """Go through a chain of rooms, opening the door of each, to the goal in the last.

    Actions: MiniGrid's seven: turn left, turn right, move forward, pick up, drop, toggle and wait.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: rooms of random sizes are joined at random on a 25×25 grid. Every door is closed, and its colour differs from
    that of the door before it. The agent is anywhere in the first room, and the goal anywhere in the last.
    Ending: reaching the goal is a success, and terminates the episode. It is truncated after 20 × ``num_rooms`` steps.
    Parameters: ``num_rooms`` (6) is from 2 to 10. ``max_room_size`` (10) is the longest side of a room with its walls,
    from 4 to 10.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: the ids follow MiniGrid 3.3, in which ``N4-S5-v0`` has six rooms and ``N4-S5-v1`` has four.
    """

    cdef int num_rooms, max_room_size

    missions = ("traverse the rooms to get to the goal",)
    has_border = False

    def __init__(self, num_worlds, num_rooms=6, max_room_size=10, **options):
        count = whole_number(num_rooms, "num_rooms", 2, MAX_ROOMS, ConfigError)
        largest = whole_number(max_room_size, "max_room_size", 4, 10, ConfigError)
        super().__init__(num_worlds, SIZE, SIZE, 20 * count, **options)
        self.num_rooms, self.max_room_size = count, largest

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef Room rooms[MAX_ROOMS]
        cdef Room room
        cdef int k, colour = self.integer(i, 0, 6)
        while not self.draw_chain(i, rooms):
            pass
        for k in range(self.num_rooms):
            room = rooms[k]
            self.fill(i, room.x, room.y, room.width, 1, WALL)
            self.fill(i, room.x, room.y + room.height - 1, room.width, 1, WALL)
            self.fill(i, room.x, room.y, 1, room.height, WALL)
            self.fill(i, room.x + room.width - 1, room.y, 1, room.height, WALL)
            if k:
                self.put(i, room.door.x, room.door.y, CLOSED_DOOR | colour << 4)
                colour = (colour + self.integer(i, 1, 6)) % 6  # operant: c-arithmetic
        self.place_agent(i, rooms[0].x + 1, rooms[0].y + 1, rooms[0].width - 2, rooms[0].height - 2)
        self.place(i, room.x + 1, room.y + 1, room.width - 2, room.height - 2, GOAL)

    cdef bint draw_chain(self, Py_ssize_t i, Room* rooms) noexcept nogil:
        """Say whether all the rooms found a place."""
        rooms[0].x = self.integer(i, 0, SIZE - 2)
        rooms[0].y = self.integer(i, 0, SIZE - 2)
        rooms[0].entrance = WEST
        self.draw_size(i, rooms)
        if not fits(rooms):
            return False
        for k in range(1, self.num_rooms):
            for _ in range(TRIES):
                if self.draw_next(i, rooms, k):
                    break
            else:
                return False
        return True

    cdef void draw_size(self, Py_ssize_t i, Room* room) noexcept nogil:
        room.width = self.integer(i, 4, self.max_room_size + 1)
        room.height = self.integer(i, 4, self.max_room_size + 1)

    cdef bint draw_next(self, Py_ssize_t i, Room* rooms, int k) noexcept nogil:
        """Try to join room k to the one before it."""
        cdef const Room* last = &rooms[k - 1]
        cdef Room* new = &rooms[k]
        cdef int side = (last.entrance + self.integer(i, 1, 4)) & 3
        new.entrance = (side + 2) & 3
        self.draw_size(i, new)
        if side == EAST or side == WEST:
            new.door.x = last.x + last.width - 1 if side == EAST else last.x
            new.door.y = last.y + self.integer(i, 1, last.height - 1)
            new.x = new.door.x if side == EAST else new.door.x - new.width + 1
            new.y = new.door.y - self.integer(i, 1, new.height - 1)
        else:
            new.door.x = last.x + self.integer(i, 1, last.width - 1)
            new.door.y = last.y + last.height - 1 if side == SOUTH else last.y
            new.x = new.door.x - self.integer(i, 1, new.width - 1)
            new.y = new.door.y if side == SOUTH else new.door.y - new.height + 1
        if not fits(new):
            return False
        for earlier in range(k - 1):
            if crowds(new, &rooms[earlier]):
                return False
        return True
