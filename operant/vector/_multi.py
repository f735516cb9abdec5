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
    """A ``VectorEnv`` whose actions, observations, rewards and end flags are dicts of arrays by agent.

    Build one with ``operant.make_multi``. ``info`` has a row for each world, as in a ``VectorEnv``.

    A world restarts once all its agents have ended. Until then, an agent that has left keeps its end flags and gets
    zero reward, and you must still give it valid actions. ``ResetMask.from_done_flags`` takes the dicts of flags.

    If the agents take turns, one step is one move, and ``info["to_play"]`` has the agent that is to move in each
    world, as an index into ``agents``. Only that agent's action is checked and used. So ``step`` also takes one array
    with the mover's action for each world, and a dict may leave out an agent that moves in no world.
    """

    _by_agent = True

    @property
    def agents(self) -> list[str]:
        """The names of the agents, in order."""
        return list(self._backend.agents)

    def _single_spaces(self) -> tuple[spaces.Dict, spaces.Dict]:
        # A list keeps the agents' order.
        pairs = [(agent, self._backend.spaces(agent)) for agent in self._backend.agents]
        observations, actions = (spaces.Dict([(agent, both[k]) for agent, both in pairs]) for k in (0, 1))
        return observations, actions

    @cached_property
    def single_state_space(self) -> Space[Any]:
        """The space of one world's global state."""
        return self._backend.state_space()

    @cached_property
    def state_space(self) -> Space[Any]:
        """The space of what ``state`` returns."""
        return batch_space(self.single_state_space, self.num_envs)

    def state(self) -> Any:
        """Return the global state, as a centralized critic would see it, in new arrays with a row for each world.

        It is what the kernel declares with ``global_state``, or else every state field, joined as float32. It is
        computed when you ask, from the worlds as they stand. So to see the last state of an episode, use
        ``step_no_reset`` or an autoreset mode other than ``"SameStep"``.
        """
        self._backend.check_open(needs_reset=True)
        return self._backend.state()

    def episode_stats(self) -> EpisodeStats:
        """Summarize the episodes that have ended since the last call. ``mean_return`` is a dict by agent."""
        stats = super().episode_stats()
        if isinstance(stats.mean_return, dict):
            return stats
        return stats._replace(mean_return=dict.fromkeys(self._backend.agents, stats.mean_return))


def make_multi(env: EnvLike, num_envs: int = 1, **arguments: Any) -> MultiAgentVectorEnv:
    """Make a batch of worlds with several agents, whose actions and results are dicts of arrays by agent.

    Parameters
    ----------
    env : str, Kernel class or description
        As in ``operant.make``. Every agent acts, also in an orbital game, where ``make`` gives you one side.
        If the environment has only one agent, that is called ``"agent_0"``.
    num_envs : int
        The number of worlds.
    **arguments
        Any other arguments of ``operant.make``.

    Returns
    -------
    MultiAgentVectorEnv
        The batch. docs/guides/multi-agent.md shows how to use it.

    Examples
    --------
    >>> import operant
    >>> games = operant.make_multi("MPE-SimpleSpread-v4", 256, seed=0)
    >>> obs, info = games.reset()
    >>> obs, reward, terminated, truncated, info = games.step(games.action_space.sample())
    >>> games.agents, reward["agent_0"].shape
    (['agent_0', 'agent_1', 'agent_2'], (256,))
    >>> games.state() in games.state_space
    True
    """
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
    """Make a ``MultiAgentVectorEnv`` if the kernel has named agents, and otherwise a ``VectorEnv``."""
    mode = autoreset_mode_of(autoreset_mode)
    engine = BatchedEngine.from_env(env, num_envs, seed=seed, **arguments)
    cls = MultiAgentVectorEnv if layout_of(engine.kernel).multi_agent else VectorEnv
    envs = cls.__new__(cls)
    envs._open(engine, seed, mode, True, render_mode)
    return envs
