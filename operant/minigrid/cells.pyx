"""Between a grid's bytes and MiniGrid's codes of (type, colour, state)."""

import numpy as np

from operant.engine import ArgumentError
from operant.engine.arguments import first, real_array, subscript

cdef enum:
    STRETCH = 1024  # cells that are decoded at once

COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")

_DOORS = [kind | colour << 4 for kind in (OPEN_DOOR, CLOSED_DOOR, LOCKED_DOOR) for colour in range(6)]
CARRIED_CELLS = (EMPTY, *[kind | colour << 4 for kind in (KEY, BALL, BOX) for colour in range(6)])
GRID_CELLS = (*CARRIED_CELLS, *_DOORS, WALL, GOAL, LAVA)


cdef void write_codes(const Cell* cells, Py_ssize_t count, uint8_t* codes) noexcept nogil:
    # Decoding and interleaving vectorize only as two loops.
    cdef uint8_t[STRETCH] types, colours, states
    cdef uint8_t cell, number, colour, state
    cdef Py_ssize_t k, length
    while count > 0:
        length = min(count, <Py_ssize_t>STRETCH)
        for k in range(length):
            cell = cells[k]
            number = cell & NUMBER_BITS
            colour = <uint8_t>(cell & COLOUR_BITS) >> 4
            state = max(number, <uint8_t>AGENT) - <uint8_t>AGENT
            colour = <uint8_t>(GREY >> 4) if cell == WALL else colour
            types[k] = <uint8_t>OPEN_DOOR if state else number
            colours[k] = <uint8_t>(GREEN >> 4) if cell == GOAL else colour
            states[k] = state
        for k in range(length):
            codes[3 * k], codes[3 * k + 1], codes[3 * k + 2] = types[k], colours[k], states[k]
        cells, codes, count = cells + length, codes + 3 * length, count - length


def check_cells(cells, name, allowed=GRID_CELLS):
    wrong = ~np.isin(cells, allowed)
    if wrong.any():
        place = first(wrong)
        raise ArgumentError(f"{name}{subscript(place)} is {cells[place]}, which is not a cell that it can hold. "
                            "operant.minigrid.decode makes cells from codes of (type, colour, state).")


def encode(cells):
    """Convert the bytes of a ``grid`` or ``carrying`` field to MiniGrid's codes.

    Parameters
    ----------
    cells : uint8 array
        Of any shape.

    Returns
    -------
    uint8 array
        The same shape, with a new last axis of (type, colour, state).

    Examples
    --------
    This opens every door of a batch:

    >>> import operant
    >>> from operant.minigrid import decode, encode
    >>> envs = operant.make("MiniGrid-DoorKey-8x8-v0", num_envs=4)
    >>> observations, info = envs.reset(seed=0)
    >>> codes = encode(envs.engine.field("grid"))
    >>> codes.shape
    (4, 8, 8, 3)
    >>> codes[codes[..., 0] == 4] = (4, 4, 0)  # an open yellow door
    >>> envs.engine.set_field("grid", decode(codes))
    """
    given = real_array(cells, "cells")
    check_cells(given, "cells")
    codes = np.empty((*given.shape, 3), np.uint8)
    cdef const Cell[::1] source = np.ascontiguousarray(given, np.uint8).reshape(-1)
    cdef uint8_t[::1] target = codes.reshape(-1)
    if given.size:
        write_codes(&source[0], len(source), &target[0])
    return codes


def decode(codes):
    """Convert MiniGrid's codes back to the bytes of a ``grid`` or ``carrying`` field.

    Parameters
    ----------
    codes : array
        Its last axis is (type, colour, state).

    Returns
    -------
    uint8 array
        The same shape without the last axis.

    Raises
    ------
    ArgumentError
        If a code is not that of something that a grid can hold.
    """
    given = real_array(codes, "codes")
    if given.shape[given.ndim - 1:] != (3,):
        raise ArgumentError(f"the last axis of codes must be (type, colour, state), but the shape is {given.shape}")
    cells = np.zeros(given.shape[:given.ndim - 1], np.uint8)
    for cell, code in zip(GRID_CELLS, encode(GRID_CELLS)):
        cells[(given == code).all(axis=-1)] = cell
    if not cells.all():
        place = first(cells == UNSEEN)
        raise ArgumentError(f"codes{subscript(place)} is {given[place].tolist()}, which is not the (type, colour, "
                            "state) of anything that a grid can hold")
    return cells
