"""Compiles observation specs into plans that run inside the tiles."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box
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
        declared = side if self.entry.normalize else (self.field.low, self.field.high)[side]
        if self.table is None:
            return np.full(self.field.shape, widest if declared is None else declared, dtype)
        summed = self.entry.pool and self.entry.pool.kernel == "Sum" and not self.entry.normalize
        extreme = widest if declared is None or summed else (np.min, np.max)[side](np.append(declared, 0))
        return np.full(self.length, extreme, dtype)


def _compile(entry: ObsEntry, fields: Mapping[str, Field], agent: int) -> Part:
    try:
        source = find_field(fields, entry.field)
    except KeyError as error:
        raise ObserveError(f"cannot observe an {error.args[0]}") from None
    if source.geometry is None:
        if entry.region or entry.pool:
            raise ObserveError(f"{source.name} does not lie on cells, so it takes no region or pool")
        if source.by_agent and source.kind == "output":
            return Part(entry, source.row(agent), own_row=True)
        return Part(entry, source)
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
    return [_compile(entry, fields, agent) for entry in spec]


def make_plan(
    parts: Sequence[Part], dtype: DTypeLike, shape: tuple[int, ...], centres: NDArray[np.int32] | None = None
) -> Plan:
    """The parts joined: once around their own centres, or once for each column of ``centres``."""
    sources, places, windows, place = [], [], [], 0
    for column in [None] if centres is None else centres.T:
        for part in parts:
            if part.table is None:
                sources.append((part.field, part.entry.normalize))
                places.append(place)
            else:
                around = part.centres if column is None else column
                windows.append((place, part, around if part.centred else None))
            place += part.length
    whole = Gather(sources, dtype, shape, places)
    return Sampler(whole, windows) if windows else whole


def field_plan(source: Field) -> Plan:
    """One field as it is, in its own shape and dtype."""
    return Gather([(source, None)], bool if source.is_flag else source.dtype, source.shape)


def flag_plan(source: Field) -> Plan:
    """One field as flat booleans, which are true where it is not zero."""
    return Gather([(source, None)], bool, (source.size,))


@dataclass(frozen=True)
class Observation:
    """A spec, with how it is presented to an agent."""

    spec: ObsSpec
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float32))
    low: Any = None
    high: Any = None
    shape: tuple[int, ...] | None = None
    agent: int = 0  # whose cell agent regions are centred on

    def plan(self, fields: Mapping[str, Field]) -> Plan:
        parts = compile_parts(self.spec, fields, self.agent)
        for part in parts:
            source, changed = part.field, part.entry.normalize or part.table
            if self.dtype != np.float32 and (source.dtype != self.dtype or changed):
                raise ObserveError(
                    f"a {self.dtype} observation takes only {self.dtype} fields as they are, but "
                    f"{source.name} is {'normalized' if part.entry.normalize else source.dtype}. Use float32."
                )
            if part.lacks_centre:
                raise ObserveError(f"{part.entry.region!r} needs an agent's cell, but this environment keeps none")
        length = sum(part.length for part in parts)
        if self.shape is not None and math.prod(self.shape) != length:
            raise ObserveError(f"the observation has {length} values, which cannot take the shape {self.shape}")
        return make_plan(parts, self.dtype, (length,) if self.shape is None else tuple(self.shape))

    def space(self, fields: Mapping[str, Field]) -> Box:
        widest = (-np.inf, np.inf) if self.dtype.kind == "f" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        parts, bounds = compile_parts(self.spec, fields, self.agent), []
        for side, given in enumerate((self.low, self.high)):
            each = [part.bound(side, widest[side], self.dtype) for part in parts]
            joined = np.concatenate(each, axis=None).reshape(self.shape or -1)
            bounds.append(joined if given is None else np.full(joined.shape, given, self.dtype))
        return Box(bounds[0], bounds[1], dtype=self.dtype.type)
