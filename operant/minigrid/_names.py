"""The attributes that MiniGrid's own environments have, in terms of our fields."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant._utils.validation import Integer, must_be, unknown
from operant.engine import ArgumentError, Attribute
from operant.minigrid.cells import COLOURS, decode, encode

_TYPES = "unseen", "empty", "wall", "floor", "door", "key", "ball", "box", "goal", "lava"
_EMPTY = _TYPES.index("empty")
HEADINGS = (1, 0), (0, 1), (-1, 0), (0, -1)  # the change in (x, y) of a move in each direction


@picklable
class Actions(enum.IntEnum):
    left = 0
    right = 1
    forward = 2
    pickup = 3
    drop = 4
    toggle = 5
    done = 6


@picklable
@dataclass(frozen=True)
class Item:
    """What a cell holds, with the attributes of MiniGrid's ``WorldObj``."""

    type: str
    color: str
    is_open: bool = False
    is_locked: bool = False

    def encode(self) -> tuple[int, int, int]:
        state = 0 if self.type != "door" or self.is_open else 2 if self.is_locked else 1
        return _TYPES.index(self.type), COLOURS.index(self.color), state


def _item(cell: int) -> Item | None:
    if cell == _EMPTY:
        return None
    kind, colour, state = encode(cell).tolist()
    is_door = _TYPES[kind] == "door"
    return Item(_TYPES[kind], COLOURS[colour], is_door and state == 0, is_door and state == 2)


def _cells(value: Any, name: str) -> Any:
    """From ``None``, an object or a grid of ours or MiniGrid's, or the field's own bytes."""
    if value is None:
        return _EMPTY
    if isinstance(value, str) or getattr(value, "contains", None) is not None:
        raise ArgumentError(must_be(name, "None, or an object such as a key, with nothing inside it", value))
    return decode(value.encode()) if hasattr(value, "encode") else value


@picklable
class Grid:
    """One world's grid as it stands, with the methods of MiniGrid's. As an array, it is the field ``grid``."""

    def __init__(self, world: Any) -> None:
        self._world = world
        self.width, self.height = self.shape = world["grid"].shape

    def _place(self, i: int, j: int) -> tuple[int, int]:
        column = Integer(0, self.width - 1).check(i, "the column", ArgumentError)
        return column, Integer(0, self.height - 1).check(j, "the row", ArgumentError)

    def get(self, i: int, j: int) -> Item | None:
        return _item(self[self._place(i, j)])

    def set(self, i: int, j: int, v: object) -> None:
        self[self._place(i, j)] = _cells(v, "a cell")

    def encode(self) -> NDArray[np.uint8]:
        return encode(self._world["grid"])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._world["grid"], dtype)

    def __getitem__(self, key: Any) -> Any:
        cells = np.array(self)
        cells.flags.writeable = False  # it is a copy
        return cells[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        cells = np.array(self, np.result_type(np.asarray(value), np.uint8))
        cells[key] = value
        self._world["grid"] = cells

    def __eq__(self, other: object) -> Any:
        return np.array_equal(self, other) if isinstance(other, Grid) else np.array(self) == other

    def copy(self) -> Grid:
        return Grid({"grid": np.array(self)})

    def __reduce__(self) -> tuple[object, ...]:
        return Grid, ({"grid": np.array(self)},)


def _mission(missions: Sequence[str]) -> Attribute:
    def set_mission(world: Any, value: object) -> dict[str, object]:
        if isinstance(value, str) and value not in missions:
            raise ArgumentError(unknown("mission", value, missions))
        return {"mission": missions.index(value) if isinstance(value, str) else value}

    return Attribute(lambda world: missions[world["mission"]], set_mission)


def _ahead(world: Any) -> tuple[int, int]:
    right, down = HEADINGS[world["direction"]]
    return world["x"] + right, world["y"] + down


def attributes(missions: Sequence[str], max_steps: int, see_through_walls: bool) -> dict[str, Any]:
    return {
        "agent_pos": ("x", "y"),
        "agent_dir": "direction",
        "step_count": "tick",
        "dir_vec": Attribute(lambda world: np.array(HEADINGS[world["direction"]])),
        "steps_remaining": Attribute(lambda world: max_steps - world["tick"]),
        "right_vec": Attribute(lambda world: np.array(HEADINGS[(world["direction"] + 1) % 4])),
        "front_pos": Attribute(lambda world: np.array(_ahead(world))),
        "grid": Attribute(Grid, lambda world, value: {"grid": _cells(value, "grid")}),
        "carrying": Attribute(
            lambda world: _item(world["carrying"]), lambda world, value: {"carrying": _cells(value, "carrying")}
        ),
        "mission": _mission(missions),
        "max_steps": Attribute.argument(max_steps),
        "see_through_walls": Attribute.constant(see_through_walls),
        "actions": Attribute.constant(Actions),
        # Frames are drawn in one way, and sized by the grid.
        "highlight": Attribute.constant(True),
        "agent_pov": Attribute.constant(False),
        "tile_size": Attribute.constant(None),
    }
