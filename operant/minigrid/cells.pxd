# The contents of a grid's cells, for a MiniGrid task of your own.

from libc.stdint cimport uint8_t

# One byte that holds a kind. A door, key, ball or box also has a colour, joined to it as in `KEY | YELLOW`.
ctypedef uint8_t Cell

# Maintainers: the low four bits number the kind, the next three are the colour, and the top bit blocks the view.
cdef enum:
    NUMBER_BITS = 0x0F
    COLOUR_BITS = 0x70
    OPAQUE = 0x80

# The kinds. Up to `AGENT`, their numbers are the types in MiniGrid's images.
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

# The colours. Use these names in a cell, since their values are not the colours' numbers in an image.
cdef enum:
    RED = 0x00
    GREEN = 0x10
    BLUE = 0x20
    PURPLE = 0x30
    YELLOW = 0x40
    GREY = 0x50


# A cell without its colour, as in `kind_of(cell) == KEY`.
cdef inline Cell kind_of(Cell cell) noexcept nogil:
    return cell & (NUMBER_BITS | OPAQUE)


# A cell's colour alone, as in `colour_of(cell) == RED`.
cdef inline Cell colour_of(Cell cell) noexcept nogil:
    return cell & COLOUR_BITS


# The number of a cell's colour in an image, from 0 for red to 5 for grey.
cdef inline int colour_number(Cell cell) noexcept nogil:
    return colour_of(cell) >> 4


# Maintainers: this writes each cell's type, colour and state.
cdef void write_codes(const Cell* cells, Py_ssize_t count, uint8_t* codes) noexcept nogil
