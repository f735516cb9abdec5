"""Lays the values of nested spaces out as flat rows, and takes the rows apart again."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import DTypeLike, NDArray

from operant._utils.actions import invalid_action, wrong_shape
from operant._utils.spaces import ARRAY_SPACES, Bounds, action_bounds, flat_bounds, nest, record_layout, space_tree
from operant._utils.trees import KeyPath, paths, subscripts
from operant.adapters._custom_spaces import standard_leaf
from operant.engine import ArgumentError, ConfigError
from operant.engine.arguments import real_array


class Leaf:
    """One array of a nested value. Text is an array of code points, padded with zeros."""

    def __init__(self, space: Space[Any], path: KeyPath = ()) -> None:
        self.is_text = isinstance(space, spaces.Text)
        if isinstance(space, spaces.Text):
            space = spaces.Box(0, sys.maxunicode, (max(1, space.max_length),), np.int32)
        self.space, self.shape, self.dtype = space, space.shape or (), np.dtype(space.dtype)
        self.size = math.prod(self.shape)
        self.path, self.subscripts = path, subscripts(path)
        self.start = 0  # in bytes for observations, in columns for actions

    def find(self, nested: Any, name: str) -> Any:
        try:
            for key in self.path:
                nested = nested[key]
        except (LookupError, TypeError):
            raise ArgumentError(f"{name}{self.subscripts} is missing") from None
        return nested


class Packing:
    """The leaves of ``space``, and the space of its rows, ``flat``."""

    flat: Any
    leaves: list[Leaf]

    def __init__(self, space: Space[Any], name: str, observed: bool) -> None:
        self.space, self.leaves = space, []
        for path, part in paths(space_tree(space)):
            if observed:
                part = standard_leaf(part)
            if not isinstance(part, (*ARRAY_SPACES, spaces.Text) if observed else ARRAY_SPACES):
                raise ConfigError(
                    f"{name}{subscripts(path)} is {part!r:.200}, and a {type(part).__name__} does not fit a row of "
                    "fixed size. The spaces that do are Box, Discrete, MultiDiscrete, MultiBinary, and any Dict "
                    "or Tuple of them. Observations may also be Text, or a custom space with a shape and a numeric "
                    "dtype, or with the dtype str."
                )
            self.leaves.append(Leaf(part, path))
        self.record, offsets = record_layout(nest(space, (np.dtype((leaf.dtype, leaf.shape)) for leaf in self.leaves)))
        for leaf, offset in zip(self.leaves, offsets, strict=True):
            leaf.start = offset
        if not self.record.itemsize:
            raise ConfigError(f"{name} must hold some value, but is {space}")

    def joined_bounds(self, dtype: DTypeLike) -> Bounds:
        """The bounds of all the leaves, end to end."""
        lows, highs = zip(*(flat_bounds(leaf.space) for leaf in self.leaves), strict=True)
        return np.concatenate(lows, dtype=dtype, casting="unsafe"), np.concatenate(highs, dtype=dtype, casting="unsafe")


class ObservationPacking(Packing):
    """A Box stays as it is. Anything else is a flat Box of its leaves' common dtype, or else of bytes."""

    def __init__(self, space: Space[Any], name: str) -> None:
        super().__init__(space, name, observed=True)
        dtype, *others = {leaf.dtype for leaf in self.leaves}
        self.as_bytes = bool(others)
        if isinstance(space, spaces.Box):
            self.flat = space
        elif self.as_bytes:
            self.flat = spaces.Box(0, 255, (self.record.itemsize,), np.uint8)
        else:
            self.flat = spaces.Box(*self.joined_bounds(dtype), dtype=dtype.type)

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
            if is_tensor:
                rows = rows.contiguous()
            elif rows.strides[-1] != 1:
                rows = rows.copy()
        parts, unit = [], self.flat.dtype.itemsize
        for leaf in self.leaves:
            part = rows[..., leaf.start // unit : (leaf.start + leaf.size * leaf.dtype.itemsize) // unit]
            if self.as_bytes:
                part = part.view(getattr(sys.modules["torch"], leaf.dtype.name) if is_tensor else leaf.dtype)
            parts.append(part.reshape(shape[:-1] + leaf.shape))
        return parts

    def pack(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """New rows, from a batch of each leaf."""
        rows = np.zeros((len(parts[0]), *self.flat.shape), self.flat.dtype)
        for target, part in zip(self.split(rows), parts, strict=True):
            target[...] = part
        return rows

    def unpack(self, rows: Any) -> Any:
        parts = self.split(rows)
        for k, leaf in enumerate(self.leaves):
            if leaf.is_text and isinstance(parts[k], np.ndarray):  # a tensor keeps the code points
                parts[k] = np.ascontiguousarray(parts[k], np.int32).view(f"U{leaf.size}")[..., 0]
        return nest(self.space, iter(parts))


class ActionPacking(Packing):
    """A plain space stays as it is. A nested one is a MultiDiscrete or, if some leaf is a Box, a Box."""

    def __init__(self, space: Space[Any], name: str) -> None:
        super().__init__(space, name, observed=False)
        column = 0
        for leaf in self.leaves:
            leaf.start = column
            column += leaf.size
        self._bounds = [action_bounds(leaf.space, ConfigError) for leaf in self.leaves]
        if isinstance(space, ARRAY_SPACES):
            self.flat = space
        elif any(isinstance(leaf.space, spaces.Box) for leaf in self.leaves):
            fits_float32 = all(
                np.abs(bounds).max() <= 2**24 if bounds else leaf.dtype.itemsize <= 4
                for leaf, bounds in zip(self.leaves, self._bounds, strict=True)
            )
            dtype = np.float32 if fits_float32 else np.float64
            self.flat = spaces.Box(*self.joined_bounds(dtype), dtype=dtype)
        else:
            low, high = self.joined_bounds(np.int64)
            self.flat = spaces.MultiDiscrete(high - low + 1, start=low)
        self._row, self._row_bounds = Leaf(self.flat), action_bounds(self.flat, ConfigError)

    def checked(self, actions: Any, count: int, name: str) -> NDArray[Any]:
        """``count`` valid rows, from rows or from a batch that is nested like the space."""
        if self.flat is self.space or not isinstance(actions, Mapping | tuple):
            return _checked(actions, self._row, self._row_bounds, count, name)
        columns = [
            _checked(leaf.find(actions, name), leaf, bounds, count, name + leaf.subscripts).reshape(count, -1)
            for leaf, bounds in zip(self.leaves, self._bounds, strict=True)
        ]
        return np.concatenate(columns, axis=1, dtype=self.flat.dtype, casting="unsafe")

    def checked_one(self, action: Any, name: str) -> NDArray[Any]:
        """A copy of one valid row."""
        return np.array(_checked(action, self._row, self._row_bounds, None, name))

    def split(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """A fresh array for each leaf. A discrete leaf of a Box row takes its nearest value."""
        if self.flat is self.space:
            return [rows.copy()]
        parts = []
        for leaf, bounds in zip(self.leaves, self._bounds, strict=True):
            part = rows[:, leaf.start : leaf.start + leaf.size]
            if bounds and not self._row_bounds:
                part = np.clip(np.rint(part), *bounds)
            parts.append(part.astype(leaf.dtype).reshape(len(rows), *leaf.shape))
        return parts

    def unbatch(self, rows: NDArray[Any]) -> list[Any]:
        """One action of the original space for each row."""
        columns = [
            list(part) if isinstance(leaf.space, spaces.Discrete) else [part[i, ...] for i in range(len(part))]
            for leaf, part in zip(self.leaves, self.split(rows), strict=True)
        ]
        if self.flat is self.space:
            return columns[0]
        return [nest(self.space, iter(values)) for values in zip(*columns, strict=True)]


def _checked(actions: Any, leaf: Leaf, bounds: Bounds | None, count: int | None, name: str) -> NDArray[Any]:
    values = actions if type(actions) is np.ndarray and actions.dtype.kind in "biuf" else real_array(actions, name)
    wanted = leaf.shape if count is None else (count, *leaf.shape)
    if values.shape != wanted:
        row = None if count is None else f"each of {count} environments"
        raise ArgumentError(wrong_shape(name, values.shape, wanted, leaf.space, row))
    if message := invalid_action(values, name, leaf.shape, leaf.dtype, bounds, "the environment"):
        raise ArgumentError(message)
    return values
