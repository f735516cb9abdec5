"""Says what to observe, and compiles it into a plan that runs inside the parallel loop."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from operant.engine._arguments import is_integer
from operant.engine._field import Field
from operant.engine._plan import Gather, Plan
from operant.engine.errors import ObserveError, unknown


@dataclass(frozen=True)
class ObsEntry:
    """One field's part of an observation.

    Parameters
    ----------
    field : str or int
        The field's name, or its place in the order of declaration.
    normalize : (min, max), optional
        Map this range to 0..1, and clamp what lies outside. Equal bounds give 0.
    """

    field: str | int
    _: KW_ONLY
    normalize: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.field, str) and not is_integer(self.field):
            raise ObserveError(f"a field is given by name or id, but this is {self.field!r}")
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
    if is_integer(key) and 0 <= key < len(fields):
        return list(fields.values())[key]
    if not isinstance(key, str) or key not in fields:
        raise KeyError(unknown("field", key, fields))
    return fields[key]


@dataclass(frozen=True)
class Observation:
    """A spec, with how it is presented to an agent."""

    spec: ObsSpec
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float32))
    low: Any = None
    high: Any = None
    shape: tuple[int, ...] | None = None

    def _sources(self, fields: Mapping[str, Field]) -> list[tuple[Field, tuple[float, float] | None]]:
        try:
            return [(find_field(fields, entry.field), entry.normalize) for entry in self.spec]
        except KeyError as error:
            raise ObserveError(f"cannot observe an {error.args[0]}") from None

    def plan(self, fields: Mapping[str, Field]) -> Plan:
        sources = self._sources(fields)
        for source, normalize in sources:
            if self.dtype != np.float32 and (source.dtype != self.dtype or normalize):
                raise ObserveError(
                    f"a {self.dtype} observation takes only {self.dtype} fields as they are, but "
                    f"{source.name} is {'normalized' if normalize else source.dtype}. Use float32."
                )
        length = sum(source.size for source, _ in sources)
        if self.shape is not None and math.prod(self.shape) != length:
            raise ObserveError(f"the observation has {length} values, which cannot take the shape {self.shape}")
        return Gather(sources, self.dtype, (length,) if self.shape is None else tuple(self.shape))

    def space(self, fields: Mapping[str, Field]) -> Box:
        widest = (-np.inf, np.inf) if self.dtype.kind == "f" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        bounds = []
        for side, given in enumerate((self.low, self.high)):
            parts = []
            for source, normalize in self._sources(fields):
                declared = side if normalize else (source.low, source.high)[side]
                parts.append(np.full(source.shape, widest[side] if declared is None else declared, self.dtype))
            joined = np.concatenate(parts, axis=None).reshape(self.shape or -1)
            bounds.append(joined if given is None else np.full(joined.shape, given, self.dtype))
        return Box(bounds[0], bounds[1], dtype=self.dtype.type)
