"""Observations and actions as trees, whose branches are dicts and tuples and whose leaves have a row each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

Path = tuple[Any, ...]

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: tree_map(function, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, tuple):
        return tuple(tree_map(function, *branches) for branches in zip(tree, *others, strict=True))
    return function(tree, *others)


def paths(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf, after the keys that lead to it."""
    if isinstance(tree, Mapping | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from paths(branch, (*path, key))
    else:
        yield path, tree


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in paths(tree)]


def rebuild(tree: Any, values: Sequence[Any]) -> Any:
    """``tree`` with these leaves."""
    if not isinstance(tree, dict | tuple):
        return values[0]
    remaining = iter(values)
    return tree_map(lambda _: next(remaining), tree)


def space_tree(space: Space[Any]) -> Any:
    """The tree of a space's leaf spaces."""
    if isinstance(space, spaces.Dict):
        return {key: space_tree(branch) for key, branch in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(space_tree, space.spaces))
    return space


def objects(values: Sequence[Any]) -> np.ndarray[Any, Any]:
    """One row for each value, whatever it is."""
    return np.fromiter(values, object, len(values))


def _is_text(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, str)


def stack(rows: Iterable[Any]) -> Any:
    """One batch from single values, each copied before the next is drawn. Text becomes a list."""

    def own(value: Any) -> Any:
        return value if _is_text(value) else np.asarray(value.detach() if hasattr(value, "detach") else value).copy()

    def join(*values: Any) -> Any:
        return list(values) if _is_text(values[0]) else np.array(values)

    return tree_map(join, *[tree_map(own, row) for row in rows])


def take(tree: Any, rows: Any) -> Any:
    """A copy of these rows."""
    return tree_map(lambda leaf: leaf.take(rows, axis=0), tree)


def row_of(tree: Any, row: int) -> Any:
    return tree_map(lambda leaf: leaf[row], tree)


def own_row(tree: Any, row: int) -> Any:
    """One row, sharing no memory with the batch."""
    return tree_map(lambda leaf: str(leaf[row]) if leaf.dtype.kind == "U" else leaf[row].copy(), tree)


def count_rows(tree: Any) -> int:
    return len(next(paths(tree))[1])
