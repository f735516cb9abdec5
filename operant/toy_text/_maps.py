"""FrozenLake's maps: the named ones, a user's own and random ones. A map is an array of one-byte letters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import must_be
from operant.engine import ConfigError

Map: TypeAlias = NDArray[np.bytes_]
MapLike: TypeAlias = Sequence[str | bytes | Sequence[str | bytes]] | NDArray[np.bytes_] | NDArray[np.str_]

NAMED_MAPS = {
    "4x4": ("SFFF", "FHFH", "FFFH", "HFFG"),
    "8x8": ("SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF", "FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"),
}
MAX_SIDE = 256  # so that a cell's number fits 16 bits

_LETTERS = "S", "F", "H", "G"
_RANDOM_SIDE = 8
_HOLE_PROBABILITY = 0.2


def is_list(value: object) -> TypeGuard[Sequence[object]]:
    """Whether it is a sequence or an array, and not one string."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _as_text(value: object) -> object:
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _read_row(row: object, number: int) -> str:
    row = _as_text(row)
    if not (isinstance(row, str) or is_list(row)):
        raise ConfigError(must_be(f"row {number} of desc", "a string or a list of letters", row))
    if not 1 <= len(row) <= MAX_SIDE:
        raise ConfigError(f"row {number} of desc must have 1 to {MAX_SIDE} letters, but has {len(row):,}")
    letters = []
    for column, letter in enumerate(map(_as_text, row)):
        if not isinstance(letter, str) or letter not in _LETTERS:
            raise ConfigError(must_be(f"row {number}, column {column} of desc", "'S', 'F', 'H' or 'G'", letter))
        letters.append(letter)
    return "".join(letters)


def read_map(desc: object) -> Map:
    """``desc`` as a read-only map, if it is one."""
    if not is_list(desc):
        raise ConfigError(must_be("desc", "a list of rows, such as ['SFF', 'FHG']", desc))
    if not 1 <= len(desc) <= MAX_SIDE:
        raise ConfigError(f"desc must have 1 to {MAX_SIDE} rows, but has {len(desc):,}")
    rows = [_read_row(row, number) for number, row in enumerate(desc)]
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ConfigError(
                f"the rows of desc must be equally long, but row {number} has {len(row)} letters "
                f"and row 0 has {len(rows[0])}"
            )
    letters = "".join(rows)
    if "S" not in letters:
        raise ConfigError("desc must have an 'S' to start on, but has none")
    return np.frombuffer(letters.encode(), "S1").reshape(len(rows), -1)


def _has_path(is_hole: NDArray[np.bool_]) -> bool:
    """Whether cells that are not holes join the top left to the bottom right."""
    reached, frontier = set(), [(0, 0)]
    while frontier:
        row, column = cell = frontier.pop()
        if cell not in reached and 0 <= row < _RANDOM_SIDE and 0 <= column < _RANDOM_SIDE and not is_hole[cell]:
            reached.add(cell)
            frontier += [(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]
    return (_RANDOM_SIDE - 1, _RANDOM_SIDE - 1) in reached


def draw_map(rng: np.random.Generator) -> list[str]:
    while True:
        letters = np.where(rng.random((_RANDOM_SIDE, _RANDOM_SIDE)) < _HOLE_PROBABILITY, "H", "F")
        letters[0, 0], letters[-1, -1] = "S", "G"
        if _has_path(letters == "H"):
            return ["".join(row) for row in letters]
