"""Nested values, such as observations and actions. Mappings and tuples are branches, and all else is a leaf."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

KeyPath: TypeAlias = tuple[Any, ...]


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """A tree of ``function`` applied to each leaf, and to the matching leaves of ``others``."""
    if isinstance(tree, Mapping):
        return {key: tree_map(function, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, tuple):
        return tuple(tree_map(function, *branches) for branches in zip(tree, *others, strict=True))
    return function(tree, *others)


def paths(tree: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each leaf, after the keys that lead to it."""
    if isinstance(tree, Mapping | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from paths(branch, (*path, key))
    else:
        yield path, tree


def subscripts(path: KeyPath) -> str:
    """The keys as they would be written after a name."""
    return "".join(f"[{key!r}]" for key in path)


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in paths(tree)]


def unflatten(tree: Any, values: Sequence[Any]) -> Any:
    """A tree with the branches of ``tree`` and these leaves."""
    if not isinstance(tree, dict | tuple):
        return values[0]
    remaining = iter(values)
    return tree_map(lambda _: next(remaining), tree)
