# What a cell holds, in one byte: a kind, and for a door, key, ball or box a colour, as in `KEY | YELLOW`.
# The low four bits number the kind, the next three are the colour, and the top bit marks what blocks the view.

from libc.stdint cimport uint8_t

ctypedef uint8_t Cell

cdef enum:
    NUMBER_BITS = 0x0F
    COLOUR_BITS = 0x70
    OPAQUE = 0x80

# Up to AGENT, the numbers are the types of MiniGrid's images.
cdef enum:
    UNSEEN = 0
    EMPTY = 1
    WALL = 2 | OPAQUE           # always grey
    OPEN_DOOR = 4
    KEY = 5
    BALL = 6
    BOX = 7
    GOAL = 8                    # always green
    LAVA = 9
    AGENT = 10                  # only in a fully observed image
    CLOSED_DOOR = 11 | OPAQUE
    LOCKED_DOOR = 12 | OPAQUE

cdef enum:
    RED = 0x00
    GREEN = 0x10
    BLUE = 0x20
    PURPLE = 0x30
    YELLOW = 0x40
    GREY = 0x50


cdef inline Cell kind_of(Cell cell) noexcept nogil:
    return cell & (NUMBER_BITS | OPAQUE)


cdef inline Cell colour_of(Cell cell) noexcept nogil:
    return cell & COLOUR_BITS


# From 0 for red to 5 for grey, as in an image.
cdef inline int colour_number(Cell cell) noexcept nogil:
    return colour_of(cell) >> 4


# Write each cell's type, colour and state.
cdef void write_codes(const Cell* cells, Py_ssize_t count, uint8_t* codes) noexcept nogil
