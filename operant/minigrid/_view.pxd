from libc.stdint cimport uint8_t

from operant.minigrid.cells cimport Cell

cdef enum:
    MAX_VIEW = 63  # a row of the view is the bits of one word

# Consecutive worlds. Each pointer addresses the first.
cdef struct Scenes:
    Py_ssize_t count
    const Cell* grid        # [world, x, y]
    const int* x
    const int* y
    const int* direction
    const Cell* carrying
    int width, height
    int size                # of the view
    bint see_through_walls

# Write what each agent sees, as [world, left to right, far to near, code].
cdef void write_views(const Scenes* scenes, uint8_t* images) noexcept nogil
