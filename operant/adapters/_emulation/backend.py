"""The backend of an emulated batch: it sends calls to the environments, and collects their results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from operant._utils.hashing import action_streams
from operant.adapters._emulation import attributes
from operant.adapters._emulation.guard import Guard, Reservation
from operant.adapters._emulation.pool import LocalPool, WorkerPool
from operant.adapters._emulation.results import Replies, ResultCollector, Rows
from operant.adapters._infos import Info
from operant.engine import ArgumentError, BusyError, ResetNeededError
from operant.engine.arguments import Seeds, is_integer, real_array, seed_bits, whole_number, world_seeds
from operant.engine.internal import Mode, actions_by_agent
from operant.vector.internal import Step, options_by_world

T = TypeVar("T")


def gymnasium_seeds(seed: Seeds, count: int) -> list[int | None]:
    """Gymnasium's rule: from one integer, environment ``i`` gets ``seed + i``."""
    if seed is None:
        return [None] * count
    if is_integer(seed):
        return [(seed_bits(seed) + i) % 2**64 for i in range(count)]
    if isinstance(seed, list | tuple) and len(seed) == count and all(is_integer(one) and one >= 0 for one in seed):
        return [int(one) for one in seed]  # of any size, as each one's own `np_random_seed` is
    if type(seed) is np.ndarray and seed.dtype == np.uint64 and seed.shape == (count,):
        return seed.tolist()
    values, given = world_seeds(seed, count)
    return [value if chosen else None for value, chosen in zip(values.tolist(), given.tolist(), strict=True)]


class EmulatedBackend:
    """Each public method that uses the pool runs the private method of the same name under the guard."""

    def __init__(self, pool: LocalPool | WorkerPool, first_seeds: list[int | None], copy: bool) -> None:
        self._pool, self.buffers, self.copy = pool, pool.buffers, copy
        self.name, self.num_envs = pool.buffers.signature.name, len(first_seeds)
        self.collector = ResultCollector(pool.buffers, pool.rows, copy)
        self._guard, self._groups, self._started = Guard(pool), range(len(pool.rows)), False
        self._first_seeds = dict(enumerate(first_seeds))  # by row, until a reset of that row succeeds
        self._action_streams = np.zeros((2, self.num_envs), np.uint64)  # zero until it is seeded
        self._stream_seeds: dict[int, int] = {}  # by row, hashed into its stream only if a policy draws from it
        self._resets, self._steps = np.zeros(self.num_envs, np.uint64), 0

    @property
    def pending(self) -> int:
        return sum(len(self._pool.rows[k]) for k in self._pool.pending)

    @property
    def closed(self) -> bool:
        return self._guard.closed

    def check_open(self, needs_reset: bool = False) -> None:
        self._guard.run(self._check_idle, self._groups, needs_reset)

    def reserved(self) -> Reservation:
        """Keep a batch that has been reset from other threads, for many steps in a row."""
        self.check_open(True)
        return self._guard.reservation()

    def _check_idle(self, groups: Sequence[int], needs_reset: bool = True) -> None:
        if needs_reset and not self._started:
            raise ResetNeededError("call reset(), for all environments, before anything else")
        for k in self._pool.pending:
            if k in groups:
                raise BusyError(f"environment {self._pool.rows[k][0]} has been sent an action, so call recv() first")

    def _receive(self, count: int | None, assemble: Callable[..., T], *arguments: object) -> T:
        """``assemble(replies, *arguments)``, which is raised within an error if some environments failed."""
        replies = self._pool.collect(count)
        if not any(replies.values()):
            result = assemble(replies, *arguments)
            self._pool.unsettled = False
            return result
        lost = self.collector.take_lost(replies)
        result = assemble(replies, *arguments)
        error = self.collector.step_error(replies, result)
        if lost is not None:  # the pool stays unsettled, so the guard closes it
            lost.result = result
            if error is not None:
                lost.worlds = tuple(sorted(lost.worlds + error.worlds))
            raise lost from error
        self._pool.unsettled = False
        if error is not None:
            raise error
        return result

    def reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, Info]:
        return self._guard.run(self._reset, chosen, seed, options)

    def _reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, Info]:
        seeds = gymnasium_seeds(seed, self.num_envs)
        options = [None] * self.num_envs if options is None else options_by_world(options, self.num_envs)
        if chosen is not None:
            self._check_idle(self._groups)
        elif self.pending:
            if lost := self.collector.take_lost(self._pool.collect(self.pending)):
                raise lost
            self._pool.unsettled = False
        if self._first_seeds:
            seeds = [self._first_seeds.get(i) if one is None else one for i, one in enumerate(seeds)]
        rows = range(self.num_envs) if chosen is None else chosen.nonzero()[0].tolist()
        self._resets[slice(None) if chosen is None else chosen] += 1
        self._pool.submit(self._groups, "reset", {i: {"seed": seeds[i], "options": options[i]} for i in rows})
        return self._receive(self.num_envs, self._after_reset, rows, seeds)

    def _after_reset(self, replies: Replies, rows: Sequence[int], seeds: list[int | None]) -> tuple[Any, Info]:
        self._started = True
        self._stream_seeds |= {i: one % 2**64 for i in rows if (one := seeds[i]) is not None}
        if self._first_seeds:
            self._first_seeds = {i: seed for i, seed in self._first_seeds.items() if self.buffers.ended[i]}
        return self.collector.after_reset(replies, rows)

    def action_streams(self) -> NDArray[np.uint64]:
        """The random stream of each environment from which a policy draws, as an engine has for each world."""
        if seeded := self._stream_seeds:
            self._action_streams[:, list(seeded)] = action_streams(np.array(list(seeded.values()), np.uint64))
            seeded.clear()
        if (unseeded := ~self._action_streams.any(axis=0)).any():
            self._action_streams[:, unseeded] = action_streams(world_seeds(None, int(unseeded.sum()))[0])
        return self._action_streams

    def count_calls(self) -> NDArray[np.uint64]:
        """For each environment, a number that grows whenever it is reset, and whenever any is stepped."""
        return self._resets + np.uint64(self._steps)

    def acting(self) -> NDArray[np.bool_]:
        """By agent and environment, whether its next action counts."""
        buffers = self.buffers
        playing = ~buffers.ended & (buffers.restarted | ~(buffers.terminated | buffers.truncated))
        return playing & buffers.present if buffers.signature.multi_agent else playing

    def halt(self, chosen: NDArray[np.bool_]) -> None:
        self._guard.run(self._halt, chosen)

    def _halt(self, chosen: NDArray[np.bool_]) -> None:
        self._check_idle(self._groups)
        self.buffers.ended[chosen] = True

    def _submit(self, actions: Any, mode: Mode, groups: Sequence[int], rows: Rows) -> None:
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
        elif buffers.discrete is None or not isinstance(rows, slice) or not buffers.discrete.store(actions):
            buffers.actions[0][rows] = buffers.action_packings[0].checked(actions, count, "actions")
        self._steps += 1
        self._pool.submit(groups, "step", mode)

    def step(self, actions: Any, mode: Mode, out: Any) -> Step:
        return self._guard.run(self._step, actions, mode, out)

    def _step(self, actions: Any, mode: Mode, out: Any) -> Step:
        targets = None if out is None else self.collector.checked_out(out)
        self._submit(actions, mode, self._groups, slice(None))
        return self._receive(self.num_envs, self.collector.after_step, mode, targets)

    def send(self, actions: Any, mode: Mode, env_ids: Any) -> None:
        self._guard.run(self._send, actions, mode, env_ids)

    def _send(self, actions: Any, mode: Mode, env_ids: Any) -> None:
        groups, rows = (self._groups, slice(None)) if env_ids is None else self._groups_of(env_ids)
        self._submit(actions, mode, groups, rows)
        self._pool.unsettled = False

    def _groups_of(self, env_ids: Any) -> tuple[Sequence[int], Rows]:
        ids = real_array(env_ids, "env_ids")
        listed = ids.tolist() if ids.ndim == 1 and ids.dtype.kind in "iu" else []
        groups = [k for k, rows in enumerate(self._pool.rows) if rows[0] in listed]
        if not listed or sorted(listed) != [i for k in groups for i in self._pool.rows[k]]:
            shares = ", ".join(f"{rows[0]} to {rows[-1]}" for rows in self._pool.rows)
            raise ArgumentError(
                f"env_ids must list all the environments of one or more workers, once each, but is {env_ids!r:.80}. "
                f"The workers hold {shares:.200}."
            )
        return groups, ids

    def recv(self, count: int | None, mode: Mode) -> Step:
        return self._guard.run(self._recv, count, mode)

    def _recv(self, count: int | None, mode: Mode) -> Step:
        if not self._pool.pending:
            raise ArgumentError("no environment has been sent an action, so call send() before recv()")
        if count is not None:
            count = whole_number(count, "count (at most the environments that are pending)", 1, self.pending)
        return self._receive(count, self.collector.after_step, mode, None, True)

    def apply(self, function: Callable[..., T], arguments_by_row: dict[int, tuple[object, ...]]) -> dict[int, T]:
        """``function(env, *arguments)`` by row, each in its environment's own process."""
        return self._guard.run(self._apply, function, arguments_by_row)

    def _apply(self, function: Callable[..., T], arguments_by_row: dict[int, tuple[object, ...]]) -> dict[int, T]:
        self._check_idle(self._groups, needs_reset=False)
        return self._pool.apply(function, arguments_by_row)

    def map(self, function: Callable[..., T], *arguments: object, rows: Iterable[int] | None = None) -> tuple[T, ...]:
        """``function(env, *arguments)`` for these rows, or all. A row that is named twice is called once."""
        rows = list(range(self.num_envs) if rows is None else rows)
        found = self.apply(function, dict.fromkeys(rows, arguments))
        return tuple(found[i] for i in rows)

    def render(self, worlds: Iterable[int]) -> tuple[Any, ...]:
        return self.map(attributes.frame, rows=worlds)

    def states(self, rows: Iterable[int] | None = None) -> tuple[Any, ...]:
        self.check_open(needs_reset=True)
        return self.map(attributes.state, rows=rows)

    def close(self) -> None:
        self._guard.close()
