"""A Python policy as the opponent in a batch, with its state kept where undo, snapshots and copies find it."""

from __future__ import annotations

import copy
import pickle
from collections import deque
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from operant._utils.modules import picklable
from operant.engine import ArgumentError, is_batched
from operant.orbital._kernels.callbacks import policy_check
from operant.orbital._kernels.calling import Purpose, call, call_each, private_copy
from operant.orbital._kernels.fields import Fields
from operant.orbital._kernels.observers import FlatObserver
from operant.orbital._kernels.scripted import first_state
from operant.orbital._kernels.telemetry import Telemetry
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.records import Side
from operant.orbital._scenario.tree import leaves, row_of, stack, tree_map, unstack

_STORED = {"b": np.uint8, "i": np.int64, "u": np.uint64, "f": np.float64}  # by the kind of a dtype


class PythonOpponent:
    """Calls the policy before each step. ``command`` receives its velocity changes."""

    def __init__(self, fields: Fields, observer: FlatObserver, side: Side, policy: Any, name: str) -> None:
        self._fields, self._observer, self._side, self._policy = fields, observer, side, policy
        width = fields.config.command_cls.width
        observer.watch(side)
        self.command = fields.vectors(side, "command")
        self._dv = fields.batch_first(self.command[:, :width])
        self._check = policy_check(name, self._dv.shape[1:])
        start = stack([first_state(policy)])
        if _fits_fields(start):
            self.states: _States = _FieldStates(fields, name, policy, start)
        elif start is None and is_batched(policy):
            self.states = _States(name, policy)
        else:
            self.states = _ObjectStates(fields, name, policy)

    def decide(self, live: Array) -> None:
        fields, side, worlds = self._fields, self._side, self._fields.num_worlds
        inputs = self.states.read(), self._observer.flat(side), fields.seeds(Purpose.POLICY, side), fields.world.t
        with Telemetry(fields.config, side, fields.world):
            if is_batched(self._policy):
                self._dv[...], states = call(self._policy, worlds, inputs, self._check)
                self.states.write_batch(states, live)
            else:
                results = call_each(self._policy, worlds, inputs, self._check, live).values()
                self._dv[live] = [dv for dv, _ in results]
                self.states.write_each([state for _, state in results], live)


def _fits_fields(start: Any) -> bool:
    parts = leaves(start).values()
    return bool(parts) and all(part.dtype.kind in _STORED and part.itemsize <= 8 and part.size for part in parts)


def _objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


class _States:
    """Each world's policy state. This base is for a batched policy that keeps none."""

    def __init__(self, name: str, policy: Any) -> None:
        self.name, self.policy = name, policy

    def restart(self, chosen: Array) -> None:
        """Give the ``chosen`` worlds their first state."""

    def read(self) -> Any:
        """The batch of states to call the policy with."""
        return None

    def write_batch(self, states: Any, chosen: Array) -> None:
        """Keep the ``chosen`` rows of a batch of all worlds' states."""
        if states is not None:
            raise ArgumentError(
                f"{self.name} is marked as batched and keeps a state, so it needs an init_state() method that returns "
                "one world's first state, but it has no such method, or that returns None"
            )

    def write_each(self, states: list[Any], chosen: Array) -> None:
        """Keep a state for each ``chosen`` world."""
        raise NotImplementedError


@picklable
class GuardedState:
    """Holds a state that is not plain data, so that it cannot stop its environment from being copied or pickled.

    If the state itself cannot be, the result holds nothing, and that world goes back to its first state.
    """

    def __init__(self, *held: Any) -> None:
        self.held = held

    def __deepcopy__(self, memo: dict[int, Any]) -> GuardedState:
        try:
            return GuardedState(*copy.deepcopy(self.held))
        except Exception:  # a class refuses with any error that it likes
            return GuardedState()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        try:
            pickle.dumps(self.held)
        except Exception:
            return GuardedState, ()
        return GuardedState, self.held


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple, set, frozenset, deque):
        return all(map(_is_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype != object
    return value is None or type(value) in (bool, int, float, str, bytes)


def _guarded(state: Any) -> Any:
    return state if _is_plain(state) else GuardedState(state)


class _ObjectStates(_States):
    """States of any kind. The policy only ever sees copies, so an entry never changes once it is stored."""

    def __init__(self, fields: Fields, name: str, policy: Any) -> None:
        super().__init__(name, policy)
        self._entries = fields.kernel.objects(f"{name}_state", lambda: _guarded(self._first()))

    def _first(self) -> Any:
        return private_copy(first_state(self.policy))

    def _state(self, entry: Any) -> Any:
        if not isinstance(entry, GuardedState):
            return entry
        return entry.held[0] if entry.held else self._first()

    def _store(self, states: list[Any], chosen: Array) -> None:
        self._entries[chosen] = _objects([_guarded(state) for state in states])

    def restart(self, chosen: Array) -> None:
        self._store([self._first() for _ in range(chosen.sum())], chosen)

    def read(self) -> Any:
        states = [self._state(entry) for entry in self._entries]
        return stack(states) if is_batched(self.policy) else _objects(states)

    def write_batch(self, states: Any, chosen: Array) -> None:
        self._store(list(compress(unstack(states, len(chosen)), chosen)), chosen)

    def write_each(self, states: list[Any], chosen: Array) -> None:
        # By way of a batch, as in a rollout, which copies the arrays and makes NumPy scalars of Python's.
        self._store([None if state is None else unstack(stack([state]), 1)[0] for state in states], chosen)


class _FieldStates(_States):
    """Numbers and arrays in a fixed form. They are stored widened, with each world's own dtypes beside them."""

    def __init__(self, fields: Fields, name: str, policy: Any, start: Any) -> None:
        super().__init__(name, policy)
        self._form, self._first_parts = start, leaves(start)
        self._rows: dict[str, Array] = {}
        for path, part in self._first_parts.items():
            dtype, on_set = _STORED[part.dtype.kind], partial(self._check_written, path)
            rows = fields.kernel.state(f"{name}_state{path}", dtype, part.shape[1:], finite=False, on_set=on_set)
            self._rows[path] = fields.batch_first(rows)
        first_dtypes = self._dtypes_of(start)
        self._dtypes = fields.kernel.objects(f"{name}_state_dtypes", lambda: first_dtypes)

    def _dtypes_of(self, state: Any) -> str:
        """Such as ``"<i8 <f4"``."""
        parts = leaves(state)
        return " ".join(np.asarray(parts[path]).dtype.str for path in self._rows)

    def restart(self, chosen: Array) -> None:
        states = first_state(self.policy, int(chosen.sum()))
        self._store(states, chosen, slice(None))
        self._dtypes[chosen] = self._dtypes_of(states)

    def read(self) -> Any:
        kinds = {text: text.split() for text in set(self._dtypes.tolist())}
        if len(kinds) == 1 or is_batched(self.policy):
            return self._converted([np.result_type(*dtypes) for dtypes in zip(*kinds.values(), strict=True)])
        batches = {text: self._converted(dtypes) for text, dtypes in kinds.items()}
        return _objects([row_of(batches[text], i) for i, text in enumerate(self._dtypes)])

    def _converted(self, dtypes: Any) -> Any:
        with np.errstate(over="ignore"):  # in the rows of worlds that have wider dtypes
            arrays = iter([rows.astype(dtype, "C") for rows, dtype in zip(self._rows.values(), dtypes, strict=True)])
        return tree_map(lambda _: next(arrays), self._form)

    def write_batch(self, states: Any, chosen: Array) -> None:
        rows = slice(None) if chosen.all() else chosen  # a mask is several times slower
        self._store(states, rows, rows)
        self._dtypes[rows] = self._dtypes_of(states)

    def write_each(self, states: list[Any], chosen: Array) -> None:
        self._store(stack(states), chosen, slice(None))
        self._dtypes[chosen] = [self._dtypes_of(state) for state in states]

    def _store(self, states: Any, chosen: Array | slice, source: Array | slice) -> None:
        first, parts = self._first_parts, {path: np.asarray(part) for path, part in leaves(states).items()}
        if first.keys() != parts.keys() or not all(
            parts[path].shape[1:] == part.shape[1:] and np.can_cast(parts[path].dtype, part.dtype, "same_kind")
            for path, part in first.items()
        ):
            wanted, found = (
                {f"state{path}": f"{part.dtype}{list(part.shape[1:])}" for path, part in each.items()}
                for each in (first, parts)
            )
            raise ArgumentError(
                f"{self.name} must keep the form of state that init_state() gave, {wanted}, not {found}"
            )
        for path, rows in self._rows.items():
            rows[chosen] = parts[path][source]

    def _check_written(self, path: str, chosen: Array) -> None:
        """Refuse a value that the policy's own integer or boolean dtype cannot hold."""
        place = list(self._rows).index(path)
        for i in np.flatnonzero(chosen):
            value, dtype = self._rows[path][i], np.dtype(self._dtypes[i].split()[place])
            if dtype.kind != "f" and (value.astype(dtype) != value).any():
                raise ArgumentError(f"{self.name}_state{path}[{i}] must fit the policy's {dtype}, but is {value}")
