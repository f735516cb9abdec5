"""Tasks in which the agent only has to walk to the goal."""

from operant.minigrid.cells cimport BALL, BLUE, EMPTY, GOAL, LAVA, WALL, Cell
from operant.minigrid.kernel cimport EAST, FORWARD, MiniGrid, Point

import numpy as np

from operant.engine import ConfigError
from operant.engine.arguments import is_integer, whole_number
from operant.minigrid._arguments import odd_number
from operant.minigrid.kernel import MAX_SIZE

cdef enum:
    MAX_LINES = 128  # each way, in a crossing

cdef int[8] NEIGHBOUR_X = [-1, -1, -1, 0, 0, 1, 1, 1]
cdef int[8] NEIGHBOUR_Y = [-1, 0, 1, -1, 1, -1, 0, 1]


cdef class Empty(MiniGrid):
    """Walk to the goal in the far corner of an empty room.

    Actions: MiniGrid's seven, of which only turning and moving forward are needed.
    Observations: the agent's view of the cells ahead, its heading and the mission. Walls do not block the view.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the agent is in the north-west corner, facing east. In the ``Random`` ids, its cell and heading are random.
    Ending: reaching the goal is a success, and terminates the episode. It is truncated after 4 × ``size``² steps.
    Parameters: ``size`` (8) is the side of the grid with its border, from 4 to 255. ``agent_start_pos`` is (x, y), by
    default (1, 1), or ``None`` for a random start. ``agent_start_dir`` (0) is the heading at a fixed start.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    cdef bint random_start
    cdef int start_x, start_y, start_direction

    see_through_walls = True

    def __init__(self, num_worlds, size=8, agent_start_pos=(1, 1), agent_start_dir=0, **options):
        size = whole_number(size, "size", 4, MAX_SIZE, ConfigError)
        direction = whole_number(agent_start_dir, "agent_start_dir", 0, 3, ConfigError)
        start = _checked_start(agent_start_pos, size)
        if start is None and direction:
            raise ConfigError(f"agent_start_dir is {direction}, but a random start also has a random heading")
        super().__init__(num_worlds, size, size, 4 * size**2, **options)
        self.random_start, self.start_direction = start is None, direction
        self.start_x, self.start_y = start or (1, 1)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        self.put(i, self.width - 2, self.height - 2, GOAL)
        if self.random_start:
            self.place_agent(i, 1, 1, self.width - 2, self.height - 2)
        else:
            self.put_agent(i, self.start_x, self.start_y, self.start_direction)


def _checked_start(position, size):
    if position is None:
        return None
    is_pair = isinstance(position, (tuple, list, np.ndarray)) and np.shape(np.array(position, object)) == (2,)
    if not is_pair or not all([is_integer(value) and 1 <= value <= size - 2 for value in position]):
        raise ConfigError(f"agent_start_pos must be None or (x, y), each from 1 to {size - 2}, but is {position!r:.80}")
    if min(position) == size - 2:
        raise ConfigError(f"agent_start_pos must be a free cell, but {tuple(position)} is the goal")
    return tuple(position)


cdef class DynamicObstacles(Empty):
    """Cross a room to the goal without walking into a wall or one of the wandering balls.

    Actions: 0 turns left, 1 turns right and 2 moves forward. Before each action the balls move in turn, each to a
    random free cell among its eight neighbours.
    Observations: the agent's view of the cells ahead, its heading and the mission. Walls do not block the view.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit. Moving forward costs 1 if a wall or a ball
    was ahead before the balls moved.
    Start: the layout is that of Empty, with blue balls on random free cells.
    Ending: terminated by such a collision, or with a success on the goal. It is truncated after 4 × ``size``² steps.
    Parameters: ``size`` (8) is the side of the grid with its border, from 5 to 255. ``n_obstacles`` is the number of
    balls, from 1 to ``size // 2 + 1`` and by default ``size // 2``. ``agent_start_pos`` and ``agent_start_dir`` are as
    in Empty.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3, except that a ball that can move always does, and actions above 2 are refused.
    """

    cdef int[:, :, ::1] balls  # [world, ball, x or y]

    num_actions = 3

    def __init__(self, num_worlds, size=8, n_obstacles=None, **options):
        size = whole_number(size, "size", 5, MAX_SIZE, ConfigError)
        count = size // 2 if n_obstacles is None else n_obstacles
        count = whole_number(count, "n_obstacles", 1, size // 2 + 1, ConfigError)
        super().__init__(num_worlds, size, **options)
        self.balls = self.state("balls", np.intc, (count, 2), low=1, high=size - 2, world_major=True)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef Point ball
        Empty.lay_out(self, i)
        for k in range(self.balls.shape[1]):
            ball = self.place(i, 1, 1, self.width - 2, self.height - 2, BALL | BLUE)
            self.balls[i, k, 0], self.balls[i, k, 1] = ball.x, ball.y

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cell ahead
        for i in range(start, stop):
            ahead = self.ahead(i)
            self.terminated[i] = (self.action[i] == FORWARD) & (ahead != EMPTY) & (ahead != GOAL)
            self.reward[i] = -self.terminated[i]
        for k in range(self.balls.shape[1]):  # the worlds are innermost, so that the processor can overlap them
            for i in range(start, stop):
                self.move_ball(i, &self.balls[i, k, 0])
        MiniGrid.step(self, start, stop)

    cdef inline void move_ball(self, Py_ssize_t i, int* ball) noexcept nogil:
        cdef int free[9]
        cdef int k, x = ball[0], y = ball[1], count = 0
        cdef Cell under_agent = self.grid[i, self.x[i], self.y[i]]
        self.grid[i, self.x[i], self.y[i]] = WALL  # so that no ball moves there
        for k in range(8):
            free[count] = k
            count += self.grid[i, x + NEIGHBOUR_X[k], y + NEIGHBOUR_Y[k]] == EMPTY
        self.grid[i, self.x[i], self.y[i]] = under_agent
        if count == 0:
            return
        k = free[self.integer(i, 0, count)]
        x, y = x + NEIGHBOUR_X[k], y + NEIGHBOUR_Y[k]
        if 0 < x < self.width - 1 and 0 < y < self.height - 1:  # false only if the border has been removed
            self.grid[i, ball[0], ball[1]], self.grid[i, x, y] = EMPTY, BALL | BLUE
            ball[0], ball[1] = x, y


cdef class FourRooms(MiniGrid):
    """Find the goal in four rooms that are joined by gaps in their walls.

    Actions: MiniGrid's seven, of which only turning and moving forward are needed.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the grid is 19×19, and each of the four inner walls has a gap at a random place. The agent and the goal are
    on random free cells, and the agent's heading is random.
    Ending: reaching the goal is a success, and terminates the episode. It is truncated after 100 steps.
    Parameters: only those that every MiniGrid task takes.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    missions = ("reach the goal",)

    def __init__(self, num_worlds, **options):
        super().__init__(num_worlds, 19, 19, 100, **options)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef int first
        self.fill(i, 9, 1, 1, 17, WALL)
        self.fill(i, 1, 9, 17, 1, WALL)
        for first in range(1, 11, 9):
            self.put(i, 9, self.integer(i, first, first + 8), EMPTY)
            self.put(i, self.integer(i, first, first + 8), 9, EMPTY)
        self.place_agent(i, 1, 1, 17, 17)
        self.place(i, 1, 1, 17, 17, GOAL)


cdef class LavaGap(MiniGrid):
    """Reach the goal through the one gap in a column of lava.

    Actions: MiniGrid's seven, of which only turning and moving forward are needed.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the agent is in the north-west corner, facing east, and the goal is in the opposite corner. The lava fills a
    random column between them, and has its gap in a random row.
    Ending: terminated with a success on the goal, or with a failure in lava. It is truncated after 4 × ``size``² steps.
    Parameters: ``size`` (7) is the side of the grid with its border, from 5 to 255.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    missions = ("avoid the lava and get to the green goal square",)

    def __init__(self, num_worlds, size=7, **options):
        size = whole_number(size, "size", 5, MAX_SIZE, ConfigError)
        super().__init__(num_worlds, size, size, 4 * size**2, **options)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef int column = self.integer(i, 2, self.width - 2)
        self.fill(i, column, 1, 1, self.height - 2, LAVA)
        self.put(i, column, self.integer(i, 1, self.height - 1), EMPTY)
        self.put(i, self.width - 2, self.height - 2, GOAL)
        self.put_agent(i, 1, 1, EAST)


cdef class LavaCrossing(MiniGrid):
    """Reach the goal across rivers of lava, each of which has one safe crossing.

    Actions: MiniGrid's seven, of which only turning and moving forward are needed.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the agent is in the north-west corner, facing east, and the goal is in the opposite corner. Rivers fill
    ``num_crossings`` of the even rows and columns, chosen at random. Their gaps lie on a route that goes only east and
    south.
    Ending: terminated with a success on the goal, or with a failure in lava. It is truncated after 4 × ``size``² steps.
    Parameters: ``size`` (9) is the side of the grid with its border, an odd number from 5 to 255. ``num_crossings`` (1)
    is from 1 to ``size - 3``.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    cdef int num_crossings
    cdef Cell barrier

    missions = ("avoid the lava and get to the green goal square",)

    def __init__(self, num_worlds, size=9, num_crossings=1, **options):
        size = odd_number(size, "size", 5, MAX_SIZE)
        count = whole_number(num_crossings, "num_crossings", 1, size - 3, ConfigError)
        super().__init__(num_worlds, size, size, 4 * size**2, **options)
        self.num_crossings, self.barrier = count, LAVA

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        cdef int lines[2][MAX_LINES]  # the columns and the rows that bound the compartments, in order
        cdef int[2] count = [0, 0]
        cdef int axis, line, size = self.width, wanted = self.num_crossings, candidates = size - 3
        for axis in range(2):
            for line in range(2, size - 2, 2):
                if self.integer(i, 0, candidates) < wanted:
                    count[axis] += 1
                    lines[axis][count[axis]], wanted = line, wanted - 1
                candidates -= 1
            lines[axis][0], lines[axis][count[axis] + 1] = 0, size - 1
        for line in range(count[0]):
            self.fill(i, lines[0][line + 1], 1, 1, size - 2, self.barrier)
        for line in range(count[1]):
            self.fill(i, 1, lines[1][line + 1], size - 2, 1, self.barrier)

        cdef int east = 0, south = 0  # the lines that the route has crossed
        while east + south < self.num_crossings:
            if self.integer(i, 0, self.num_crossings - east - south) < count[0] - east:
                east += 1
                self.put(i, lines[0][east], self.integer(i, lines[1][south] + 1, lines[1][south + 1]), EMPTY)
            else:
                south += 1
                self.put(i, self.integer(i, lines[0][east] + 1, lines[0][east + 1]), lines[1][south], EMPTY)
        self.put(i, size - 2, size - 2, GOAL)
        self.put_agent(i, 1, 1, EAST)


cdef class SimpleCrossing(LavaCrossing):
    """Reach the goal through walls, each of which has one opening.

    Actions: MiniGrid's seven, of which only turning and moving forward are needed.
    Observations: the agent's view of the cells ahead, its heading and the mission.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the agent is in the north-west corner, facing east, and the goal is in the opposite corner. Walls fill
    ``num_crossings`` of the even rows and columns, chosen at random. Their gaps lie on a route that goes only east and
    south.
    Ending: reaching the goal is a success, and terminates the episode. It is truncated after 4 × ``size``² steps.
    Parameters: ``size`` (9) is the side of the grid with its border, an odd number from 5 to 255. ``num_crossings`` (1)
    is from 1 to ``size - 3``.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    missions = ("find the opening and get to the green goal square",)

    def __init__(self, num_worlds, size=9, num_crossings=1, **options):
        super().__init__(num_worlds, size, num_crossings, **options)
        self.barrier = WALL


cdef class DistShift(MiniGrid):
    """Walk round two strips of lava. Train on one id and test on the other, whose second strip lies elsewhere.

    Actions: MiniGrid's seven, of which only turning and moving forward are needed.
    Observations: the agent's view of the cells ahead, its heading and the mission. Walls do not block the view.
    Reward: 1 − 0.9 t/T for a success in step t, where T is the time limit, and otherwise 0.
    Start: the grid is 9×7, with the agent at (1, 1), facing east, and the goal at (7, 1). Lava fills the cells from x =
    3 to 5 in row 1 and in the row ``strip2_row``.
    Ending: terminated with a success on the goal, or with a failure in lava. It is truncated after 252 steps.
    Parameters: ``strip2_row`` (2) is from 1 to 5.
    Source: the rules of the Farama Foundation's MiniGrid.
    Versions: v0 follows MiniGrid 3.3.
    """

    cdef int strip2_row

    see_through_walls = True

    def __init__(self, num_worlds, strip2_row=2, **options):
        row = whole_number(strip2_row, "strip2_row", 1, 5, ConfigError)
        super().__init__(num_worlds, 9, 7, 252, **options)
        self.strip2_row = row

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        self.fill(i, 3, 1, 3, 1, LAVA)
        self.fill(i, 3, self.strip2_row, 3, 1, LAVA)
        self.put(i, 7, 1, GOAL)
        self.put_agent(i, 1, 1, EAST)
