# The base of every MiniGrid task. docs/minigrid.md shows how to add one.
# x runs east and y south. A rectangle is its north-west cell, a width and a height.

from libc.stdint cimport uint8_t

from operant.engine.kernel cimport Kernel
from operant.minigrid.cells cimport WALL, Cell

cdef enum:
    EAST, SOUTH, WEST, NORTH

cdef enum:
    TURN_LEFT, TURN_RIGHT, FORWARD, PICK_UP, DROP, TOGGLE, DONE

cdef enum Ending:
    GOES_ON
    SUCCESS     # terminates, and pays 1 - 0.9 * steps / max_steps
    FAILURE     # terminates, and pays nothing

cdef struct Point:
    int x, y


cdef inline Point one_step(int direction) noexcept nogil:
    return Point((direction == EAST) - (direction == WEST), (direction == SOUTH) - (direction == NORTH))


cdef class MiniGrid(Kernel):
    cdef readonly int width, height, agent_view_size
    cdef readonly long long max_steps

    # State. Change the grid and the agent through the methods below, which check what they are given.
    cdef Cell[:, :, ::1] grid               # [world, x, y]
    cdef int[::1] x, y, direction           # the agent's
    cdef Cell[::1] carrying                 # EMPTY for nothing
    cdef int[::1] mission                   # a place in `missions`; 0 unless `lay_out` changes it

    cdef int[::1] action
    cdef uint8_t[:, :, :, ::1] _image       # [world, column, row, code]
    cdef const Cell[:, ::1] _blank          # [x, y]: what `lay_out` starts from
    cdef bint _fully_observed, _see_through_walls, _can_pick_up
    cdef int _num_missions

    # A task overrides these two.

    # Place the things and the agent in a grid that is empty but for its border.
    cdef void lay_out(self, Py_ssize_t i) noexcept nogil
    # Optional. Judge a world after each action. `usual` is a success on entering the goal, and a failure in lava.
    cdef Ending ending(self, Py_ssize_t i, Ending usual) noexcept nogil

    # For those two. A place outside the grid, a rectangle with no free cell or a byte that is no cell fails the world.

    cdef void put(self, Py_ssize_t i, int x, int y, Cell cell) noexcept nogil
    cdef void fill(self, Py_ssize_t i, int x, int y, int width, int height, Cell cell) noexcept nogil
    # Put it on any of the rectangle's cells that is empty and not the agent's, and say where.
    cdef Point place(self, Py_ssize_t i, int x, int y, int width, int height, Cell cell) noexcept nogil
    cdef void put_agent(self, Py_ssize_t i, int x, int y, int direction) noexcept nogil
    # Put the agent on any of the rectangle's empty cells, with any heading.
    cdef void place_agent(self, Py_ssize_t i, int x, int y, int width, int height) noexcept nogil

    cdef inline Cell any_colour(self, Py_ssize_t i) noexcept nogil:
        return self.integer(i, 0, 6) << 4

    # For any hook. All that lies outside the grid is wall.

    cdef inline bint contains(self, int x, int y) noexcept nogil:
        return (<unsigned int>x < <unsigned int>self.width) & (<unsigned int>y < <unsigned int>self.height)

    cdef inline Cell cell(self, Py_ssize_t i, int x, int y) noexcept nogil:
        return self.grid[i, x, y] if self.contains(x, y) else WALL

    cdef inline Cell ahead(self, Py_ssize_t i) noexcept nogil:
        cdef Point forward = one_step(self.direction[i])
        return self.cell(i, self.x[i] + forward.x, self.y[i] + forward.y)
