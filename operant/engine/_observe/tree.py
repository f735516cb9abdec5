"""What one agent observes: a single array, or dicts and tuples of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete
from numpy.typing import DTypeLike

from operant._utils.spaces import record_layout, space_of_tree
from operant._utils.trees import KeyPath, paths, subscripts, unflatten
from operant._utils.validation import check_elements, real_array
from operant.engine._observe.compile import Observation, Part
from operant.engine._observe.plan import Packed, Plan
from operant.engine._state.field import Field
from operant.engine.errors import ObserveError
from operant.engine.observation import ObsEntry, ObsLeaf, ObsSpec, checked_shape


@contextmanager
def _naming(path: KeyPath) -> Iterator[None]:
    """Say which leaf an error is about."""
    try:
        yield
    except ObserveError as error:
        if not path:
            raise
        raise ObserveError(f"observation{subscripts(path)}: {error}") from None


@dataclass(frozen=True)
class ObservationTree:
    """``root`` is an ``Observation``, or dicts and tuples of them. Leaves are always in the order of its space."""

    root: Any

    def leaves(self) -> list[tuple[KeyPath, Observation]]:
        return list(paths(self.root))

    def each(self, function: Callable[[Observation], Any]) -> list[Any]:
        """``function`` of each leaf. An ``ObserveError`` gains the leaf's keys."""
        results = []
        for path, leaf in self.leaves():
            with _naming(path):
                results.append(function(leaf))
        return results

    def map(self, function: Callable[[Observation], Observation]) -> ObservationTree:
        """The same tree with each leaf replaced."""
        return ObservationTree(self.nest(self.each(function)))

    def nest(self, values: Sequence[Any]) -> Any:
        """A value for each leaf, nested as the leaves are."""
        return unflatten(self.root, values)

    @property
    def is_box(self) -> bool:
        return isinstance(self.root, Observation) and not self.root.discrete

    def parts(self, fields: Mapping[str, Field]) -> list[Part]:
        return [part for parts in self.each(lambda leaf: leaf.parts(fields)) for part in parts]

    def space(self, fields: Mapping[str, Field]) -> Space[Any]:
        return space_of_tree(self.nest(self.each(lambda leaf: leaf.space(fields))))

    def plans(self, fields: Mapping[str, Field]) -> list[Plan]:
        """One for each leaf, which writes that leaf's own array."""
        return self.each(lambda leaf: leaf.plan(fields))

    def plan(self, fields: Mapping[str, Field]) -> Plan:
        """One for all the leaves. A Box stays as it is, and anything else is packed as emulated observations are."""
        if self.is_box:
            return self.root.plan(fields)
        own = self.plans(fields)
        record, offsets = record_layout(self.nest([np.dtype((plan.dtype, plan.shape)) for plan in own]))
        placed = [
            leaf.plan(fields, offset // leaf.dtype.itemsize, record.itemsize // leaf.dtype.itemsize)
            for (_, leaf), offset in zip(self.leaves(), offsets, strict=True)
        ]
        dtype, *others = {plan.dtype for plan in own}
        dtype = np.dtype(np.uint8) if others else dtype
        has_gaps = record.itemsize > sum(plan.row_bytes for plan in own)
        return Packed(placed, dtype, record.itemsize // dtype.itemsize, has_gaps)


def _declared_branch(given: Any, path: KeyPath) -> Any:
    if isinstance(given, Mapping | tuple) and not given:
        raise ObserveError(f"observation{subscripts(path)} must hold something, but is {given!r}")
    if isinstance(given, Mapping):
        if not all(isinstance(key, str) and key for key in given):
            raise ObserveError(
                f"the keys of observation{subscripts(path)} must be non-empty strings, but are {list(given)}"
            )
        return {key: _declared_branch(given[key], (*path, key)) for key in sorted(given)}  # as spaces.Dict sorts them
    if isinstance(given, tuple):
        return tuple(_declared_branch(branch, (*path, k)) for k, branch in enumerate(given))
    with _naming(path):
        if isinstance(given, list):
            raise ObserveError(f"{given!r:.80} is a list. Use a tuple for a Tuple, or ObsLeaf to join fields.")
        return given if isinstance(given, ObsLeaf) else ObsLeaf(given)


def declare_tree(
    entries: Sequence[Any], low: Any = None, high: Any = None, shape: Any = None, dtype: DTypeLike = np.float32
) -> Any:
    """The arguments of ``Kernel.observes``, checked as far as they can be before all the fields are known."""
    if not any(isinstance(entry, Mapping | tuple | ObsLeaf) for entry in entries):
        return Observation(ObsSpec(entries), np.dtype(dtype), low, high, checked_shape(shape))
    if len(entries) > 1:
        raise ObserveError(f"a dict, a tuple or an ObsLeaf must be the only entry, but there are {entries!r:.200}")
    if dtype is not np.float32 or any(value is not None for value in (low, high, shape)):
        raise ObserveError("low, high, shape and dtype are for one array, so give them to an ObsLeaf")
    return _declared_branch(entries[0], ())


def resolve_tree(declared: Any, fields: Mapping[str, Field], agent: int | None) -> ObservationTree:
    """What ``declare_tree`` gave, as the agent with this number sees it. For ``None`` it has every agent's rows."""

    def resolve(leaf: Any) -> Observation:
        if isinstance(leaf, Observation):
            return replace(leaf, own_rows=()) if agent is None else replace(leaf, agent=agent)
        own_rows = () if agent is None else ("output", "info")
        return _typed(leaf, Observation(leaf.spec, agent=agent or 0, own_rows=own_rows, flags=True), fields)

    return ObservationTree(declared).map(resolve)


def _typed(leaf: ObsLeaf, untyped: Observation, fields: Mapping[str, Field]) -> Observation:
    """Fill in the leaf's defaults from its fields."""
    parts = untyped.parts(fields)
    first = parts[0]
    shape = leaf.shape
    if shape is None:
        shape = first.field.shape if len(parts) == 1 and first.table is None else (sum(p.length for p in parts),)
    low, high = leaf.low, leaf.high
    if len(parts) == 1 and (first.field.kind, first.field.name) == ("info", "action_mask"):
        low, high = 0 if low is None else low, 1 if high is None else high
    typed = replace(untyped, low=low, high=high, shape=shape)
    discrete = leaf.discrete
    if discrete is None:
        discrete = shape == () and leaf.dtype is None and first.dtype.kind != "f" and typed.is_bounded(first)
    dtype, *others = {part.dtype for part in parts}
    if discrete:
        dtype = np.dtype(np.int64)
    elif leaf.dtype is not None:
        dtype = leaf.dtype
    elif others:
        dtype = np.dtype(np.float32)
    typed = replace(typed, dtype=dtype, discrete=discrete)
    _check_bounds(typed, fields)
    if leaf.text is not None and typed.space(fields) != Discrete(len(leaf.text)):
        raise ObserveError(
            f"text with {len(leaf.text)} strings needs Discrete({len(leaf.text)}), not {typed.space(fields)}"
        )
    return replace(typed, text=leaf.text)


def _check_bounds(leaf: Observation, fields: Mapping[str, Field]) -> None:
    """Refuse given bounds that the leaf's dtype would change, or that leave no value."""
    if leaf.dtype.kind not in "biuf":  # its plan refuses that
        return
    for name, given in ("low", leaf.low), ("high", leaf.high):
        if given is None:
            continue
        values = real_array(given, name, ObserveError)
        if leaf.dtype.kind == "f":
            check_elements(~np.isnan(values), values, name, "a number", ObserveError)
        else:
            with np.errstate(invalid="ignore"):
                fits = values.astype(leaf.dtype) == values
            check_elements(fits, values, name, f"a whole number that fits {leaf.dtype}", ObserveError)
    if not leaf.discrete and (leaf.low is not None or leaf.high is not None):
        low, high = leaf.bounds(fields)
        check_elements(low <= high, low, "low", "at most high", ObserveError)


def whole_state(fields: Mapping[str, Field]) -> Observation | None:
    """Every state field, flattened and joined, if there are any."""
    entries = [ObsEntry(field.name) for field in fields.values() if field.kind == "state"]
    return Observation(ObsSpec(entries)) if entries else None
