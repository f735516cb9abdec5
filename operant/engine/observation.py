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
    """Reduces square windows of a region to one value each, for the ``pool`` of an ``ObsEntry``.

    It needs an agent region, such as ``operant.lattice.AgentRect``, on a grid with two coordinates. The windows start
    at the first slot of the region's box and never overhang it, so a side of length ``s`` gives
    ``(s - size) // stride + 1`` outputs. Only valid slots take part, and an output is valid if any did. The windows
    may read at most ``2**26`` slots in all.

    Parameters
    ----------
    kernel : {"Mean", "Max", "Min", "Sum"}
        The reduction, in any letter case. ``"Max"`` and ``"Min"`` treat NaN as invalid.
    size : int
        The length of a window's side.
    stride : int, optional
        The distance from one window to the next. By default it is ``size``.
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
        """Return the offsets of an ``IndexTable``, with a row for each window. The engine calls this."""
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
    """One field's part of an observation, for an ``ObsSpec`` or for ``Kernel.observes``.

    Parameters
    ----------
    field : str or int
        The field's name or id. An id is its place among a lattice's fields, or else in the order of declaration.
    region : Region, optional
        Which cells of a lattice's field to show, such as ``operant.lattice.AgentDisk(3)``. Each place in the region
        is a slot, which gives all its cell's components in turn. A slot beyond the grid is invalid, and has the value
        0. By default the whole field is shown.
    pool : Pool, optional
        How to reduce windows of an agent region.
    normalize : (float, float), optional
        A range, ``(min, max)``, that is mapped to 0 to 1. Values outside it are clamped, and equal bounds give 0. It
        applies after pooling, and only to valid slots.
    """

    field: str | int
    region: Region | None = None
    _: KW_ONLY
    pool: Pool | None = None
    normalize: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.field, str) and not is_integer(self.field):
            raise ObserveError(
                f"a field must be given by name or id, but this is {self.field!r:.80}. "
                'Pass each name on its own, as in observes("x", "y").'
            )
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
    """A list of fields to observe, in place of an environment's own observation.

    Give it to ``operant.make`` or ``BatchedEngine`` as ``obs_spec``. Its entries are flattened and joined in order,
    as float32. It is compiled once, and runs inside the step while each world is still in cache.

    Parameters
    ----------
    entries : iterable of ObsEntry, str or int
        A bare name or id stands for the whole of that field.

    Raises
    ------
    ObserveError
        If an entry is not valid. One that does not fit the environment is refused when the batch is built.

    Examples
    --------
    >>> import operant
    >>> spec = operant.ObsSpec(["theta", operant.ObsEntry("x", normalize=(-2.4, 2.4))])
    >>> obs, info = operant.make("CartPole-v1", num_envs=8, obs_spec=spec).reset()
    >>> obs.shape
    (8, 2)
    """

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
    """One array of a kernel's observation, for ``Kernel.observes``.

    It may be the whole observation, or a leaf of a dict or a tuple. There, a bare name or an ``ObsEntry`` stands for
    an ``ObsLeaf`` of that one entry. By default the entries decide its space:

    | Entries | Space |
    |---|---|
    | An integer scalar with ``low`` and ``high`` | ``Discrete``, starting at ``low`` |
    | A ``bool`` scalar | ``Discrete(2)`` |
    | Any other field | A ``Box`` with the field's shape, dtype and bounds |
    | ``"action_mask"``, after ``self.action_mask()`` | An int8 ``Box`` from 0 to 1 |
    | An ``ObsEntry`` with ``normalize`` or a region | A float32 ``Box``, which is flat for a region |
    | Several entries | A ``Box`` with them flattened and joined, as float32 if their dtypes differ |

    A batch of ``Discrete`` values is int64, and an environment from ``gym.make`` gives a Python ``int``. Of a
    ``by_agent`` output or info, each agent gets its own row.

    Parameters
    ----------
    *entries : str or ObsEntry
        The fields.
    low, high : number or array, optional
        The bounds of the space, in place of the fields' own.
    shape : int or tuple of int, optional
        The shape of the space, in place of the fields' own.
    dtype : dtype, optional
        Makes it a ``Box`` of float32, float64, or an integer type that can hold the bounds.
    discrete : bool, optional
        False makes an integer scalar a ``Box``, which suits a count. True makes an array of bounded integers
        ``MultiDiscrete``.
    text : sequence of str, optional
        A string for each value of a ``Discrete`` leaf that starts at 0. A single environment then observes that
        string, in a ``Text`` space. A batch cannot, and is refused.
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
