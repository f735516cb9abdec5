"""A whole batch's commands as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant.engine._commands.set_field import NEVER, SetField
from operant.engine.arguments import first, is_integer, real_array, subscript
from operant.engine.errors import ArgumentError

_INT64 = (-(2**63), 2**63 - 1)
_OPTIONS = {
    "component": _INT64,
    "expires_after_tick": (0, NEVER),
    "priority_class": (-(2**31), 2**31 - 1),
    "source_id": (0, NEVER - 1),
    "source_seq": (0, NEVER - 1),
}


def _integers(values: Any, name: str, bounds: tuple[int, int] = _INT64) -> NDArray[Any]:
    array, (low, high) = real_array(values, name), bounds
    if array.size and array.dtype.kind not in "iu":
        raise ArgumentError(f"{name} must be integers, but has dtype {array.dtype}")
    if array.size and (bounds is not _INT64 or array.dtype.kind == "u"):
        outside = (array < low) | (array > high)
        if outside.any():
            place = first(np.asarray(outside))
            raise ArgumentError(f"{name}{subscript(place)} is {array[place]}, but must be from {low:,} to {high:,}")
    return array.astype(np.longlong if low else np.ulonglong, order="C")


def _column(array: NDArray[Any], name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    if array.shape == shape:
        return array.reshape(-1)
    try:
        return np.full(shape, array, array.dtype).reshape(-1)
    except ValueError:
        raise ArgumentError(f"{name} must be one value or have shape {shape}, but has shape {array.shape}") from None


@dataclass(frozen=True, init=False, eq=False)
class SetFields:
    """A whole batch's ``SetField`` commands as arrays. Pass it to a step in place of the lists of commands.

    It is faster, since no Python object is made for each command. The arrays are copied. Every argument but
    ``coords`` is one value for all the commands, or one for each.

    Parameters
    ----------
    field : str, int or int array
        The field's name or id.
    coords : int array
        The cells. The shape is (num_worlds, coordinates) for one command in each world, or (num_worlds, k,
        coordinates) for k in each. With ``worlds``, it is (commands, coordinates).
    values : float or array
        The new values.
    worlds : int or int array, optional
        Each command's world, if the worlds have different numbers of commands.
    component, expires_after_tick, priority_class, source_id, source_seq : int or int array, optional
        As in ``SetField``.
    """

    field: Any
    coords: NDArray[np.int64]
    values: NDArray[np.float32]
    worlds: NDArray[np.int64] | None
    component: NDArray[np.int64] | None
    expires_after_tick: NDArray[np.uint64] | None
    priority_class: NDArray[np.int64] | None
    source_id: NDArray[np.uint64] | None
    source_seq: NDArray[np.uint64] | None
    _shape: tuple[int, ...]

    def __init__(
        self,
        field: str | ArrayLike,
        coords: ArrayLike,
        values: ArrayLike,
        *,
        worlds: ArrayLike | None = None,
        component: ArrayLike | None = None,
        expires_after_tick: ArrayLike | None = None,
        priority_class: ArrayLike | None = None,
        source_id: ArrayLike | None = None,
        source_seq: ArrayLike | None = None,
    ) -> None:
        cells = _integers(coords, "coords")
        if cells.ndim not in (2, 3) or not cells.shape[-1]:
            raise ArgumentError(
                f"coords must have shape (commands, coordinates) or (worlds, k, coordinates), but has {cells.shape}"
            )
        shape = cells.shape[:-1]
        single = isinstance(field, str) or is_integer(field)
        with np.errstate(over="ignore"):
            numbers = real_array(values, "values").astype(np.float32, order="C")
        vars(self).update(
            field=field if single else _column(_integers(field, "field"), "field", shape),
            coords=cells.reshape(-1, cells.shape[-1]),
            values=_column(numbers, "values", shape),
            worlds=None if worlds is None else _column(_integers(worlds, "worlds"), "worlds", shape),
            _shape=shape,
        )
        options = component, expires_after_tick, priority_class, source_id, source_seq
        for (name, bounds), given in zip(_OPTIONS.items(), options, strict=True):
            vars(self)[name] = None if given is None else _column(_integers(given, name, bounds), name, shape)

    def __len__(self) -> int:
        return len(self.coords)

    def worlds_in(self, num_worlds: int) -> NDArray[np.int64]:
        """Return the index of each command's world, in a batch of ``num_worlds`` worlds."""
        if self.worlds is not None:
            return self.worlds.copy()
        if self._shape[0] != num_worlds:
            raise ArgumentError(
                f"without worlds, SetFields needs a row for each of {num_worlds} worlds, but has {self._shape[0]}"
            )
        rows = np.arange(num_worlds, dtype=np.longlong)
        return rows if len(self._shape) == 1 else rows.repeat(self._shape[1])

    def for_world(self, world: int) -> list[SetField]:
        """Return one world's commands as a list of ``SetField``, in order."""
        options = {name: column for name in _OPTIONS if (column := getattr(self, name)) is not None}
        return [
            SetField(
                self.field[k] if isinstance(self.field, np.ndarray) else self.field,
                self.coords[k],
                self.values[k],
                **{name: column[k] for name, column in options.items()},
            )
            for k in np.flatnonzero(self.worlds_in(self._shape[0]) == world)
        ]
