"""The backend of an emulated batch: it sends calls to the environments, and collects their results."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from operant._utils.hashing import action_streams
from operant.adapters._emulation import attributes
from operant.adapters._emulation.pool import LocalPool, WorkerPool
from operant.adapters._emulation.results import ResultCollector, Rows
from operant.adapters._infos import Info
from operant.engine import ArgumentError, BusyError, ClosedError, ResetNeededError
from operant.engine.arguments import Seeds, is_integer, real_array, seed_bits, whole_number, world_seeds
from operant.engine.internal import Mode, actions_by_agent
from operant.vector.internal import Step, options_by_world

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


_BUSY = "another call is still running on this environment. Give each thread its own."


def gymnasium_seeds(seed: Seeds, count: int) -> list[int | None]:
    """Gymnasium's rule: from one integer, environment ``i`` gets ``seed + i``."""
    if seed is None:
        return [None] * count
    if is_integer(seed):
        return [(seed_bits(seed) + i) % 2**64 for i in range(count)]
    values, given = world_seeds(seed, count)
    return [value if chosen else None for value, chosen in zip(values.tolist(), given.tolist(), strict=True)]


def _exclusive(method: Method) -> Method:
    @functools.wraps(method)
    def guarded(self: EmulatedBackend, *args: Any, **kwargs: Any) -> Any:
        if self._pool.closed:
            raise ClosedError("this environment has been closed; make a new one")
        is_reserved = self._owner is not None and self._owner != threading.get_ident()
        if is_reserved or not self._lock.acquire(blocking=False):
            raise BusyError(_BUSY)
        try:
            return method(self, *args, **kwargs)
        finally:
            self._lock.release()

    return cast(Method, guarded)


class EmulatedBackend:
    def __init__(self, pool: LocalPool | WorkerPool, first_seeds: list[int | None], copy: bool) -> None:
        self._pool, self.buffers, self.copy = pool, pool.buffers, copy
        self.name, self.num_envs = pool.buffers.signature.name, len(first_seeds)
        self.collector = ResultCollector(pool.buffers, pool.rows, copy)
        self._first_seeds, self._started, self._lock = first_seeds, False, threading.Lock()
        self._groups = range(len(pool.rows))
        self._reservation = threading.Lock()
        self._owner: int | None = None  # the thread that has reserved it
        self._action_streams = np.zeros((2, self.num_envs), np.uint64)  # zero until it is seeded

    @property
    def pending(self) -> int:
        return sum(len(self._pool.rows[k]) for k in self._pool.pending)

    @_exclusive
    def check_open(self, needs_reset: bool = False) -> None:
        self._check_idle(self._groups, needs_reset)

    @contextlib.contextmanager
    def reserved(self) -> Iterator[None]:
        """Keep a batch that has been reset from other threads, for many steps in a row."""
        self.check_open(True)
        if not self._reservation.acquire(blocking=False):
            raise BusyError(_BUSY)
        try:
            self._owner = threading.get_ident()
            yield
        finally:
            self._owner = None
            self._reservation.release()

    def _check_idle(self, groups: Sequence[int], needs_reset: bool = True) -> None:
        if needs_reset and not self._started:
            raise ResetNeededError("call reset(), for all environments, before anything else")
        for k in self._pool.pending:
            if k in groups:
                raise BusyError(f"environment {self._pool.rows[k][0]} has been sent an action, so call recv() first")

    @_exclusive
    def reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, Info]:
        seeds = gymnasium_seeds(seed, self.num_envs)
        options = [None] * self.num_envs if options is None else options_by_world(options, self.num_envs)
        if chosen is not None:
            self._check_idle(self._groups)
        elif self.pending:
            self._pool.collect(self.pending)
        if not self._started:
            seeds = [first if one is None else one for one, first in zip(seeds, self._first_seeds, strict=True)]
        rows = range(self.num_envs) if chosen is None else chosen.nonzero()[0].tolist()
        self._pool.submit(self._groups, "reset", {i: {"seed": seeds[i], "options": options[i]} for i in rows})
        replies = self._pool.collect(self.num_envs)
        self._started = True
        if seeded := {i: one for i in rows if (one := seeds[i]) is not None}:
            self._action_streams[:, list(seeded)] = action_streams(np.array(list(seeded.values()), np.uint64))
        return self.collector.after_reset(replies, rows)

    def action_streams(self) -> NDArray[np.uint64]:
        """The random stream of each environment from which a policy draws, as an engine has for each world."""
        if (unseeded := ~self._action_streams.any(axis=0)).any():
            self._action_streams[:, unseeded] = action_streams(world_seeds(None, int(unseeded.sum()))[0])
        return self._action_streams

    def acting(self) -> NDArray[np.bool_]:
        """By agent and environment, whether its next action counts."""
        buffers = self.buffers
        playing = ~buffers.ended & (buffers.restarted | ~(buffers.terminated | buffers.truncated))
        return playing & buffers.present if buffers.signature.multi_agent else playing

    @_exclusive
    def halt(self, chosen: NDArray[np.bool_]) -> None:
        self._check_idle(self._groups)
        self.buffers.ended[chosen] = True

    def _send(self, actions: Any, mode: Mode, groups: Sequence[int], rows: Rows) -> None:
        buffers = self.buffers
        self._check_idle(groups)
        if mode == Mode.FORBID and buffers.ended[rows].any():
            raise ResetNeededError(
                f"environment {np.arange(self.num_envs)[rows][buffers.ended[rows]][0]} has ended and autoreset is "
                "disabled. Restart it with reset_envs(mask), or call step_no_reset, which lets it wait."
            )
        count = self.num_envs if isinstance(rows, slice) else len(rows)
        if buffers.signature.multi_agent:
            agents = buffers.signature.agents
            each = zip(agents, buffers.action_packings, actions_by_agent(actions, agents, True), strict=True)
            checked = [packing.checked(own, count, f"actions[{agent!r}]") for agent, packing, own in each]
            for array, values in zip(buffers.actions, checked, strict=True):
                array[rows] = values
        else:
            buffers.actions[0][rows] = buffers.action_packings[0].checked(actions, count, "actions")
        self._pool.submit(groups, "step", mode)

    @_exclusive
    def step(self, actions: Any, mode: Mode, out: Any) -> Step:
        targets = None if out is None else self.collector.checked_out(out)
        self._send(actions, mode, self._groups, slice(None))
        return self.collector.after_step(self._pool.collect(self.num_envs), mode, targets)

    @_exclusive
    def send(self, actions: Any, mode: Mode, env_ids: Any) -> None:
        if env_ids is None:
            self._send(actions, mode, self._groups, slice(None))
            return
        ids = real_array(env_ids, "env_ids")
        listed = ids.tolist() if ids.ndim == 1 and ids.dtype.kind in "iu" else []
        groups = [k for k, rows in enumerate(self._pool.rows) if rows[0] in listed]
        if not listed or sorted(listed) != [i for k in groups for i in self._pool.rows[k]]:
            shares = ", ".join(f"{rows[0]} to {rows[-1]}" for rows in self._pool.rows)
            raise ArgumentError(
                f"env_ids must name each environment of some workers once ({shares:.200}), but is {env_ids!r:.80}"
            )
        self._send(actions, mode, groups, ids)

    @_exclusive
    def recv(self, count: int | None, mode: Mode) -> Step:
        if not self._pool.pending:
            raise ArgumentError("no environment has been sent an action, so call send() before recv()")
        if count is not None:
            count = whole_number(count, "count (at most the environments that are pending)", 1, self.pending)
        return self.collector.after_step(self._pool.collect(count), mode, with_ids=True)

    @_exclusive
    def apply(self, function: Callable[..., T], arguments_by_row: dict[int, tuple[object, ...]]) -> dict[int, T]:
        """``function(env, *arguments)`` by row, each in its environment's own process."""
        self._check_idle(self._groups, needs_reset=False)
        self._pool.submit(self._groups, "apply", function, arguments_by_row)
        return {i: value for reply in self._pool.collect(self.num_envs).values() for i, value in reply.items()}

    def map(self, function: Callable[..., T], *arguments: object, rows: Iterable[int] | None = None) -> tuple[T, ...]:
        """``function(env, *arguments)`` for these rows, or all. A row that is named twice is called once."""
        rows = list(range(self.num_envs) if rows is None else rows)
        found = self.apply(function, dict.fromkeys(rows, arguments))
        return tuple(found[i] for i in rows)

    def render(self, worlds: Iterable[int]) -> tuple[Any, ...]:
        return self.map(attributes.call, "render", (), {}, rows=worlds)

    def close(self) -> None:
        try:
            self._pool.close()
        finally:
            self.buffers.attach(None)
