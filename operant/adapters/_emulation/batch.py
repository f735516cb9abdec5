"""The backend of an emulated batch: it sends calls to the environments, and collects their results."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.adapters._emulation import attributes
from operant.adapters._emulation.crew import LocalCrew, WorkerCrew
from operant.adapters._emulation.results import Collector
from operant.engine import ArgumentError, BusyError, ClosedError, ResetNeededError
from operant.engine.arguments import Seeds, is_integer, real_array, seed_bits, whole_number, world_seeds
from operant.engine.internal import Mode, actions_by_agent
from operant.vector.internal import Step, options_by_world


def gymnasium_seeds(seed: Seeds, count: int) -> list[int | None]:
    """Gymnasium's rule: from one integer, environment ``i`` gets ``seed + i``."""
    if is_integer(seed):
        return [(seed_bits(seed) + i) % 2**64 for i in range(count)]
    values, given = world_seeds(seed, count)
    return [value if chosen else None for value, chosen in zip(values.tolist(), given.tolist(), strict=True)]


def _exclusive(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def guarded(self: EmulatedBatch, *args: Any, **kwargs: Any) -> Any:
        if self._crew.closed:
            raise ClosedError("this environment has been closed; make a new one")
        if not self._lock.acquire(blocking=False):
            raise BusyError("another call is still running on this environment. Give each thread its own.")
        try:
            return method(self, *args, **kwargs)
        finally:
            self._lock.release()

    return guarded


class EmulatedBatch:
    def __init__(self, crew: LocalCrew | WorkerCrew, first_seeds: list[int | None], copy: bool) -> None:
        self._crew, self.block, self.copy = crew, crew.block, copy
        self.name, self.num_envs = crew.block.traits.name, len(first_seeds)
        self.collector = Collector(crew.block, crew.rows, copy)
        self._first_seeds, self._started, self._lock = first_seeds, False, threading.Lock()
        self._groups = range(len(crew.rows))
        self._nothing: list[Any] = [None] * self.num_envs

    @property
    def pending(self) -> int:
        return sum(len(self._crew.rows[k]) for k in self._crew.waiting)

    @_exclusive
    def check_open(self, needs_reset: bool = False) -> None:
        self._check_idle(self._groups, needs_reset)

    def _check_idle(self, groups: Iterable[int], needs_reset: bool = True) -> None:
        if needs_reset and not self._started:
            raise ResetNeededError("call reset(), for all environments, before anything else")
        for k in groups if self._crew.waiting else ():
            if k in self._crew.waiting:
                raise BusyError(f"environment {self._crew.rows[k][0]} has been sent an action, so call recv() first")

    @_exclusive
    def reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, dict[str, Any]]:
        seeds = self._nothing if seed is None else gymnasium_seeds(seed, self.num_envs)
        options = self._nothing if options is None else options_by_world(options, self.num_envs)
        if chosen is not None:
            self._check_idle(self._groups)
        elif self.pending:
            self._crew.collect(self.pending)
        if not self._started:
            seeds = [first if one is None else one for one, first in zip(seeds, self._first_seeds, strict=True)]
        rows = range(self.num_envs) if chosen is None else chosen.nonzero()[0].tolist()
        self._crew.start(self._groups, "reset", {i: {"seed": seeds[i], "options": options[i]} for i in rows})
        answers = self._crew.collect(self.num_envs)
        self._started = True
        return self.collector.after_reset(answers)

    @_exclusive
    def halt(self, chosen: NDArray[np.bool_]) -> None:
        self._check_idle(self._groups)
        self.block.ended[chosen] = True

    def _send(self, actions: Any, mode: Mode, groups: Sequence[int], rows: Any) -> None:
        block = self.block
        self._check_idle(groups)
        if mode == Mode.FORBID and block.ended[rows].any():
            raise ResetNeededError(
                f"environment {np.arange(self.num_envs)[rows][block.ended[rows]][0]} has ended and autoreset is "
                "disabled. Restart it with reset_envs(mask), or call step_no_reset, which lets it wait."
            )
        count = self.num_envs if isinstance(rows, slice) else len(rows)
        if block.traits.multi_agent:
            agents = block.traits.agents
            checked = [
                packing.checked(own, count, f"actions[{agent!r}]")
                for agent, packing, own in zip(
                    agents, block.action_packings, actions_by_agent(actions, agents, True), strict=True
                )
            ]
            for array, values in zip(block.actions, checked, strict=True):
                array[rows] = values
        else:
            block.actions[0][rows] = block.action_packings[0].checked(actions, count, "actions")
        self._crew.start(groups, "step", mode)

    @_exclusive
    def step(self, actions: Any, mode: Mode, out: Any) -> Step:
        targets = None if out is None else self.collector.checked_out(out)
        self._send(actions, mode, self._groups, slice(None))
        return self.collector.after_step(self._crew.collect(self.num_envs), mode, targets)

    @_exclusive
    def send(self, actions: Any, mode: Mode, env_ids: Any) -> None:
        if env_ids is None:
            self._send(actions, mode, self._groups, slice(None))
            return
        ids = real_array(env_ids, "env_ids")
        listed = ids.tolist() if ids.ndim == 1 and ids.dtype.kind in "iu" else []
        groups = [k for k, rows in enumerate(self._crew.rows) if rows[0] in listed]
        if not listed or sorted(listed) != [i for k in groups for i in self._crew.rows[k]]:
            shares = ", ".join(f"{rows[0]} to {rows[-1]}" for rows in self._crew.rows)
            raise ArgumentError(
                f"env_ids must name each environment of some workers once ({shares:.200}), but is {env_ids!r:.80}"
            )
        self._send(actions, mode, groups, ids)

    @_exclusive
    def recv(self, count: int | None, mode: Mode) -> Step:
        if not self._crew.waiting:
            raise ArgumentError("no environment has been sent an action, so call send() before recv()")
        if count is not None:
            count = whole_number(count, "count (at most the environments that are pending)", 1, self.pending)
        return self.collector.after_step(self._crew.collect(count), mode, with_ids=True)

    @_exclusive
    def visit(self, function: Callable[..., Any], arguments_by_row: dict[int, Any]) -> tuple[Any, ...]:
        """``function(env, *arguments)`` for these environments, each in its own process."""
        self._check_idle(self._groups, needs_reset=False)
        self._crew.start(self._groups, "visit", function, arguments_by_row)
        found = {i: value for answer in self._crew.collect(self.num_envs).values() for i, value in answer.items()}
        return tuple(found[i] for i in arguments_by_row)

    def visit_all(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
        return self.visit(function, dict.fromkeys(range(self.num_envs), arguments))

    def render(self, worlds: Iterable[int]) -> tuple[Any, ...]:
        return self.visit(attributes.call, dict.fromkeys(worlds, ("render", (), {})))

    def close(self) -> None:
        try:
            self._crew.close()
        finally:
            self.block.attach(None)
