"""Lays the values of nested spaces out as flat rows, and takes the rows apart again."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from operant._utils.spaces import action_bounds
from operant.engine import ArgumentError, ConfigError
from operant.engine.arguments import first, real_array, subscript

_LEAVES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


class Leaf(NamedTuple):
    """One array of a nested value."""

    path: tuple[Any, ...]
    space: Any
    start: int  # in bytes for observations, in columns for actions

    @property
    def size(self) -> int:
        return math.prod(self.space.shape)

    @property
    def place(self) -> str:
        return _place(self.path)

    def find(self, nested: Any, name: str) -> Any:
        try:
            for key in self.path:
                nested = nested[key]
        except (LookupError, TypeError):
            raise ArgumentError(f"{name}{self.place} is missing") from None
        return nested


class Letters(spaces.Box):
    """A Text space as it is packed: code points, and then zeros."""

    def __init__(self, text: spaces.Text) -> None:
        super().__init__(0, sys.maxunicode, (max(1, text.max_length),), np.int32)

    def encode(self, value: Any, name: str) -> NDArray[np.int32]:
        if not isinstance(value, str) or len(value) > self.shape[0]:
            raise ValueError(f"{name} must be a string of at most {self.shape[0]} characters, but is {value!r:.80}")
        return np.array([value], f"U{self.shape[0]}").view(np.int32)


def _with_letters(space: Space[Any]) -> Space[Any]:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _with_letters(part)) for key, part in _parts(space)])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_with_letters, space.spaces))
    return Letters(space) if isinstance(space, spaces.Text) else space


def _place(path: tuple[Any, ...]) -> str:
    return "".join(f"[{key!r}]" for key in path)


def _parts(space: Space[Any]) -> list[tuple[Any, Space[Any]]]:
    """In the space's own order, which need not be the order of a value's keys."""
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))  # type: ignore[attr-defined]


def _record(space: Space[Any], name: str) -> np.dtype[Any]:
    """The space as a C struct."""
    if isinstance(space, _LEAVES):
        return np.dtype((space.dtype, space.shape))
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        raise ConfigError(
            f"{name} is {space!r:.200}, and a {type(space).__name__} does not fit a row of fixed size. The spaces "
            "that do are Box, Discrete, MultiDiscrete, MultiBinary, observed Text, and any Dict or Tuple of them."
        )
    prefix = "f" if isinstance(space, spaces.Tuple) else ""
    fields = [(f"{prefix}{key}", _record(part, f"{name}[{key!r}]")) for key, part in _parts(space)]
    return np.dtype(fields, align=True)


def _leaves(space: Space[Any], record: Any, path: tuple[Any, ...] = (), start: int = 0) -> Iterator[Leaf]:
    if isinstance(space, _LEAVES):
        yield Leaf(path, space, start)
        return
    for (key, part), name in zip(_parts(space), record.names, strict=True):
        inner, offset = record.fields[name]
        yield from _leaves(part, inner, (*path, key), start + offset)


def nest(space: Space[Any], values: Iterator[Any]) -> Any:
    """A value shaped like ``space``, from its leaves in order."""
    if isinstance(space, spaces.Dict):
        return {key: nest(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([nest(part, values) for part in space.spaces])
    return next(values)


def joined_bounds(leaves: list[Leaf], dtype: Any) -> list[NDArray[Any]]:
    def bounds(space: Any) -> tuple[Any, Any]:
        if isinstance(space, spaces.Box):
            return space.low, space.high
        if isinstance(space, spaces.MultiBinary):
            return np.zeros(space.shape), np.ones(space.shape)
        return space.start, space.start + ((space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1)

    sides = zip(*(bounds(leaf.space) for leaf in leaves), strict=True)
    return [np.concatenate([np.ravel(part).astype(dtype) for part in side]) for side in sides]


class Packing:
    """The leaves of ``space``, and the space of its rows, ``flat``."""

    flat: Any

    def __init__(self, space: Space[Any], name: str) -> None:
        self.space, self.record = space, _record(space, name)
        self.leaves = list(_leaves(space, self.record))
        if not self.record.itemsize:
            raise ConfigError(f"{name} must hold some value, but is {space}")


class ObservationPacking(Packing):
    """A Box stays as it is. Anything else is a flat Box of its leaves' common dtype, or else of bytes."""

    def __init__(self, space: Space[Any], name: str) -> None:
        super().__init__(_with_letters(space), name)
        self.space = space
        dtype, *others = {leaf.space.dtype for leaf in self.leaves}
        self.as_bytes = bool(others)
        if isinstance(space, spaces.Box):
            self.flat = space
        elif self.as_bytes:
            self.flat = spaces.Box(0, 255, (self.record.itemsize,), np.uint8)
        else:
            low, high = joined_bounds(self.leaves, dtype)
            self.flat = spaces.Box(low, high, dtype=dtype)

    def split(self, rows: Any) -> list[Any]:
        """Each leaf of an array or a PyTorch tensor of rows, with the same leading axes."""
        is_tensor = hasattr(rows, "data_ptr")
        rows = rows if is_tensor else np.asarray(rows)
        shape = tuple(rows.shape)
        if shape[max(0, len(shape) - len(self.flat.shape)) :] != self.flat.shape:
            raise ArgumentError(f"packed observations end in the axes {self.flat.shape}, but the shape is {shape}")
        if self.flat is self.space:
            return [rows]
        if self.as_bytes:
            if not str(rows.dtype).endswith("uint8"):
                raise ArgumentError(f"these observations are packed as uint8, but have dtype {rows.dtype}")
            rows = rows.contiguous() if is_tensor else rows if rows.strides[-1] == 1 else rows.copy()
        parts, unit = [], self.flat.dtype.itemsize
        for leaf in self.leaves:
            dtype = leaf.space.dtype
            part = rows[..., leaf.start // unit : (leaf.start + leaf.size * dtype.itemsize) // unit]
            if self.as_bytes:
                part = part.view(getattr(sys.modules["torch"], dtype.name) if is_tensor else dtype)
            parts.append(part.reshape(shape[:-1] + leaf.space.shape))
        return parts

    def unpack(self, rows: Any) -> Any:
        parts = self.split(rows)
        for k, leaf in enumerate(self.leaves):
            if isinstance(leaf.space, Letters) and isinstance(parts[k], np.ndarray):  # a tensor keeps the code points
                parts[k] = np.ascontiguousarray(parts[k], np.int32).view(f"U{leaf.size}")[..., 0]
        return nest(self.space, iter(parts))


class ActionPacking(Packing):
    """A plain space stays as it is. A nested one is a MultiDiscrete or, if some leaf is a Box, a Box."""

    def __init__(self, space: Space[Any], name: str) -> None:
        super().__init__(space, name)
        starts = np.cumsum([0, *(leaf.size for leaf in self.leaves[:-1])]).tolist()
        self.leaves = [leaf._replace(start=start) for leaf, start in zip(self.leaves, starts, strict=True)]
        self._bounds = [action_bounds(leaf.space, ConfigError) for leaf in self.leaves]
        if isinstance(space, _LEAVES):
            self.flat = space
        elif any(isinstance(leaf.space, spaces.Box) for leaf in self.leaves):
            narrow = all(
                np.abs(bounds).max() <= 2**24 if bounds else leaf.space.dtype.itemsize <= 4
                for leaf, bounds in zip(self.leaves, self._bounds, strict=True)
            )
            low, high = joined_bounds(self.leaves, np.float32 if narrow else np.float64)
            self.flat = spaces.Box(low, high, dtype=low.dtype.type)
        else:
            low, high = joined_bounds(self.leaves, np.int64)
            self.flat = spaces.MultiDiscrete(high - low + 1, start=low)
        self._flat_bounds = action_bounds(self.flat, ConfigError)

    def checked(self, actions: Any, count: int, name: str) -> NDArray[Any]:
        """``count`` valid rows, from rows or from a batch that is nested like the space."""
        if self.flat is self.space or not isinstance(actions, Mapping | tuple):
            return _checked(actions, self.flat, self._flat_bounds, count, name)
        columns = [
            _checked(leaf.find(actions, name), leaf.space, bounds, count, name + leaf.place).reshape(count, -1)
            for leaf, bounds in zip(self.leaves, self._bounds, strict=True)
        ]
        return np.concatenate(columns, axis=1, dtype=self.flat.dtype, casting="unsafe")

    def split(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """A fresh array for each leaf. A discrete leaf of a Box row takes its nearest value."""
        if self.flat is self.space:
            return [rows.copy()]
        parts = []
        for leaf, bounds in zip(self.leaves, self._bounds, strict=True):
            part = rows[:, leaf.start : leaf.start + leaf.size]
            if bounds and not self._flat_bounds:
                part = np.clip(np.rint(part), *bounds)
            parts.append(part.astype(leaf.space.dtype).reshape(len(rows), *leaf.space.shape))
        return parts

    def each(self, rows: NDArray[Any]) -> list[Any]:
        """One action of the original space for each row."""
        columns = [
            list(part) if isinstance(leaf.space, spaces.Discrete) else [part[i, ...] for i in range(len(part))]
            for leaf, part in zip(self.leaves, self.split(rows), strict=True)
        ]
        if self.flat is self.space:
            return columns[0]
        return [nest(self.space, iter(values)) for values in zip(*columns, strict=True)]


def _checked(actions: Any, space: Any, bounds: Any, count: int, name: str) -> NDArray[Any]:
    values = actions if type(actions) is np.ndarray and actions.dtype.kind in "biuf" else real_array(actions, name)
    if values.shape != (count, *space.shape):
        raise ArgumentError(
            f"{name} must have shape {(count, *space.shape)}, one row for each of {count} environments "
            f"in {space}, but the shape is {values.shape}"
        )
    if bounds is None:
        with np.errstate(over="ignore"):
            good = np.isfinite(values.astype(space.dtype, copy=False))
    else:
        low, high = bounds[0].reshape(space.shape), bounds[1].reshape(space.shape)
        good = (values >= low) & (values <= high)
        if values.dtype.kind == "f":
            good &= values == np.floor(values)
    if np.count_nonzero(good) == good.size:
        return values
    place = first(~good)
    takes = f"finite {space.dtype} actions"
    if bounds is not None:
        takes = f"whole numbers from {low[place[1:]]} to {high[place[1:]]}"
    raise ArgumentError(f"{name}{subscript(place)} is {values[place]!s}, but the environment takes {takes}")
