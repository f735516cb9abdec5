"""A Python policy as the opponent in a batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from operant.engine import ArgumentError, is_batched
from operant.orbital._kernels.calling import Purpose
from operant.orbital._kernels.kernel import PlayedKernel
from operant.orbital._kernels.scripted import act, first_state
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.records import Side
from operant.orbital._scenario.tree import leaves, stack, tree_map, unstack

_STORED = {"b": np.uint8, "i": np.int64, "u": np.uint64, "f": np.float64}


class PythonOpponent:
    """Calls the policy before each step, and keeps its state.

    If ``init_state`` gives numbers and arrays, they live in state fields and so in snapshots. Any other
    state lives here, in two slots that the steps use in turn, so that undoing a step undoes it too.
    """

    def __init__(self, kernel: PlayedKernel, side: Side, policy: Any) -> None:
        self.kernel, self.side, self.policy, self.name = kernel, side, policy, f"{side}_policy"
        kernel._watch(side)
        self.command = kernel._command_rows(side)
        start = stack([first_state(policy)])
        parts = leaves(start)
        self.fields = None
        if parts and all(
            isinstance(part, np.ndarray) and part.dtype.kind in _STORED and part.size for part in parts.values()
        ):
            names = iter(parts)
            self.fields = tree_map(lambda part: self._declare(next(names), part), start)
        self.slots = np.full((2, kernel.num_worlds), None)
        self.has_start = start is not None

    def _declare(self, path: str, part: Array) -> Array:
        name = f"{self.name}_state{path}"
        self.kernel.state(name, _STORED[part.dtype.kind], part.shape[1:], finite=False)
        return self.kernel.view(name).view(bool) if part.dtype == bool else self.kernel.view(name)

    def restart(self, restarted: Array) -> None:
        if self.fields is not None and restarted.any():
            self._store(first_state(self.policy, int(restarted.sum())), restarted)

    def decide(self, live: Array) -> None:
        kernel, worlds = self.kernel, self.kernel.num_worlds
        if not live.any():
            return
        dv = kernel.commands.sides.get(self.side).dv
        inputs = (
            self._state(),
            kernel._flat_view(self.side),
            kernel._seeds(Purpose.POLICY, self.side),
            kernel.rows.t.copy(),
        )
        dv[...], state = act(self.policy, worlds, inputs, dv.shape[1:], self.name, live)
        if self.fields is not None:
            self._store(state, slice(None))
        elif not is_batched(self.policy):
            states = np.fromiter(unstack(state, worlds), object, worlds)
            self.slots[1 - kernel.rows.step[live] % 2, live] = states[live]
        elif state is not None:
            raise ArgumentError(
                f"{self.name} takes batches and keeps a state, so it needs an init_state() method that returns one "
                f"world's first state as numbers and arrays, but that gives {first_state(self.policy)!r:.80}"
            )

    def _state(self) -> Any:
        if self.fields is not None:
            return tree_map(np.copy, self.fields)
        if is_batched(self.policy):
            return first_state(self.policy, self.kernel.num_worlds) if self.has_start else None
        step = self.kernel.rows.step
        states = self.slots[step % 2, np.arange(len(step))]
        for i in np.flatnonzero(step == 0):
            states[i] = first_state(self.policy)
        return states

    def _store(self, state: Any, rows: Any) -> None:
        fields, parts = leaves(self.fields), leaves(state)
        if fields.keys() != parts.keys() or not all(
            np.shape(parts[path])[1:] == field.shape[1:] and np.can_cast(parts[path].dtype, field.dtype, "same_kind")
            for path, field in fields.items()
        ):
            wanted, found = (
                {f"state{path}": f"{np.asarray(part).dtype}{list(np.shape(part)[1:])}" for path, part in each.items()}
                for each in (fields, parts)
            )
            raise ArgumentError(
                f"{self.name} must keep the form of state that init_state() gave, {wanted}, not {found}"
            )
        for path, field in fields.items():
            field[rows] = parts[path]
