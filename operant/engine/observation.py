"""Says what to observe, and compiles it into a plan that runs inside the parallel loop."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike, NDArray

from operant.engine._field import Field
from operant.engine._plan import Gather, Plan
from operant.engine._sampler import Sampler
from operant.engine.arguments import is_integer, whole_number
from operant.engine.errors import ObserveError, unknown
from operant.engine.geometry import IndexTable, Region

_POOLS = {name.lower(): name for name in ("Mean", "Max", "Min", "Sum")}
_MOST_POOLED = 2**26


@dataclass(frozen=True)
class Pool:
    """Reduces square windows of an agent region to one value each, from their valid slots.

    Parameters
    ----------
    kernel : "Mean", "Max", "Min" or "Sum"
    size : int
    stride : int, optional
        By default ``size``.
    """

    kernel: str
    size: int
    stride: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, str) or self.kernel.lower() not in _POOLS:
            raise ObserveError(unknown("pool", self.kernel, _POOLS.values()))
        size = whole_number(self.size, "a pool's size", 1, 2**31, ObserveError)
        stride = whole_number(size if self.stride is None else self.stride, "a pool's stride", 1, 2**31, ObserveError)
        vars(self).update(kernel=_POOLS[self.kernel.lower()], size=size, stride=stride)

    def group(self, table: IndexTable | None) -> NDArray[np.int32]:
        """The table's offsets, with a row for each window."""
        if table is None or table.origins is None or table.offsets.ndim != 2:
            raise ObserveError("pooling needs an agent region on a space with two coordinates")
        if self.size > min(table.offsets.shape):
            raise ObserveError(f"a pool of size {self.size} does not fit a region of shape {table.offsets.shape}")
        windows = sliding_window_view(table.offsets, (self.size, self.size))[:: self.stride, :: self.stride]
        if windows.size > _MOST_POOLED:
            raise ObserveError(f"a pool may read {_MOST_POOLED:,} slots in all, but this one reads {windows.size:,}")
        return windows.reshape(-1, self.size**2)


@dataclass(frozen=True)
class ObsEntry:
    """One field's part of an observation.

    Parameters
    ----------
    field : str or int
        The field's name, or its place in the order of declaration.
    region : Region, optional
        Which cells to show, such as ``operant.lattice.AgentDisk(3)``. By default the whole field.
    pool : Pool, optional
    normalize : (min, max), optional
        Map this range to 0..1, and clamp what lies outside. Equal bounds give 0.
    """

    field: str | int
    region: Region | None = None
    _: KW_ONLY
    pool: Pool | None = None
    normalize: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.field, str) and not is_integer(self.field):
            raise ObserveError(f"a field is given by name or id, but this is {self.field!r}")
        if self.region is not None and (isinstance(self.region, type) or not isinstance(self.region, Region)):
            raise ObserveError(f"region must be a region such as AgentDisk(3), but is {self.region!r:.80}")
        if self.pool is not None and not isinstance(self.pool, Pool):
            raise ObserveError(f"pool must be a Pool, but is {self.pool!r:.80}")
        if self.normalize is not None:
            try:
                low, high = map(float, self.normalize)
            except (TypeError, ValueError):
                low = high = math.nan
            if not 0 <= high - low < math.inf:
                raise ObserveError(
                    f"normalize must be finite (min, max) with min <= max, but is {self.normalize!r} "
                    f"for field {self.field!r}"
                )
            object.__setattr__(self, "normalize", (low, high))


@dataclass(frozen=True, init=False)
class ObsSpec:
    """Entries to flatten and join, in order. A bare name stands for ``ObsEntry(name)``."""

    entries: tuple[ObsEntry, ...]

    def __init__(self, entries: Iterable[ObsEntry | str | int]) -> None:
        if isinstance(entries, str) or not isinstance(entries, Iterable):
            raise ObserveError(f"an ObsSpec takes a list of entries, but got {entries!r}")
        listed = tuple(entry if isinstance(entry, ObsEntry) else ObsEntry(entry) for entry in entries)
        if not listed:
            raise ObserveError("an ObsSpec needs at least one entry, but has none")
        object.__setattr__(self, "entries", listed)

    def __iter__(self) -> Iterator[ObsEntry]:
        return iter(self.entries)


def find_field(fields: Mapping[str, Field], key: Any) -> Field:
    """The field with this name or id, else a ``KeyError`` whose argument explains."""
    if is_integer(key):
        numbered = [field for field in fields.values() if field.geometry] or list(fields.values())
        if 0 <= key < len(numbered):
            return numbered[key]
    if not isinstance(key, str) or key not in fields:
        raise KeyError(unknown("field", key, [name for name in fields if not name.startswith("_")]))
    return fields[key]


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
