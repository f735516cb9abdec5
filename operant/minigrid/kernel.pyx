"""The rules and the view that all MiniGrid tasks share."""

from libc.string cimport memcpy

from operant.minigrid._view cimport MAX_VIEW, Scenes, write_views
from operant.minigrid.cells cimport (
    AGENT,
    BALL,
    BOX,
    CLOSED_DOOR,
    EMPTY,
    GOAL,
    GREEN,
    GREY,
    KEY,
    LAVA,
    LOCKED_DOOR,
    NUMBER_BITS,
    OPEN_DOOR,
    UNSEEN,
    colour_of,
    kind_of,
    write_codes,
)

import numpy as np
from gymnasium.spaces import Discrete

from operant._utils.validation import Boolean
from operant.engine import ConfigError, ObsLeaf
from operant.engine.arguments import whole_number
from operant.minigrid._arguments import odd_number
from operant.minigrid._drawing import draw
from operant.minigrid._names import attributes
from operant.minigrid.cells import CARRIED_CELLS, GRID_CELLS, check_cells, encode

MAX_SIZE = 255

# Sets of kinds, with a bit for each one's number.
cdef enum:
    WALKABLE = 1 << EMPTY | 1 << OPEN_DOOR | 1 << GOAL | 1 << LAVA
    FINAL = 1 << GOAL | 1 << LAVA
    PORTABLE = 1 << KEY | 1 << BALL | 1 << BOX
    TOGGLED = 1 << OPEN_DOOR | 1 << (CLOSED_DOOR & NUMBER_BITS) | 1 << (LOCKED_DOOR & NUMBER_BITS) | 1 << BOX

# [whether the agent carries something][action]: the kinds ahead for which a step is more than a turn or a move.
cdef int[2][7] EVENTS = [
    [0, 0, FINAL, PORTABLE, 0, TOGGLED, 0],
    [0, 0, FINAL, 0, 1 << EMPTY, TOGGLED, 0],
]

# What each byte that a task gives stands for, or UNSEEN.
cdef Cell[256] USUAL_FORM
for _cell in GRID_CELLS:
    USUAL_FORM[_cell] = _cell
USUAL_FORM[WALL | GREY], USUAL_FORM[GOAL | GREEN] = WALL, GOAL

cdef enum:
    TRIES = 32  # random cells, before the free ones are counted


cdef class MiniGrid(Kernel):
    """The base class of all MiniGrid tasks, which has their shared rules and the agent's view.

    docs/environments/minigrid/index.md describes those rules, and shows how to add a task by subclassing this in
    Cython. A subclass gives the first four arguments itself. The others are arguments of every task, which a user
    passes to ``make``.

    Parameters
    ----------
    num_worlds : int
        The size of the batch.
    width, height : int
        The size of the grid with its border, from 3 to 255.
    default_steps : int
        The task's time limit, unless the user gives ``max_steps``.
    max_steps : int, optional
        The time limit, which is also T in the reward 1 − 0.9 t/T. Prefer it to ``max_episode_steps``, which leaves T
        unchanged, so that a success after step T pays 0.1.
    agent_view_size : int
        The side of the view, an odd number from 3 to 63. Above 7, each cell of it takes several times longer to
        compute.
    fully_observed : bool
        Make ``image`` the whole grid, indexed ``[x, y]``, with the agent's cell as (10, 0, heading). The episodes stay
        the same.
    mission_text : bool
        Make ``mission`` a string in place of an index. Only a single environment takes this. With it, Gymnasium's
        ``AsyncVectorEnv`` needs ``shared_memory=False``, or its missions are blank.

    Attributes
    ----------
    missions : tuple of str
        The task's missions. A subclass sets this and the next four as class attributes.
    num_actions : int
        By default 7. A smaller number leaves out the last actions.
    has_border : bool
        Whether ``lay_out`` starts from a grid with a wall around it. By default it does.
    see_through_walls : bool
        Whether the agent sees what is behind walls and shut doors. By default it does not.
    can_pick_up : bool
        Whether the action that picks things up has any effect. By default it does.

    Notes
    -----
    **State.** The fields are ``grid``, ``x``, ``y``, ``direction``, ``carrying`` and ``mission``, and ``balls`` in
    Dynamic-Obstacles. ``operant.minigrid.encode`` and ``operant.minigrid.decode`` convert the cells of ``grid`` and
    ``carrying``.

    **MiniGrid's attributes.** ``env.unwrapped`` has ``agent_pos``, ``agent_dir``, ``step_count``, ``steps_remaining``,
    ``max_steps``, ``mission``, ``carrying``, ``front_pos``, ``dir_vec``, ``right_vec``, ``actions``, and ``grid`` with
    its methods ``get``, ``set`` and ``encode``. The objects in the grid are read-only, so to change a door, ``set``
    another. The arguments for drawing (``tile_size``, ``highlight``, ``agent_pov`` and ``screen_size``) are not
    supported.

    **The view.** Sight spreads from the agent. Each visible cell that is not a wall or a shut door reveals its two
    neighbours in the same row of the view, and the three nearest cells of the next row away. So sight turns corners, as
    in the original. In a rendered frame the cells in view are lighter, and the square beside the mission shows what the
    agent carries.

    **More in a subclass.** A task may declare fields of its own and set them in ``lay_out``. To observe them, call
    ``observes`` again, as in ``self.observes({"image": "image", "fuel": "fuel"})``. For things that move, override
    ``step`` and call ``MiniGrid.step(self, start, stop)`` in it.
    """

    missions = ("get to the green goal square",)
    num_actions = 7
    has_border = True
    see_through_walls = False
    can_pick_up = True
    render_fps = 10

    def __init__(self, num_worlds, width, height, default_steps, /, max_steps=None, agent_view_size=7,
                 fully_observed=False, mission_text=False):
        width = whole_number(width, "width", 3, MAX_SIZE, ConfigError)
        height = whole_number(height, "height", 3, MAX_SIZE, ConfigError)
        steps = whole_number(default_steps if max_steps is None else max_steps, "max_steps", 1, 2**62, ConfigError)
        view = odd_number(agent_view_size, "agent_view_size", 3, MAX_VIEW)
        fully_observed = Boolean().check(fully_observed, "fully_observed", ConfigError)
        if Boolean().check(mission_text, "mission_text", ConfigError) and num_worlds != 1:
            raise ConfigError(f"mission_text is for a single environment, but there are {num_worlds}. In a batch, "
                              "the mission is an index into metadata['missions'].")
        for hook in "lay_out", "ending":
            if hasattr(self, hook):
                raise ConfigError(f"{type(self).__name__}.{hook} is a Python method, which would never be called. "
                                  "Write it as `cdef ... noexcept nogil`, in a .pyx file.")
        missions = self.missions
        if not isinstance(missions, (list, tuple)) or not missions or not all([isinstance(m, str) for m in missions]):
            raise ConfigError(f"missions must be a tuple of strings, but is {missions!r:.80}")
        actions = Discrete(whole_number(self.num_actions, "num_actions", 1, 7, ConfigError))
        image_shape = (width, height, 3) if fully_observed else (view, view, 3)
        # No built-in task reads the image in `step`, but a user's may.
        super().__init__(num_worlds, actions, max_episode_steps=steps, live_only=True, owns_time_limit=True,
                         tile_size=max(1, min(512, 2**17 // int(np.prod(image_shape)))),
                         metadata={"missions": tuple(missions)},
                         step_reads_outputs=not type(self).__module__.startswith("operant."))

        self.width, self.height, self.agent_view_size, self.max_steps = width, height, view, steps
        self._fully_observed, self._see_through_walls = fully_observed, self.see_through_walls
        self._can_pick_up, self._num_missions = self.can_pick_up, len(missions)
        self.grid = self.state("grid", np.uint8, (width, height), world_major=True, on_set=self._check_cells)
        self.x = self.state("x", np.intc, low=0, high=width - 1)
        self.y = self.state("y", np.intc, low=0, high=height - 1)
        self.direction = self.state("direction", np.intc, low=0, high=3)
        self.carrying = self.state("carrying", np.uint8, on_set=self._check_cells)
        self.mission = self.state("mission", np.intc, low=0, high=len(missions) - 1)
        self.action = self.actions()
        self._image = self.output("image", np.uint8, image_shape, world_major=True)
        blank = np.full((width, height), WALL if self.has_border else EMPTY)
        blank[1:width - 1, 1:height - 1] = EMPTY
        self._blank = self.table("blank", blank, np.uint8)
        mission = ObsLeaf("mission", text=missions if mission_text else None)
        self.observes({"image": "image", "direction": "direction", "mission": mission})
        self.expose("width", "height", "agent_view_size", **attributes(missions, steps, self.see_through_walls))

    def _check_cells(self, chosen):
        check_cells(np.where(chosen[:, None, None], np.asarray(self.grid), EMPTY), "grid")
        check_cells(np.where(chosen, np.asarray(self.carrying), EMPTY), "carrying", CARRIED_CELLS)

    cdef void lay_out(self, Py_ssize_t i) noexcept nogil:
        pass

    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil:
        return usual

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        memcpy(&self.grid[i, 0, 0], &self._blank[0, 0], self.width * self.height)
        self.x[i], self.y[i], self.direction[i], self.carrying[i], self.mission[i] = -1, -1, EAST, EMPTY, 0
        self.lay_out(i)
        if not WALKABLE >> (self.cell(i, self.x[i], self.y[i]) & NUMBER_BITS) & 1 or self.direction[i] & ~3:
            self.x[i], self.y[i], self.direction[i] = 0, 0, EAST
            self.fail(i, "lay_out must leave the agent on a cell that it could enter, with a direction from 0 to 3")
        if not 0 <= self.mission[i] < self._num_missions:
            self.mission[i] = 0
            self.fail(i, "lay_out must leave the mission at a place in the class's missions")

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int action, direction, moves
        cdef Cell ahead
        cdef Point forward
        cdef Ending ending
        # Actions are unpredictable, so turning and moving take no branch.
        for i in range(start, stop):
            action, direction, ahead = self.action[i], self.direction[i], self.ahead(i)
            forward, moves = one_step(direction), (action == FORWARD) & WALKABLE >> (ahead & NUMBER_BITS)
            self.x[i] += moves * forward.x
            self.y[i] += moves * forward.y
            self.direction[i] = (direction + (action == TURN_RIGHT) - (action == TURN_LEFT)) & 3
            ending = GOES_ON
            if EVENTS[self.carrying[i] != EMPTY][action] >> (ahead & NUMBER_BITS) & 1:
                ending = act_on(self, i, action, ahead)
            ending = self.ending(i, ending)
            if ending != GOES_ON:
                self.terminated[i] = True
                if ending == SUCCESS:  # max_episode_steps can let an episode outlast max_steps
                    self.reward[i] += <float>(1 - 0.9 * min(<double>self.tick(i) / self.max_steps, 1))

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef uint8_t* code
        if not self._fully_observed:
            look(self, start, stop, &self._image[start, 0, 0, 0])
            return
        write_codes(&self.grid[start, 0, 0], (stop - start) * self.width * self.height, &self._image[start, 0, 0, 0])
        for i in range(start, stop):
            code = &self._image[i, self.x[i], self.y[i], 0]
            code[0], code[1], code[2] = AGENT, 0, self.direction[i]

    cdef void put(self, Py_ssize_t i, int x, int y, Cell cell) noexcept nogil:
        if self.contains(x, y):
            self.grid[i, x, y] = checked(self, i, cell)
        else:
            self.fail(i, "put was given a cell outside the grid")

    cdef void fill(self, Py_ssize_t i, int x, int y, int width, int height, Cell cell) noexcept nogil:
        if not fits(self, x, y, width, height):
            self.fail(i, "fill was given a rectangle that is not inside the grid")
            return
        cell = checked(self, i, cell)
        for column in range(x, x + width):
            for row in range(y, y + height):
                self.grid[i, column, row] = cell

    cdef Point place(self, Py_ssize_t i, int x, int y, int width, int height, Cell cell) noexcept nogil:
        cdef Point free = free_cell(self, i, x, y, width, height)
        if free.x >= 0:
            self.grid[i, free.x, free.y] = checked(self, i, cell)
        return Point(max(free.x, 0), free.y)

    cdef void put_agent(self, Py_ssize_t i, int x, int y, int direction) noexcept nogil:
        if self.contains(x, y) and EAST <= direction <= NORTH:
            self.x[i], self.y[i], self.direction[i] = x, y, direction
        else:
            self.fail(i, "put_agent was given a cell outside the grid, or a direction that is not from 0 to 3")

    cdef void place_agent(self, Py_ssize_t i, int x, int y, int width, int height) noexcept nogil:
        self.x[i] = -1  # so that its last cell is free
        cdef Point free = free_cell(self, i, x, y, width, height)
        if free.x < 0:  # the world has failed; give the agent a cell, so that no other message replaces that one
            free.x, self.grid[i, 0, 0] = 0, EMPTY
        self.put_agent(i, free.x, free.y, self.integer(i, 0, 4))

    def success_from_returns(self, returns):
        """Which of the episodes with these returns succeeded. ``operant.run`` reports its success rate from this."""
        return returns > 0

    def render(self, i):
        x, y, direction = [int(self.view(name)[i]) for name in ("x", "y", "direction")]
        cdef Py_ssize_t world = range(self.num_worlds)[i]
        cdef uint8_t[:, :, ::1] image = np.empty((self.agent_view_size, self.agent_view_size, 3), np.uint8)
        look(self, world, world + 1, &image[0, 0, 0])
        grid, carrying = encode(self.view("grid")[i]), encode(self.view("carrying")[i])
        return draw(grid, (x, y), direction, carrying, np.asarray(image), self.missions[self.view("mission")[i]])


cdef Ending act_on(MiniGrid self, Py_ssize_t i, int action, Cell ahead) noexcept nogil:
    """Do one of EVENTS. For ``FORWARD``, the agent has moved already."""
    cdef Cell kind = kind_of(ahead), colour = colour_of(ahead), left = ahead
    cdef Point forward = one_step(self.direction[i])
    if action == FORWARD:
        return SUCCESS if kind == GOAL else FAILURE
    if action == PICK_UP:
        if self._can_pick_up:
            self.carrying[i], left = ahead, EMPTY
    elif action == DROP:
        self.carrying[i], left = EMPTY, self.carrying[i]
    elif kind == BOX:
        left = EMPTY
    elif kind == OPEN_DOOR:
        left = CLOSED_DOOR | colour
    elif kind == CLOSED_DOOR or self.carrying[i] == KEY | colour:
        left = OPEN_DOOR | colour
    self.grid[i, self.x[i] + forward.x, self.y[i] + forward.y] = left
    return GOES_ON


cdef void look(MiniGrid self, Py_ssize_t start, Py_ssize_t stop, uint8_t* images) noexcept nogil:
    cdef Scenes scenes = Scenes(
        stop - start, &self.grid[start, 0, 0], &self.x[start], &self.y[start], &self.direction[start],
        &self.carrying[start], self.width, self.height, self.agent_view_size, self._see_through_walls)
    write_views(&scenes, images)


cdef inline Cell checked(MiniGrid self, Py_ssize_t i, Cell cell) noexcept nogil:
    if USUAL_FORM[cell] == UNSEEN:
        self.fail(i, "a task gave a byte that is no cell. A door, key, ball or box takes a colour, as in KEY | RED")
        return EMPTY
    return USUAL_FORM[cell]


cdef inline bint fits(MiniGrid self, int x, int y, int width, int height) noexcept nogil:
    return x >= 0 and y >= 0 and 0 <= width <= self.width - x and 0 <= height <= self.height - y


cdef inline bint is_free(MiniGrid self, Py_ssize_t i, int x, int y) noexcept nogil:
    return (self.grid[i, x, y] == EMPTY) & ((x != self.x[i]) | (y != self.y[i]))


cdef Point free_cell(MiniGrid self, Py_ssize_t i, int x, int y, int width, int height) noexcept nogil:
    """Any of a rectangle's free cells. If there is none, the world fails and x is -1."""
    cdef int column, row, count = 0
    cdef Point chosen = Point(-1, 0)
    if not fits(self, x, y, width, height) or width == 0 or height == 0:
        self.fail(i, "place or place_agent was given a rectangle that is empty or not inside the grid")
        return chosen
    for _ in range(TRIES):
        column = self.integer(i, x, x + width)
        row = self.integer(i, y, y + height)
        if is_free(self, i, column, row):
            return Point(column, row)
    for column in range(x, x + width):
        for row in range(y, y + height):
            if is_free(self, i, column, row):
                count += 1
                if self.integer(i, 0, count) == 0:  # which leaves each of them equally likely
                    chosen = Point(column, row)
    if count == 0:
        self.fail(i, "place or place_agent found no free cell in its rectangle")
    return chosen
