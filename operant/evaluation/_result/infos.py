"""Each episode's final info, as a column for each key."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant.adapters.internal import original_key
from operant.evaluation._result.plain import MAX_DEPTH, MAX_ITEMS, Plain, plain, unused_name

_SCALAR_TYPES = {bool: np.bool_, int: np.int64, float: np.float64}


@picklable
class InfoColumn(NamedTuple):
    """``values`` has a row for each episode: numbers of one dtype and shape, or else plain data as objects."""

    values: NDArray[Any]
    present: NDArray[np.bool_]

    @staticmethod
    def absent(dtype: np.dtype[Any], shape: tuple[int, ...], rows: int) -> InfoColumn:
        values = np.full(rows, None, object) if dtype.hasobject else np.zeros((rows, *shape), dtype)
        return InfoColumn(values, np.zeros(rows, bool))

    def take(self, rows: Any) -> InfoColumn:
        return InfoColumn(self.values[rows], self.present[rows])

    def item(self, row: int) -> Plain:
        return copy.deepcopy(self.values[row]) if self.values.dtype.hasobject else self.values[row].tolist()

    def masked(self) -> np.ma.MaskedArray[Any, Any]:
        absent = ~self.present.reshape(-1, *[1] * (self.values.ndim - 1))
        return np.ma.MaskedArray(self.values, np.broadcast_to(absent, self.values.shape))

    def as_objects(self) -> InfoColumn:
        if self.values.dtype == object:
            return self
        values = np.full(len(self.present), None, object)
        values[self.present] = objects(self.values[self.present].tolist())
        return InfoColumn(values, self.present)

    def as_numbers(self) -> InfoColumn:
        """The same column with a dtype, if its objects are all numbers of one type."""
        if self.values.dtype != object:
            return self
        found = self.values[self.present]
        kinds = set(map(type, found))
        if kinds == {int, float} and all(abs(each) <= 2**53 for each in found if type(each) is int):
            kinds = {float}  # as in a batch in which both are reported on one step
        if len(kinds) != 1 or (dtype := _SCALAR_TYPES.get(kinds.pop())) is None:
            return self
        values: NDArray[Any] = np.zeros(len(self.present), dtype)
        try:
            values[self.present] = found
        except OverflowError:
            return self
        return InfoColumn(values, self.present)


InfoColumns: TypeAlias = Mapping[str, InfoColumn]


def objects(values: Iterable[Plain]) -> NDArray[np.object_]:
    return np.fromiter(values, object)


def _is_numeric(values: object) -> bool:
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        return False
    return values.itemsize <= 8 and 0 < values.size <= MAX_ITEMS * len(values)


def _same_form(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return a.dtype == b.dtype and a.shape[1:] == b.shape[1:]


def _mask_of(info: Mapping[Any, Any], key: object) -> NDArray[np.bool_] | None:
    """Which worlds have reported a key. The masks themselves have none."""
    mask = info.get(f"_{key}")
    return mask if isinstance(mask, np.ndarray) and mask.dtype == bool and mask.ndim == 1 else None


def _world_value(values: Any, world: int, depth: int = 0) -> object:
    """One world's share of a column of a batched info, which may itself be a batched info."""
    if not isinstance(values, dict):
        return values[world]
    if depth > MAX_DEPTH:
        return "..."
    reported = (key for key in values if (mask := _mask_of(values, key)) is not None and mask[world])
    return {original_key(key): _world_value(values[key], world, depth + 1) for key in reported}


class FinalInfos:
    """Collects the infos of the steps on which episodes end."""

    def __init__(self, episodes: int) -> None:
        self._episodes = episodes
        self._names: dict[object, str] = {}  # by key
        self.so_far: dict[str, InfoColumn] = {}

    def record(self, at: NDArray[np.int64], info: Mapping[Any, Any], worlds: NDArray[np.intp]) -> None:
        """Keep these worlds' shares of a batched ``info``, as the rows ``at``."""
        for key, values in info.items():
            mask = _mask_of(info, key)
            if mask is None:
                continue
            reported, rows, chosen = mask[worlds], at, worlds
            if not reported.all():
                rows, chosen = at[reported], worlds[reported]
            if not len(rows):
                continue
            if _is_numeric(values):
                self._store(original_key(key), rows, values[chosen])
            else:
                copies = objects(plain(_world_value(values, world)) for world in chosen.tolist())
                self._store(original_key(key), rows, copies)

    def _store(self, key: object, rows: NDArray[np.int64], values: NDArray[Any]) -> None:
        name = self._names.get(key)
        if name is None:
            name = self._names[key] = unused_name(str(plain(key)), self.so_far)
            self.so_far[name] = _absent(values, self._episodes)
        column = self.so_far[name]
        if not _same_form(column.values, values):
            column = self.so_far[name] = column.as_objects()
            values = objects(values.tolist())
        column.values[rows], column.present[rows] = values, True

    def columns(self, finished: NDArray[np.bool_]) -> InfoColumns:
        if finished.all():
            return _settled(self.so_far)
        return _settled({name: column.take(finished) for name, column in self.so_far.items()})


def _absent(like: NDArray[Any], rows: int) -> InfoColumn:
    return InfoColumn.absent(like.dtype, like.shape[1:], rows)


def _settled(columns: InfoColumns) -> InfoColumns:
    """In a form that does not depend on the order in which the episodes ended."""
    return {name: columns[name].as_numbers() for name in sorted(columns) if columns[name].present.any()}


def join_infos(parts: Sequence[InfoColumns], lengths: Sequence[int]) -> InfoColumns:
    """The infos of several results, one after the other."""
    joined = {}
    for name, first in {name: column for part in parts for name, column in part.items()}.items():
        columns = [part.get(name) or _absent(first.values, rows) for part, rows in zip(parts, lengths, strict=True)]
        if not all(_same_form(column.values, first.values) for column in columns):
            columns = [column.as_objects() for column in columns]
        joined[name] = InfoColumn(*map(np.concatenate, zip(*columns, strict=True)))
    return _settled(joined)
