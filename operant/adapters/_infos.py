"""Between one info dict for each environment and Gymnasium's batched form."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant.engine.internal import Layout

Info: TypeAlias = dict[Any, Any]

_FIXED_SIZE = {bool, float, *(np.dtype(code).type for code in "?bhilqBHILQefdgFDG")}
_NUMERIC = {*_FIXED_SIZE, int, np.ndarray}
_EXACT_IN_FLOAT = 2**53
# From this depth on, a dict that was met before is kept as an object, so that one that holds itself does not loop.
_REPEAT_DEPTH = 4


class _Alias(str):
    """The name in a batched info of a ``key`` whose own name is taken."""

    key: object

    def __new__(cls, name: str, key: object) -> Self:
        alias = super().__new__(cls, name)
        alias.key = key
        return alias

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def _stacked(values: list[Any], types: set[type]) -> NDArray[Any] | None:
    """Numbers, or arrays of one shape, in one dtype. ``None`` if that would change a value."""
    try:
        stacked = np.array(values)
    except ValueError:  # their shapes differ
        return None
    kind = stacked.dtype.kind
    if kind not in "biufc":
        return None
    if kind == "b" or (len(types) == 1 and (types <= _FIXED_SIZE or (kind in "iu" and int in types))):
        return stacked
    kinds = [value.dtype.kind if type(value) is np.ndarray else np.dtype(type(value)).kind for value in values]
    if "b" in kinds:  # True is not 1
        return None
    if kind in "iu" or ("i" not in kinds and "u" not in kinds):
        return stacked
    if "f" not in kinds and "c" not in kinds:  # NumPy makes floats of int64 beside uint64
        exact = np.array([np.asarray(value).tolist() for value in values], object)
        for dtype in np.int64, np.uint64:
            if ((exact >= np.iinfo(dtype).min) & (exact <= np.iinfo(dtype).max)).all():
                return exact.astype(dtype)
        return None
    integers = stacked[[own in "iu" for own in kinds]].astype(complex)
    return stacked if (np.abs(integers) < _EXACT_IN_FLOAT).all() else None


def _column(rows: list[int], values: list[Any], types: set[type], count: int) -> NDArray[Any]:
    if types <= _NUMERIC and (stacked := _stacked(values, types)) is not None:
        if len(rows) == count:
            return stacked
        column = np.zeros((count, *stacked.shape[1:]), stacked.dtype)
        column[rows] = stacked
        return column
    column = np.full(count, 0 if types <= _NUMERIC and np.ndarray not in types else None, object)
    for row, value in zip(rows, values, strict=True):
        column[row] = value
    return column


def _names(keys: Iterable[Any], reserved: Collection[str]) -> dict[Any, Any]:
    """A name for each key, such that no value can be taken for a mask, nor any mask for a value."""
    taken = {*reserved, *(f"_{name}" for name in reserved)}

    def claim(name: Any) -> bool:
        is_like_a_mask = isinstance(name, str) and name.startswith("_") and name[1:] in taken
        if is_like_a_mask or not taken.isdisjoint((name, f"_{name}", f"__{name}")):
            return False
        taken.update((name, f"_{name}"))
        return True

    ordered = sorted(keys, key=lambda key: (len(str(key)), not isinstance(key, str)))
    names = {key: key for key in ordered if claim(key)}
    for key in ordered:
        if key not in names:
            name = f"{key}_"
            while not claim(name):
                name += "_"
            names[key] = _Alias(name, key)
    return names


def batch_infos(infos: Iterable[tuple[int, Info]], count: int, reserved: Collection[str] = ()) -> Info:
    """Each key's values as ``count`` rows, beside a mask ``_key``, from pairs of a row and its info, in order.

    A key gains an underscore at its end if its name is that of a mask, or is ``reserved`` for the caller.
    """
    root: Info = {}
    waiting = [(root, infos, 1)]  # it grows as nested dicts are found
    met: set[int] = set()
    for batched, pairs, depth in waiting:
        by_key: dict[Any, tuple[list[int], list[Any]]] = {}
        for row, info in pairs:
            for key, value in info.items():
                rows, values = by_key.get(key) or by_key.setdefault(key, ([], []))
                rows.append(row)
                values.append(value)
        names = None
        for key in by_key:
            if type(key) is not str or key[:1] == "_" or key in reserved:
                names = _names(by_key, reserved)
                break
        for key, (rows, values) in by_key.items():
            name, types = names[key] if names else key, set(map(type, values))
            nested = isinstance(values[0], dict) and all(issubclass(each, dict) for each in types)
            if nested and (depth < _REPEAT_DEPTH or met.isdisjoint(map(id, values))):
                met.update(map(id, values))
                batched[name] = {}
                waiting.append((batched[name], zip(rows, values, strict=True), depth + 1))
            else:
                batched[name] = _column(rows, values, types, count)
            mask = batched[f"_{name}"] = np.zeros(count, bool)
            mask[... if len(rows) == count else rows] = True
        reserved = ()
    return root


def original_key(name: Any) -> Any:
    """The environment's own key for a name in a batched info."""
    return name.key if type(name) is _Alias else name


def python_scalar(value: object) -> object:
    """A NumPy scalar as Python's, unless that would lose its meaning, as a date's."""
    return value.item() if isinstance(value, np.generic) and value.dtype.kind in "biufcSU" else value


def split_infos(batched: Info, count: int) -> list[Info]:
    """Each world's share, with Python scalars. Keys without a mask, the masks among them, are left out."""
    roots: list[Info] = [{} for _ in range(count)]
    waiting = [(batched, roots)]  # it grows as nested dicts are found
    for branch, infos in waiting:
        for name, column in branch.items():
            if (mask := branch.get(f"_{name}")) is None:
                continue
            if isinstance(column, dict):
                nested, column = column, [{} for _ in range(count)]
                waiting.append((nested, column))
            elif column.ndim > 1:
                column = column.copy()
            elif column.dtype == object:
                column = [python_scalar(value) for value in column]
            else:
                column = column.tolist()
            key = original_key(name)
            for row in mask.nonzero()[0].tolist():
                infos[row][key] = column[row]
    return roots


def split_agents(infos: list[Info], layout: Layout) -> list[Info]:
    """Each agent's share of each native world's info, agent by agent. What belongs to a world goes to them all."""
    fields = layout.fields
    return [
        {name: value[a] if fields[name].by_agent else value for name, value in info.items()}
        for a in range(len(layout.agents))
        for info in infos
    ]
