"""Copies what the groups wrote out of the shared buffers, into what a native environment would return."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant.adapters._emulation.buffers import SharedBuffers
from operant.adapters._emulation.failures import UnpicklableInfoError, WorkerError, describe
from operant.adapters._emulation.messages import RemoteError
from operant.adapters._infos import Info, batch_infos
from operant.engine import EpisodeStats, StepError
from operant.engine.internal import ArrayPool, Mode, episode_stats, substitutes
from operant.vector.internal import Step

Rows: TypeAlias = slice | NDArray[np.integer[Any]]
Replies: TypeAlias = Mapping[int, Any]  # by group, in order: what ``EnvGroup.step`` or ``reset`` returned

_INFOS, _FINAL_INFOS, _FAILURES = range(3)  # the parts of a reply
_POOLED_BYTES = 16_384  # below this, a new array costs less than finding one to reuse


class ResultCollector:
    def __init__(self, buffers: SharedBuffers, rows: Sequence[range], copy: bool) -> None:
        self._buffers, self._rows, self._shared = buffers, rows, not copy
        self._agents, self._multi_agent = buffers.signature.agents, buffers.signature.multi_agent
        self._array_pools: dict[Hashable, ArrayPool] = {}
        self._totals = np.zeros_like(buffers.totals)  # of the steps that the caller has received
        self.latest_infos: dict[int, Info] = {}  # by row, where the one beside its present observation is not empty

    def _array_pool(self, key: Hashable, like: NDArray[Any]) -> ArrayPool:
        if (key, like.shape) not in self._array_pools:
            self._array_pools[key, like.shape] = ArrayPool(like.shape, like.dtype, self._shared)
        return self._array_pools[key, like.shape]

    def _copy(self, key: Hashable, source: NDArray[Any]) -> NDArray[Any]:
        if source.nbytes < _POOLED_BYTES and not self._shared:
            return source.copy()
        array = (self._array_pools.get((key, source.shape)) or self._array_pool(key, source)).take()
        array[...] = source
        return array

    def _named(self, each: Any) -> Any:
        return dict(zip(self._agents, each, strict=True)) if self._multi_agent else each[0]

    def _by_agent(self, key: str, source: NDArray[Any], rows: Rows) -> Any:
        return self._named(self._copy(key, source[:, rows])) if self._multi_agent else self._copy(key, source[0, rows])

    def checked_out(self, out: Any) -> list[NDArray[Any]]:
        pools = [self._array_pool(("observations", a), array) for a, array in enumerate(self._buffers.observations)]
        return substitutes(pools, out, self._agents if self._multi_agent else None)

    def _observations(self, rows: Rows, targets: list[NDArray[Any]] | None) -> list[NDArray[Any]]:
        if targets is None:
            return [self._copy(("observations", a), array[rows]) for a, array in enumerate(self._buffers.observations)]
        for target, array in zip(targets, self._buffers.observations, strict=True):
            target[...] = array
        return targets

    def _info(
        self, replies: Replies, part: int, rows: Rows, reserved: tuple[str, ...] = (), shown: ArrayLike = True
    ) -> Info:
        """One part of the replies as a batched info, with a row for each environment of these groups."""
        pairs, count = [], 0
        for k, reply in replies.items():
            if reply is not None:
                shift = count - self._rows[k].start
                pairs += [(i + shift, info) for i, info in reply[part]]
            count += len(self._rows[k])
        if not self._multi_agent:
            return batch_infos(pairs, count, reserved) if pairs else {}
        info = batch_infos(pairs, count, (*reserved, "agent_mask")) if pairs else {}
        present = self._buffers.present if part == _INFOS else self._buffers.final_present
        info["agent_mask"], info["_agent_mask"] = present[:, rows].T.copy(), np.full(count, shown)
        return info

    def _keep_infos(self, replies: Replies, outdated: Iterable[int]) -> None:
        if self.latest_infos:
            for row in outdated:
                self.latest_infos.pop(row, None)
        for reply in replies.values():
            if reply is not None:
                self.latest_infos.update(reply[_INFOS])

    def step_error(self, replies: Replies, result: Any) -> StepError | None:
        """The error for the environments that failed, if any did. It tells of the first one's first failure."""
        failures: dict[int, Exception | RemoteError] = {}
        for reply in replies.values():
            for i, failure in reply[_FAILURES] if reply else ():
                failures.setdefault(i, failure)
        if not failures:
            return None
        worlds = tuple(sorted(failures))
        cause, kind = failures[worlds[0]], StepError
        if isinstance(cause, RemoteError):
            text, cause = f"{cause.summary}\n\n{cause.trace}", cause.rebuild(with_trace=False)
        elif isinstance(cause, UnpicklableInfoError):
            text, cause, kind = str(cause), TypeError(str(cause)), UnpicklableInfoError
        else:
            text = describe(cause)
        others = f" (and {len(worlds) - 1} more)" if len(worlds) > 1 else ""
        error = kind(f"environment {worlds[0]} of {self._buffers.signature.name} failed{others}: {text}")
        error.worlds, error.result, error.__cause__ = worlds, result, cause
        return error

    def take_lost(self, replies: dict[int, Any]) -> WorkerError | None:
        """Empty the replies and the results of the workers that have died, and return the error for them all."""
        lost = [reply for reply in replies.values() if isinstance(reply, WorkerError)]
        if not lost:
            return None
        replies.update({k: None for k, reply in replies.items() if isinstance(reply, WorkerError)})
        buffers, rows = self._buffers, [i for error in lost for i in error.worlds]
        buffers.rewards[:, rows] = buffers.totals[rows] = 0
        buffers.terminated[:, rows] = buffers.truncated[:, rows] = buffers.restarted[rows] = False
        lost[0].worlds = tuple(rows)
        return lost[0]

    def after_reset(self, replies: Replies, rows: Iterable[int]) -> tuple[Any, Info]:
        self._keep_infos(replies, rows)
        return self._named(self._observations(slice(None), None)), self._info(replies, _INFOS, slice(None))

    def after_step(
        self, replies: Replies, mode: Mode, targets: list[NDArray[Any]] | None = None, with_ids: bool = False
    ) -> Step:
        buffers, groups = self._buffers, list(replies)
        rows: Rows = slice(self._rows[groups[0]].start, self._rows[groups[-1]].stop)
        if groups[-1] - groups[0] >= len(groups):  # they are not adjacent
            rows = np.array([i for k in groups for i in self._rows[k]])
        if np.count_nonzero(buffers.totals[rows, 0]):  # some episode has ended
            self._totals[rows] += buffers.totals[rows]
            buffers.totals[rows] = 0

        observations = self._observations(rows, targets)
        same_step = mode == Mode.SAME_STEP
        reserved = ("final_obs", "final_info") if same_step else ()
        info = self._info(replies, _INFOS, rows, (*reserved, "env_id") if with_ids else reserved)
        if same_step:
            restarted = self._copy("restarted", buffers.restarted[rows])
            finals = [self._copy(("finals", a), array) for a, array in enumerate(observations)]
            info["final_obs"], info["_final_obs"] = self._named(finals), restarted
            if (ended := restarted.nonzero()[0]).size:
                for final, array in zip(finals, buffers.finals, strict=True):
                    final[ended] = array[rows][ended]
                info["final_info"] = self._info(replies, _FINAL_INFOS, rows, shown=restarted)
                info["_final_info"] = restarted
        if with_ids:
            info["env_id"] = np.arange(buffers.num_envs)[rows]
            info["_env_id"] = np.ones(len(info["env_id"]), bool)
        result = (
            self._named(observations),
            self._by_agent("rewards", buffers.rewards, rows),
            self._by_agent("terminated", buffers.terminated, rows),
            self._by_agent("truncated", buffers.truncated, rows),
            info,
        )
        if self.latest_infos or any(replies.values()):
            self._keep_infos(replies, (row for k in groups for row in self._rows[k]))
        return result

    def episode_stats(self) -> EpisodeStats:
        count, steps, *returns = self._totals.sum(axis=0).tolist()
        self._totals.fill(0)
        return episode_stats(int(count), steps, returns, self._agents if self._multi_agent else None)
