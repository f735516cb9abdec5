"""Compiles observation specs into plans that run inside the tiles."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Text
from numpy.typing import DTypeLike, NDArray

from operant.engine._observe.plan import Gather, Plan
from operant.engine._observe.sampler import Sampler
from operant.engine._state.field import Field, find_field
from operant.engine.errors import ObserveError
from operant.engine.geometry import IndexTable
from operant.engine.observation import ObsEntry, ObsSpec


@dataclass(frozen=True, eq=False)
class Part:
    """An entry, compiled. The table's offsets have a row for each output and a column for each slot pooled in it."""

    entry: ObsEntry
    field: Field
    table: IndexTable | None = None
    centres: NDArray[np.int32] | None = None  # where the kernel keeps each world's
    own_row: bool = False  # the field is one agent's part of another
    is_flag: bool = False  # whatever is not zero counts as 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of its values."""
        if self.entry.normalize:
            return np.dtype(np.float32)
        return np.dtype(bool) if self.is_flag else self.field.dtype

    @property
    def declared_bounds(self) -> tuple[Any, Any]:
        return (0, 1) if self.entry.normalize or self.is_flag else (self.field.low, self.field.high)

    @property
    def components(self) -> int:
        return math.prod(self.field.shape[1:])

    @property
    def length(self) -> int:
        return self.field.size if self.table is None else len(self.table.offsets) * self.components

    @property
    def centred(self) -> bool:
        return self.table is not None and self.table.origins is not None

    @property
    def lacks_centre(self) -> bool:
        return self.centred and self.centres is None

    def bound(self, side: int, widest: float, dtype: DTypeLike) -> NDArray[Any]:
        """The least (side 0) or greatest (side 1) of each value."""
        declared = self.declared_bounds[side]
        if self.table is None:
            return np.full(self.field.shape, widest if declared is None else declared, dtype)
        summed = self.entry.pool and self.entry.pool.kernel == "Sum" and not self.entry.normalize
        extreme = widest if declared is None or summed else (np.min, np.max)[side](np.append(declared, 0))
        return np.full(self.length, extreme, dtype)


def _compile(entry: ObsEntry, fields: Mapping[str, Field], agent: int, own_rows: Sequence[str], flags: bool) -> Part:
    try:
        source = find_field(fields, entry.field)
    except KeyError as error:
        raise ObserveError(f"cannot observe an {error.args[0]}") from None
    if source.geometry is None:
        if entry.region or entry.pool:
            raise ObserveError(f"{source.name} is not a field of a grid, so it takes no region or pool")
        own_row = source.by_agent and source.kind in own_rows
        is_flag = flags and source.is_flag and not entry.normalize
        return Part(entry, source.row(agent) if own_row else source, own_row=own_row, is_flag=is_flag)
    table = entry.region.compile(source.geometry.space) if entry.region else None
    grouped = entry.pool.group(table) if entry.pool else None
    if table is None:
        return Part(entry, source)
    cells, offsets = (np.ascontiguousarray(array, np.int32).reshape(-1) for array in (table.cells, table.offsets))
    origins = None if table.origins is None else np.ascontiguousarray(table.origins, np.int32)
    count, reach = source.geometry.space.cell_count, np.zeros(1) if origins is None else origins
    if (
        not (cells.size and offsets.size)
        or (origins is not None and origins.shape != (count,))
        or min(reach.min(), offsets.min() + 1, cells.min() + 1) < 0
        or cells.max() >= count
        or int(reach.max()) + max(0, int(offsets.max())) >= cells.size
    ):
        raise ObserveError(f"{entry.region!r} compiled to a table that is empty or points outside the space")
    offsets = offsets[:, None] if grouped is None else np.ascontiguousarray(grouped, np.int32)
    centres = None if source.geometry.centres is None else fields[source.geometry.centres].view[:, agent]
    return Part(entry, source, IndexTable(cells, offsets, origins), centres)


def compile_parts(spec: ObsSpec, fields: Mapping[str, Field], agent: int) -> list[Part]:
    """The entries as the agent with this number sees them."""
    return Observation(spec, agent=agent).parts(fields)


def make_plan(
    parts: Sequence[Part],
    dtype: DTypeLike,
    shape: tuple[int, ...],
    centres: NDArray[np.int32] | None = None,
    start: int = 0,
) -> Plan:
    """The parts joined from item ``start``: around their own centres, or once for each column of ``centres``."""
    sources, places, flags, windows, place = [], [], [], [], start
    for column in [None] if centres is None else centres.T:
        for part in parts:
            if part.table is None:
                sources.append((part.field, part.entry.normalize))
                places.append(place)
                flags.append(part.is_flag)
            else:
                around = part.centres if column is None else column
                windows.append((place, part, around if part.centred else None))
            place += part.length
    whole = Gather(sources, dtype, shape, places, flags)
    return Sampler(whole, windows) if windows else whole


def field_plan(source: Field) -> Plan:
    """One field as it is, in its own shape and dtype."""
    return Gather([(source, None)], bool if source.is_flag else source.dtype, source.shape)


def flag_plan(source: Field) -> Plan:
    """One field as flat booleans, which are true where it is not zero."""
    return Gather([(source, None)], bool, (source.size,))


@dataclass(frozen=True)
class Observation:
    """A spec, with how it is presented to an agent: as one array, which is flat unless it has a ``shape``."""

    spec: ObsSpec
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float32))
    low: Any = None
    high: Any = None
    shape: tuple[int, ...] | None = None
    agent: int = 0  # whose cell agent regions are centred on
    discrete: bool = False  # its space is Discrete for the shape (), and else MultiDiscrete; the dtype is int64
    own_rows: tuple[str, ...] = ("output",)  # the kinds of by_agent field of which it has only the agent's row
    flags: bool = False  # a bool field gives 0 or 1, in place of the C int that is stored
    text: tuple[str, ...] | None = None  # what a single environment shows for each value of a Discrete leaf

    def parts(self, fields: Mapping[str, Field]) -> list[Part]:
        return [_compile(entry, fields, self.agent, self.own_rows, self.flags) for entry in self.spec]

    def is_bounded(self, part: Part) -> bool:
        low, high = part.declared_bounds
        return (self.low is not None or low is not None) and (self.high is not None or high is not None)

    def plan(self, fields: Mapping[str, Field], start: int = 0, row_length: int | None = None) -> Plan:
        """With a ``row_length``, it writes from item ``start`` of flat rows that long, and leaves the rest alone."""
        parts = self._checked_parts(fields)
        shape = self._shape(parts)
        if row_length is not None and not 0 <= start <= row_length - math.prod(shape):
            raise ObserveError(f"{_names(parts)} does not fit a row of {row_length} values from place {start}")
        if row_length is None:
            return make_plan(parts, self.dtype, shape)
        return make_plan(parts, self.dtype, (row_length,), start=start)

    def space(self, fields: Mapping[str, Field]) -> Box | Discrete | MultiDiscrete | Text:
        if self.text is not None:
            lengths = [len(string) for string in self.text]
            return Text(max(lengths), min_length=min(lengths), charset="".join(sorted(set("".join(self.text)))))
        low, high = self.bounds(fields)
        if not self.discrete:
            return Box(low, high, dtype=self.dtype.type)
        sizes = high.astype(object) - low.astype(object) + 1
        if np.min(sizes) < 1 or np.max(sizes) >= 2**63:
            raise ObserveError(f"{_names(self.parts(fields))} cannot be discrete with the bounds {low} and {high}")
        return MultiDiscrete(high - low + 1, start=low) if low.shape else Discrete(int(sizes), start=int(low))

    def bounds(self, fields: Mapping[str, Field]) -> tuple[NDArray[Any], NDArray[Any]]:
        """The least and the greatest of each value, in its shape and dtype."""
        parts, bounds = self.parts(fields), []
        shape = self._shape(parts)
        for side, (given, widest) in enumerate(zip((self.low, self.high), _range(self.dtype), strict=True)):
            if given is None:
                each = [part.bound(side, widest, self.dtype) for part in parts]
                bounds.append(np.concatenate(each, axis=None).reshape(shape))
                continue
            try:
                bounds.append(np.full(shape, given, self.dtype))
            except (TypeError, ValueError, OverflowError):
                raise ObserveError(
                    f"{('low', 'high')[side]} for {_names(parts)} must be a {self.dtype} or an array of them with "
                    f"shape {shape}, but is {given!r:.80}"
                ) from None
        return bounds[0], bounds[1]

    def _shape(self, parts: Sequence[Part]) -> tuple[int, ...]:
        length = sum(part.length for part in parts)
        if self.shape is not None and math.prod(self.shape) != length:
            raise ObserveError(
                f"the observation of {_names(parts)} has {length} values, which cannot take the shape {self.shape}"
            )
        return (length,) if self.shape is None else tuple(self.shape)

    def _checked_parts(self, fields: Mapping[str, Field]) -> list[Part]:
        parts = self.parts(fields)
        for part in parts:
            found = "normalized" if part.entry.normalize else "a region" if part.table else part.dtype
            if self.discrete and (part.dtype.kind == "f" or not self.is_bounded(part)):
                raise ObserveError(
                    f"a discrete observation takes integers with a low and a high, but {part.field.name} is "
                    f"{found if part.dtype.kind == 'f' else 'not bounded'}"
                )
            if not self._holds(part):
                raise ObserveError(
                    f"an observation of dtype {self.dtype} takes only {self.dtype} fields, or integer fields whose "
                    f"bounds fit it, but {part.field.name} is {found}. Use float32."
                )
            if part.lacks_centre:
                raise ObserveError(f"{part.entry.region!r} needs the agents' positions, but this environment has none")
        return parts

    def _holds(self, part: Part) -> bool:
        """Whether a plan can give the part's values in this dtype."""
        if self.dtype == np.float32:
            return True
        if part.entry.normalize or part.table or not self.dtype.isnative:
            return False
        if self.dtype in (part.dtype, np.float64):
            return True
        if self.dtype.kind not in "iu" or part.dtype.kind == "f":
            return False
        low, high = (
            next(bound for bound in candidates if bound is not None)
            for candidates in zip(part.declared_bounds, (self.low, self.high), _range(part.dtype), strict=True)
        )
        least, greatest = _range(self.dtype)
        return least <= int(np.min(low)) and int(np.max(high)) <= greatest


def _range(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "b":
        return 0, 1
    return (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _names(parts: Sequence[Part]) -> str:
    return ", ".join(part.field.name for part in parts)
