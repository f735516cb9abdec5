"""Copies what the groups wrote out of the buffers, into what a native environment would return."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.adapters._emulation.buffers import SharedBuffers
from operant.adapters._emulation.worker import RemoteError
from operant.adapters._infos import batch_infos
from operant.engine import EpisodeStats, StepError
from operant.engine.internal import ArrayPool, Mode, episode_stats, substitutes


class ResultCollector:
    """Its methods take the groups' replies by group, in order."""

    def __init__(self, buffers: SharedBuffers, rows: Sequence[range], copy: bool) -> None:
        self._buffers, self._rows, self._shared = buffers, rows, not copy
        self._agents, self._multi_agent = buffers.signature.agents, buffers.signature.multi_agent
        self._pools: dict[Any, ArrayPool] = {}
        self._totals = np.zeros_like(buffers.totals)

    def _pool(self, key: Any, like: NDArray[Any]) -> ArrayPool:
        if (key, like.shape) not in self._pools:
            self._pools[key, like.shape] = ArrayPool(like.shape, like.dtype, self._shared)
        return self._pools[key, like.shape]

    def _copy(self, key: Any, source: NDArray[Any]) -> NDArray[Any]:
        array = (self._pools.get((key, source.shape)) or self._pool(key, source)).take()
        array[...] = source
        return array

    def _named(self, each: Any) -> Any:
        return dict(zip(self._agents, each, strict=True)) if self._multi_agent else each[0]

    def _by_agent(self, key: str, source: NDArray[Any], rows: Any) -> Any:
        return self._named(self._copy(key, source[:, rows])) if self._multi_agent else self._copy(key, source[0, rows])

    def checked_out(self, out: Any) -> list[NDArray[Any]]:
        pools = [self._pool(("observations", a), array) for a, array in enumerate(self._buffers.observations)]
        return substitutes(pools, out, self._agents if self._multi_agent else None)

    def _observations(self, rows: Any, targets: list[NDArray[Any]] | None) -> list[NDArray[Any]]:
        if targets is None:
            return [self._copy(("observations", a), array[rows]) for a, array in enumerate(self._buffers.observations)]
        for target, array in zip(targets, self._buffers.observations, strict=True):
            target[...] = array
        return targets

    def _info(self, replies: Mapping[int, Any], part: int, present: NDArray[Any], shown: Any = True) -> dict[str, Any]:
        """``part`` 0 is the infos and 1 the final infos. Groups are numbered as in the batch, rows as returned."""
        pairs, count = [], 0
        for k, reply in replies.items():
            if reply is not None:
                shift = count - self._rows[k].start
                pairs += [(i + shift, info) for i, info in reply[part]]
            count += len(self._rows[k])
        info = batch_infos(pairs, count) if pairs else {}
        if self._multi_agent:
            info["agent_mask"], info["_agent_mask"] = present.T.copy(), np.full(count, shown)
        return info

    def _raise_failures(self, replies: Mapping[int, Any], result: Any) -> None:
        failures = {i: error for reply in replies.values() if reply is not None for i, error in reply[2]}
        if not failures:
            return
        worlds = tuple(failures)
        cause = failures[worlds[0]]
        text = (
            f"{cause.summary}\n\n{cause.trace}"
            if isinstance(cause, RemoteError)
            else f"{type(cause).__name__}: {cause}"
        )
        others = f" (and {len(worlds) - 1} more)" if len(worlds) > 1 else ""
        error = StepError(f"environment {worlds[0]} of {self._buffers.signature.name} failed{others}: {text}")
        error.worlds, error.result = worlds, result
        raise error from cause.rebuild(with_trace=False) if isinstance(cause, RemoteError) else cause

    def after_reset(self, replies: Mapping[int, Any]) -> tuple[Any, dict[str, Any]]:
        result = self._named(self._observations(slice(None), None)), self._info(replies, 0, self._buffers.present)
        self._raise_failures(replies, result)
        return result

    def after_step(
        self, replies: Mapping[int, Any], mode: Mode, targets: list[NDArray[Any]] | None = None, with_ids: bool = False
    ) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        buffers, groups = self._buffers, list(replies)
        rows: Any = slice(self._rows[groups[0]].start, self._rows[groups[-1]].stop)
        if groups[-1] - groups[0] >= len(groups):
            rows = np.array([i for k in groups for i in self._rows[k]])
        self._totals[rows] += buffers.totals[rows]
        buffers.totals[rows] = 0

        observations = self._observations(rows, targets)
        info = self._info(replies, 0, buffers.present[:, rows])
        if mode == Mode.SAME_STEP:
            restarted = self._copy("restarted", buffers.restarted[rows])
            finals = [self._copy(("finals", a), array) for a, array in enumerate(observations)]
            info["final_obs"], info["_final_obs"] = self._named(finals), restarted
            if (ended := restarted.nonzero()[0]).size:
                for final, array in zip(finals, buffers.finals, strict=True):
                    final[ended] = array[rows][ended]
                info["final_info"] = self._info(replies, 1, buffers.final_present[:, rows], restarted)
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
        if any(replies.values()):
            self._raise_failures(replies, result)
        return result

    def episode_stats(self) -> EpisodeStats:
        count, steps, *returns = self._totals.sum(axis=0).tolist()
        self._totals.fill(0)
        return episode_stats(int(count), steps, returns, self._agents if self._multi_agent else None)
