"""Every agent of every world in one call."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from operant.engine import BatchedEngine, EpisodeStats
from operant.engine.arguments import Seeds
from operant.engine.internal import EnvLike, layout_of, whole_game
from operant.vector._base import autoreset_mode_of
from operant.vector._env import VectorEnv


class MultiAgentVectorEnv(VectorEnv):
    """A ``VectorEnv`` whose actions, observations, rewards and flags are dicts of arrays by agent.

    A world restarts when all its agents have ended. Until then, one that has left stays terminated
    with zero reward, and its actions must still be valid. ``info`` is by world, as in ``VectorEnv``.

    Where the agents take turns, ``info["to_play"]`` has each world's mover, as its place in ``agents``. Only
    that agent's action counts, so ``step`` also takes one array with the mover's action for each world.
    """

    _by_agent = True

    @property
    def agents(self) -> list[str]:
        return list(self._backend.agents)

    def _single_spaces(self) -> tuple[spaces.Dict, spaces.Dict]:
        # A list keeps the agents' order.
        pairs = [(agent, self._backend.spaces(agent)) for agent in self._backend.agents]
        observations, actions = (spaces.Dict([(agent, both[k]) for agent, both in pairs]) for k in (0, 1))
        return observations, actions

    @cached_property
    def single_state_space(self) -> Space[Any]:
        return self._backend.state_space()

    @cached_property
    def state_space(self) -> Space[Any]:
        return batch_space(self.single_state_space, self.num_envs)

    def state(self) -> Any:
        """Each world's present global state: what the kernel's ``global_state`` names, or else every state field."""
        self._backend.check_open(needs_reset=True)
        return self._backend.state()

    def episode_stats(self) -> EpisodeStats:
        stats = super().episode_stats()
        if isinstance(stats.mean_return, dict):
            return stats
        return stats._replace(mean_return=dict.fromkeys(self._backend.agents, stats.mean_return))


def make_multi(env: EnvLike, num_envs: int = 1, **arguments: Any) -> MultiAgentVectorEnv:
    """As ``make``, with a dict of arrays by agent. An environment with one agent calls it ``agent_0``."""
    return MultiAgentVectorEnv(whole_game(env), num_envs, **arguments)


def make_either(
    env: EnvLike,
    num_envs: int,
    *,
    seed: Seeds = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    render_mode: str | None = None,
    **arguments: Any,
) -> VectorEnv:
    """What ``make`` would give or, for an environment that has no form for one agent, ``make_multi``."""
    mode = autoreset_mode_of(autoreset_mode)
    engine = BatchedEngine.from_env(env, num_envs, seed=seed, **arguments)
    cls = MultiAgentVectorEnv if layout_of(engine.kernel).multi_agent else VectorEnv
    envs = cls.__new__(cls)
    envs._open(engine, seed, mode, True, render_mode)
    return envs
