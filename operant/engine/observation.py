"""Says what to observe."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, DTypeLike, NDArray

from operant.engine.arguments import is_integer, whole_number
from operant.engine.errors import ObserveError, unknown
from operant.engine.geometry import IndexTable, Region

_POOLS = {name.lower(): name for name in ("Mean", "Max", "Min", "Sum")}
_MAX_POOLED = 2**26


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
        if windows.size > _MAX_POOLED:
            raise ObserveError(f"a pool may read {_MAX_POOLED:,} slots in all, but this one reads {windows.size:,}")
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


def checked_shape(shape: Any) -> tuple[int, ...] | None:
    if shape is None:
        return None
    return tuple(whole_number(size, "each size of a shape", 1, 2**40, ObserveError) for size in np.ravel(shape))


def _are_strings(values: object) -> bool:
    return isinstance(values, list | tuple) and bool(values) and all(isinstance(value, str) for value in values)


class ObsLeaf:
    """One array of a kernel's observation: a part of a dict or a tuple, or all of it.

    One field keeps its own shape, dtype and bounds, and an integer scalar with both bounds, or a ``bool``
    scalar, is ``Discrete``. Several entries are flattened and joined, as float32 if their dtypes differ.

    Parameters
    ----------
    *entries : field names or ObsEntry
    low, high : number or array, optional
        Replace the fields' bounds in the space.
    shape : tuple, optional
    dtype : optional
        Makes it a Box of floats, or of integers that can hold all that the bounds allow.
    discrete : bool, optional
        ``False`` makes an integer scalar a Box. ``True`` makes bounded integers with a shape ``MultiDiscrete``.
    text : sequence of str, optional
        For a Discrete leaf that starts at 0, a string for each value. A single environment then observes that
        string, in a ``Text`` space, and a batch is refused.
    """

    text: tuple[str, ...] | None = None  # older pickles have none of their own

    def __init__(
        self,
        *entries: ObsEntry | str | int,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        shape: int | tuple[int, ...] | None = None,
        dtype: DTypeLike | None = None,
        discrete: bool | None = None,
        text: Sequence[str] | None = None,
    ) -> None:
        if discrete is not None and not isinstance(discrete, bool | np.bool_):
            raise ObserveError(f"discrete must be True, False or None, but is {discrete!r:.80}")
        if discrete and dtype is not None:
            raise ObserveError(f"a discrete leaf is always int64, so it takes no dtype, but has {np.dtype(dtype)}")
        if text is not None and not _are_strings(text):
            raise ObserveError(f"text must be a list or a tuple of strings, but is {text!r:.80}")
        self.text = None if text is None else tuple(text)
        self.spec, self.low, self.high, self.shape = ObsSpec(entries), low, high, checked_shape(shape)
        self.dtype, self.discrete = None if dtype is None else np.dtype(dtype), discrete

    def __repr__(self) -> str:
        return f"ObsLeaf({', '.join(repr(entry.field) for entry in self.spec)})"
