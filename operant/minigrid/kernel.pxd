# Cimport these to write a MiniGrid task of your own. docs/environments/minigrid/index.md has an example. `i` is always
# the index of a world. x runs east and y south, and a rectangle is given by its north-west cell, width and height.

from libc.stdint cimport uint8_t

from operant.engine.kernel cimport Kernel
from operant.minigrid.cells cimport WALL, Cell

# The headings, from 0 to 3.
cdef enum:
    EAST, SOUTH, WEST, NORTH

# The actions, from 0 to 6.
cdef enum:
    TURN_LEFT, TURN_RIGHT, FORWARD, PICK_UP, DROP, TOGGLE, DONE

# What the hook `ending` returns.
cdef enum Ending:
    GOES_ON
    SUCCESS     # terminates, and pays 1 - 0.9 * steps / max_steps
    FAILURE     # terminates, and pays nothing

# The coordinates of a cell.
cdef struct Point:
    int x, y


# The change of coordinates in a move with this heading.
cdef inline Point one_step(int direction) noexcept nogil:
    return Point((direction == EAST) - (direction == WEST), (direction == SOUTH) - (direction == NORTH))


# The class to derive from. A task overrides `lay_out`, and may override `ending`.
cdef class MiniGrid(Kernel):
    # The size of the grid, the side of the view, and the time limit.
    cdef readonly int width, height, agent_view_size
    cdef readonly long long max_steps

    # The state. Change the grid and the agent through the methods below, which check their arguments.
    cdef Cell[:, :, ::1] grid               # [world, x, y]
    cdef int[::1] x, y, direction           # the agent's cell and heading
    cdef Cell[::1] carrying                 # EMPTY for nothing
    cdef int[::1] mission                   # an index into `missions`; 0 unless `lay_out` changes it

    # Each world's action in this step.
    cdef int[::1] action

    # The engine's own.
    cdef uint8_t[:, :, :, ::1] _image       # [world, column, row, code]
    cdef const Cell[:, ::1] _blank          # [x, y]: what `lay_out` starts from
    cdef bint _fully_observed, _see_through_walls, _can_pick_up
    cdef int _num_missions

    # Override this to place the objects and the agent at each reset. The grid starts empty, apart from its border.
    # The agent must end up on a cell that it could enter.
    cdef void lay_out(self, Py_ssize_t i) noexcept nogil
    # Override this to change how an episode ends. It runs after every action, and may add to `self.reward[i]`.
    # `usual` is what the standard rules say: `SUCCESS` on entering the goal, `FAILURE` in lava, or else `GOES_ON`.
    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil

    # Write one cell, or every cell of a rectangle. These and the next three methods make the step or reset raise
    # `StepError` if a position is outside the grid, a rectangle has no free cell to choose, or a value is not a cell.
    cdef void put(self, Py_ssize_t i, int x, int y, Cell cell) noexcept nogil
    cdef void fill(self, Py_ssize_t i, int x, int y, int width, int height, Cell cell) noexcept nogil
    # Write `cell` on a random cell of the rectangle that is empty and not the agent's, and return where.
    cdef Point place(self, Py_ssize_t i, int x, int y, int width, int height, Cell cell) noexcept nogil
    # Put the agent on this cell, with this heading.
    cdef void put_agent(self, Py_ssize_t i, int x, int y, int direction) noexcept nogil
    # Put the agent on a random empty cell of the rectangle, with a random heading.
    cdef void place_agent(self, Py_ssize_t i, int x, int y, int width, int height) noexcept nogil

    # A random colour, to join to a kind as in `KEY | self.any_colour(i)`.
    cdef inline Cell any_colour(self, Py_ssize_t i) noexcept nogil:
        return self.integer(i, 0, 6) << 4

    # Whether these coordinates are inside the grid.
    cdef inline bint contains(self, int x, int y) noexcept nogil:
        return (<unsigned int>x < <unsigned int>self.width) & (<unsigned int>y < <unsigned int>self.height)

    # What a cell holds. Everything outside the grid is `WALL`.
    cdef inline Cell cell(self, Py_ssize_t i, int x, int y) noexcept nogil:
        return self.grid[i, x, y] if self.contains(x, y) else WALL

    # What the cell in front of the agent holds.
    cdef inline Cell ahead(self, Py_ssize_t i) noexcept nogil:
        cdef Point forward = one_step(self.direction[i])
        return self.cell(i, self.x[i] + forward.x, self.y[i] + forward.y)
