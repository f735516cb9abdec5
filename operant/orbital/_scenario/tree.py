"""Records, and functions over every array in a nest of them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import unknown

_NUMBERS = (np.ndarray, np.number, np.bool_, int, float)


class Record:
    """An immutable bundle of named values. Records with equal arrays are equal."""

    def replace(self, **fields: Any) -> Self:
        """Return a copy with these fields changed."""
        for name in fields:
            if name not in vars(self):
                raise TypeError(unknown(f"{type(self).__name__} field", name, vars(self)))
        return type(self)(**vars(self) | fields)

    def __eq__(self, other: object) -> bool:
        return _equal(self, other)


class Opaque:
    """A dataclass that the functions here treat as a leaf."""


def _parts(node: Any) -> dict[Any, Any] | None:
    """A container's contents by key, or ``None`` for a leaf."""
    if isinstance(node, Record):
        return vars(node)
    if node is None or isinstance(node, _NUMBERS):
        return None
    if type(node) is dict:
        return node
    if type(node) in (tuple, list) or (isinstance(node, tuple) and hasattr(node, "_make")):
        return dict(enumerate(node))
    if dataclasses.is_dataclass(node) and not isinstance(node, type | Opaque):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def is_container(node: Any) -> bool:
    return _parts(node) is not None


def _rebuilt(like: Any, keys: Iterable[Any], values: Iterable[Any]) -> Any:
    if isinstance(like, Record):
        node = object.__new__(type(like))
        vars(node).update(zip(keys, values, strict=True))
        return node
    if isinstance(like, dict):
        return dict(zip(keys, values, strict=True))
    if isinstance(like, tuple | list):
        return getattr(like, "_make", type(like))(values)
    node = copy.copy(like)
    for key, value in zip(keys, values, strict=True):
        object.__setattr__(node, key, value)
    return node


def _columns(nodes: Sequence[Any]) -> dict[Any, list[Any]] | None:
    """What the nodes hold under each key, if they are containers of one kind."""
    first = _parts(nodes[0])
    if first is None or any(type(node) is not type(nodes[0]) for node in nodes):
        return None
    parts = [_parts(node) or {} for node in nodes]
    if any(part.keys() != first.keys() for part in parts):
        return None
    return {key: [part[key] for part in parts] for key in first}


def _equal(a: Any, b: Any) -> bool:
    if (columns := _columns([a, b])) is not None:
        return all(_equal(*pair) for pair in columns.values())
    if isinstance(a, Record) or isinstance(b, Record):
        return False
    return np.array_equal(a, b) if isinstance(a, np.ndarray) or isinstance(b, np.ndarray) else bool(a == b)


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply a function to every array or number in a nested structure, and return a structure of the results.

    Parameters
    ----------
    function : callable
        It is called with one array from each tree.
    tree : any
        A record such as a trajectory or a state, or a ``BySide``, dataclass, tuple, list or dict, nested to any depth.
        Anything else in it, such as ``None`` or a side, is kept as it is.
    *others : any
        More trees with the same structure.
    """
    if isinstance(tree, _NUMBERS):
        return function(tree, *others)
    if _parts(tree) is None:
        return function(tree, *others) if hasattr(tree, "__array__") else tree
    columns = _columns([tree, *others])
    if columns is None:
        found = ", ".join(f"{type(node).__name__}{list(_parts(node) or ())}" for node in (tree, *others))
        raise ValueError(f"the trees must have one structure, but at one place they hold {found}")
    return _rebuilt(tree, columns, [tree_map(function, *column) for column in columns.values()])


def map_children(function: Callable[[Any], Any], node: Any) -> Any:
    """A container with ``function`` applied to each thing directly in it. A leaf is returned as it is."""
    parts = _parts(node)
    return node if parts is None else _rebuilt(node, parts, map(function, parts.values()))


def row_of(tree: Any, index: Any) -> Any:
    return tree_map(lambda array: array[index], tree)


def unstack(tree: Any, count: int) -> list[Any]:
    """The tree of each world, from a tree whose arrays start with the batch axis."""
    if isinstance(tree, np.ndarray):
        return list(tree)
    if not (parts := _parts(tree)):
        return [tree] * count if parts is None else [copy.copy(tree) for _ in range(count)]
    columns = {key: unstack(part, count) for key, part in parts.items()}
    if not isinstance(tree, Record):
        return [_rebuilt(tree, columns, row) for row in zip(*columns.values(), strict=True)]
    # Field by field, which is several times faster, and a plain function needs a state for every world.
    records = [object.__new__(type(tree)) for _ in range(count)]
    for key, column in columns.items():
        for record, value in zip(records, column, strict=True):
            record.__dict__[key] = value
    return records


def stack(trees: Sequence[Any]) -> Any:
    """The reverse of ``unstack``. Where the trees differ in kind or shape, or hold no numbers, it has objects."""
    if all(tree is None for tree in trees):
        return None
    if (columns := _columns(trees)) is not None:
        return _rebuilt(trees[0], columns, [stack(column) for column in columns.values()])
    if all(isinstance(tree, _NUMBERS) for tree in trees) and len({getattr(tree, "shape", ()) for tree in trees}) == 1:
        return np.array(trees)
    return np.fromiter(trees, object, len(trees))


def stack_in_time(batches: Sequence[Any], count: int) -> Any:
    """One tree with axes batch and time, from a batch for each moment."""
    if all(batch is None for batch in batches):
        return None
    if (columns := _columns(batches)) is not None:
        return _rebuilt(batches[0], columns, [stack_in_time(column, count) for column in columns.values()])
    if not _alike_arrays(batches):
        batches = [np.fromiter(unstack(batch, count), object, count) for batch in batches]
    return np.stack(batches, axis=1)


def select(chosen: NDArray[np.bool_], new: Any, old: Any) -> Any:
    """A batch with the ``chosen`` worlds of ``new`` and the others of ``old``."""
    if chosen.all() or (new is None and old is None):
        return new
    if (columns := _columns([new, old])) is not None:
        return _rebuilt(new, columns, [select(chosen, *pair) for pair in columns.values()])
    if _alike_arrays([new, old]):
        return np.where(chosen.reshape(-1, *[1] * (new.ndim - 1)), new, old)
    pairs = zip(chosen, unstack(new, len(chosen)), unstack(old, len(chosen)), strict=True)
    return stack([first if take else second for take, first, second in pairs])


def _alike_arrays(values: Sequence[Any]) -> bool:
    return all(isinstance(value, np.ndarray) and value.shape == values[0].shape for value in values)


def leaves(tree: Any, path: str = "") -> dict[str, Any]:
    """Everything in a tree that is neither a container nor ``None``, by its dotted path."""
    if (parts := _parts(tree)) is None:
        return {} if tree is None else {path: tree}
    return {name: leaf for key, part in parts.items() for name, leaf in leaves(part, f"{path}.{key}").items()}
