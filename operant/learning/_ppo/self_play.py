"""Self-play against a pool of earlier selves, with its progress measured against random play.

In most worlds the present policies meet. Each side also has some worlds in which all other sides are played by an
earlier self, and a few in which they play at random. Only the present policies learn.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.agents import stored_name
from operant._utils.hashing import splitmix
from operant.adapters.internal import Batch
from operant.engine import ConfigError
from operant.learning._playing.player import Agent, agents_of, spaces_of
from operant.learning._playing.random_play import UniformPolicy
from operant.learning._playing.slots import Substitute
from operant.learning._policy import Policy
from operant.learning._ppo.roles import Sides
from operant.learning._ppo.sides import min_worlds
from operant.learning._rollout import Rollout, check_memory, world_ends
from operant.learning._run.history import VS_RANDOM
from operant.learning._settings import Settings

POOL_SHARE, RANDOM_SHARE = 1 / 4, 1 / 8  # of the worlds, for all sides together
_COPIES = 4  # of the pool, that are in memory while a run is saved


class Pool:
    """Snapshots of some policies, taken evenly over a run.

    Attributes
    ----------
    earlier : dict of Policy by Policy
        For each, one that has the weights of the latest draw.
    state : dict of arrays
    """

    def __init__(self, policies: list[Policy], settings: Settings) -> None:
        size = _COPIES * settings.pool * sum(policy.parameters.vector.nbytes for policy in policies)
        check_memory(size, f"a pool of {settings.pool:,} needs", "Use a smaller pool.")
        self._settings = settings
        self.earlier = {policy: copy.copy(policy) for policy in policies}
        self._vectors = {
            f"pool/{k}/{name}": (getattr(policy, name).vector, getattr(earlier, name).vector)
            for k, (policy, earlier) in enumerate(self.earlier.items())
            for name in ("parameters", "statistics")
        }
        self.state = {name: np.tile(present, (settings.pool, 1)) for name, (present, _) in self._vectors.items()}
        self.state["pool/taken"] = np.zeros((), np.int64)

    def draw(self, steps: int) -> None:
        """Take any snapshot that is due after these steps, and then draw one."""
        settings, taken = self._settings, self.state["pool/taken"]
        due = min(settings.pool, steps * settings.pool // settings.steps + 1)
        drawn = int(splitmix(np.array([settings.seed], np.uint64), steps)[0]) % due
        for name, (present, earlier) in self._vectors.items():
            self.state[name][int(taken) : due] = present
            earlier[:] = self.state[name][drawn]
        taken[()] = due


class Returns:
    """Adds up an agent's rewards in some worlds, from one rollout to the next."""

    def __init__(self, worlds: slice) -> None:
        self._worlds = worlds
        self.running = np.zeros(worlds.stop - worlds.start)
        self.is_whole = np.zeros(worlds.stop - worlds.start, np.uint8)  # whether it has seen this episode's start

    def mean(self, rewards: NDArray[Any], ends: NDArray[np.bool_]) -> float:
        """Of the whole episodes that end in these [time, world] arrays, or NaN if none does."""
        ends = ends[:, self._worlds]
        sums = np.cumsum(np.vstack([self.running, rewards[:, self._worlds]]), axis=0)[1:]
        has_ended, worlds = ends.any(axis=0), np.arange(ends.shape[1])
        at_first, at_last = sums[ends.argmax(axis=0), worlds], sums[len(ends) - 1 - ends[::-1].argmax(axis=0), worlds]
        partial = has_ended & (self.is_whole == 0)
        episodes = np.count_nonzero(ends) - np.count_nonzero(partial)
        total = math.fsum((at_last - np.where(partial, at_first, 0))[has_ended].tolist())
        self.running[:] = sums[-1] - np.where(has_ended, at_last, 0)
        self.is_whole |= has_ended
        return total / episodes if episodes else math.nan


class SelfPlay:
    """Assigns the substitutes their worlds, and keeps their moves from the learners.

    Attributes
    ----------
    substitutes : list of Substitute
    state : dict of arrays
        Everything that an update changes.
    """

    def __init__(self, envs: Batch, policies: Mapping[Agent, Policy], sides: Sides, settings: Settings) -> None:
        """``policies`` are those that learn."""
        self._agents = agents = agents_of(envs)
        learners = [k for k, agent in enumerate(agents) if agent in policies]
        fits = len(sides) > 1 and envs.num_envs >= min_worlds(len(sides))
        if not fits or sorted(k for side in sides for k in side) != learners:
            raise ConfigError(f"the sides of self-play must divide the agents {learners}, but are {sides!r:.200}")
        self._pool = Pool(list(dict.fromkeys(policies.values())), settings) if settings.pool else None
        players: list[tuple[float, dict[int, Policy]]] = [
            (RANDOM_SHARE, {k: UniformPolicy(*spaces_of(envs, agents[k])) for k in learners})
        ]
        if self._pool is not None:
            players.append((POOL_SHARE, {k: self._pool.earlier[policies[agents[k]]] for k in learners}))

        self.substitutes: list[Substitute] = []
        self._returns: dict[int, Returns] = {}
        stop = envs.num_envs
        for share, by_place in players:
            for side in sides:
                worlds = slice(stop - max(1, int(share * envs.num_envs / len(sides))), stop)
                self.substitutes += [Substitute(k, policy, worlds) for k, policy in by_place.items() if k not in side]
                self._returns |= {k: Returns(worlds) for k in side if k not in self._returns}
                stop = worlds.start
        self.state = dict(self._pool.state) if self._pool else {}
        for k, returns in self._returns.items():
            self.state |= {f"returns/{k}/state": returns.running, f"returns/{k}/is_whole": returns.is_whole}

    def forget_episodes(self) -> None:
        """For when the worlds have been played by something else."""
        for returns in self._returns.values():
            returns.is_whole[:] = 0

    def draw(self, steps: int) -> None:
        """Choose the earlier selves for the rollout that follows these steps."""
        if self._pool is not None:
            self._pool.draw(steps)

    def hide_substitutes(self, rollouts: Mapping[Agent, Rollout]) -> None:
        for substitute in self.substitutes:
            rollouts[self._agents[substitute.place]].active[:, substitute.worlds] = False

    def measure(self, rollouts: Mapping[Agent, Rollout]) -> dict[str, float]:
        """The history's columns for the returns against random play."""
        ends = world_ends(rollouts[agent] for agent in self._agents)
        means = {
            f"{VS_RANDOM}/{stored_name(agent)}": self._returns[k].mean(rollouts[agent].rewards, ends)
            for k, agent in enumerate(self._agents)
            if k in self._returns
        }
        return {VS_RANDOM: sum(means.values()) / len(means), **means}
