"""Any environment as one table with a row for each agent of each world, which is how learners want it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.spaces import SOLE_AGENT
from operant.adapters._batches import AnyEnv, batch_of
from operant.adapters._emulation.env import EmulatedVectorEnv
from operant.adapters._emulation.failures import reshape_result
from operant.adapters._infos import Info, split_agents, split_infos
from operant.adapters._packing import ObservationPacking
from operant.adapters._row_spaces import ActionRows, ObservationRows
from operant.engine import EpisodeStats
from operant.engine.arguments import Seeds, world_mask
from operant.engine.internal import ArrayPool
from operant.vector import MultiAgentVectorEnv
from operant.vector.internal import Step, engine_backend_of

T = TypeVar("T")

_REBUILT = ("_observations", "_actions", "_pool", "_final_pool")


class AgentRows:
    """Any environment as one table of plain arrays, with a row for each agent of each world.

    It suits a learner of your own in which all agents share one policy. ``operant.sb3_env`` and ``operant.puffer_env``
    are built on it. Agent ``a`` of world ``i`` has row ``a * num_worlds + i``, and a world restarts in the step that
    ends its episode.

    An agent that has left has a zero observation and reward, and is ``terminated``, until its world restarts. It is
    neither ``playing`` nor ``acting``. An agent that waits for its turn has its true observation, reward and flags.
    It is ``playing`` but not ``acting``, and its action is ignored.

    Parameters
    ----------
    env : str, Kernel class, description, function or batch
        What ``operant.make``, ``operant.make_multi`` or ``operant.emulate`` takes, or a batch that one of them has
        made. An orbital game gives only the side that you control, so pass ``operant.make_multi(game, n)`` to have a
        row for every vehicle.
    num_envs : int, optional
        The number of worlds. By default it is 1, or the size of the batch or list of functions that you pass.
    **arguments
        The other arguments of ``operant.make`` or ``operant.emulate``, except ``autoreset_mode`` and ``copy``. A batch
        that is already made takes none.

    Attributes
    ----------
    envs : VectorEnv, MultiAgentVectorEnv or EmulatedVectorEnv
        The batch underneath.
    agents : list
        The agents, in the order of their rows.
    num_worlds, num_rows : int
        The number of worlds, and that times the number of agents.
    max_episode_steps : int or None
        The time limit. It is ``None`` if there is none, or if the batch is emulated.
    single_observation_space : Box
        The space of one row's observation. Any other space is packed into a ``Box``, as
        docs/reference/adapters.md#packed-spaces describes. If the agents' observations differ in layout, each layout
        has its own columns, and an agent observes zeros in the others.
    single_action_space : Discrete, MultiDiscrete or Box
        The space of one row's action: a ``Discrete`` or flat ``MultiDiscrete`` that starts at 0, or a flat ``Box``
        of floats. Any other space is converted to one of these. If the agents' spaces differ, each space has its own
        columns, and an agent's actions in the others are ignored.
    acting : bool array, shape (num_rows,)
        The rows whose next action counts. The array is yours to keep.

    Examples
    --------
    >>> import numpy as np
    >>> import operant
    >>> rows = operant.AgentRows("MPE-SimpleSpread-v4", num_envs=100)
    >>> obs, info = rows.reset(seed=0)
    >>> obs, reward, terminated, truncated, info = rows.step(np.zeros(rows.num_rows, int))
    >>> obs.shape, info["final_obs"].shape
    ((300, 18), (300, 18))
    """

    _packs = False  # whether a native batch's observations must be packed, since they are not Boxes
    _takes_turns = False
    _waiting: NDArray[np.bool_] | None = None  # the rows that are in the game, but not acting

    def __init__(self, env: AnyEnv, num_envs: int | None = None, **arguments: Any) -> None:
        envs = self.envs = batch_of(env, num_envs, **arguments)
        self._emulated = isinstance(envs, EmulatedVectorEnv)
        self.agents = envs.agents if isinstance(envs, EmulatedVectorEnv | MultiAgentVectorEnv) else [SOLE_AGENT]
        if isinstance(envs, EmulatedVectorEnv):
            self._by_agent, self.max_episode_steps = envs.multi_agent, None
            packings = envs._batch.buffers.observation_packings
        else:
            self._by_agent = isinstance(envs, MultiAgentVectorEnv)
            self.max_episode_steps = envs.engine.max_episode_steps
            packings = [ObservationPacking(own, "observation") for own in self._each(envs.single_observation_space)]
            self._packs = any(packing.flat is not packing.space for packing in packings)
            self._takes_turns = engine_backend_of(envs).layout.turns is not None
        self.num_worlds, self.num_rows = envs.num_envs, envs.num_envs * len(self.agents)
        self._observations = ObservationRows(packings)
        self._actions = ActionRows(self._each(envs.single_action_space), self.num_worlds)
        self.single_observation_space, self.single_action_space = self._observations.space, self._actions.space
        shape, dtype = (self.num_rows, *self.single_observation_space.shape), self.single_observation_space.dtype
        self._pool, self._final_pool = ArrayPool(shape, dtype, False), ArrayPool(shape, dtype, False)
        self.acting: NDArray[np.bool_] = np.ones(self.num_rows, bool)

    def __getstate__(self) -> dict[str, Any]:
        """Without what follows from the batch's spaces, which holds private classes and memory."""
        return {name: value for name, value in vars(self).items() if name not in _REBUILT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        AgentRows.__init__(self, state["envs"])
        vars(self).update(state)

    def _each(self, values: Any) -> list[Any]:
        return [values[agent] for agent in self.agents] if self._by_agent else [values]

    def _present(self, info: Info) -> NDArray[np.bool_]:
        """A PettingZoo game may leave out agents that have not yet joined."""
        return info["agent_mask"].T.flatten() if self._emulated else np.ones(self.num_rows, bool)

    @property
    def playing(self) -> NDArray[np.bool_]:
        """A bool array that marks the rows still in their game: those ``acting``, and those waiting for their turn."""
        return self.acting if self._waiting is None else self.acting | self._waiting

    def _set_playing(self, playing: NDArray[np.bool_], info: Info) -> None:
        self.acting = playing
        if self._takes_turns:
            moves = (np.arange(len(self.agents))[:, None] == info["to_play"]).ravel()
            self.acting, self._waiting = playing & moves, playing & ~moves

    def unpack(self, observations: Any) -> Any:
        """Return views of packed observations, nested like the environment's own space.

        ``observations`` is an array or a PyTorch tensor of rows. If the agents' observations differ in layout, it is
        returned as it is.
        """
        packing = self._observations.packing
        return packing.unpack(observations) if packing else observations

    def reset(self, *, seed: Seeds = None, options: Any = None) -> tuple[NDArray[Any], Info]:
        """Start a new episode in every world, and return the observations by row and the info by world.

        ``seed`` and ``options`` are by world, as in the ``reset`` of a ``VectorEnv``.
        """
        if isinstance(options, Mapping) and "reset_mask" in options:
            return self.reset_envs(options["reset_mask"], seed=seed, options=options)
        return self._reset(lambda: self.envs.reset(seed=seed, options=options), True)

    def reset_envs(self, mask: Any, *, seed: Seeds = None, options: Any = None) -> tuple[NDArray[Any], Info]:
        """As ``reset``, but only for the worlds in ``mask``, which is a ``ResetMask``, a bool array or indices."""
        chosen = world_mask(mask, self.num_worlds)
        restarted = np.tile(chosen, len(self.agents))
        return self._reset(lambda: self.envs.reset_envs(chosen, seed=seed, options=options), restarted)

    def _reset(self, reset: Callable[[], tuple[Any, Info]], restarted: ArrayLike) -> tuple[NDArray[Any], Info]:
        try:
            observations, info = reset()
        except BaseException as error:
            reshape_result(error, lambda result: self._after_reset(result[0], result[1], restarted))
            raise
        return self._after_reset(observations, info, restarted)

    def _after_reset(self, observations: Any, info: Info, restarted: ArrayLike) -> tuple[NDArray[Any], Info]:
        rows = self._pool.take()
        by_agent = self._each(observations)
        self._observations.join(self._observations.pack(by_agent) if self._packs else by_agent, rows)
        if self._by_agent:
            playing = np.where(restarted, self._present(info), self.playing)
            self._set_playing(playing, info)
            rows[~playing] = 0
        return rows, info

    def step(self, actions: Any, out: Any = None) -> Step:
        """Step every world, and restart those whose episode ends.

        Parameters
        ----------
        actions : array or CPU tensor, shape (num_rows, ...)
            An action for each row.
        out : C-contiguous array or CPU tensor, optional
            Memory of your own in which to write the observations.

        Returns
        -------
        observations : array, shape (num_rows, ...)
            Each row's observation, after any restart.
        rewards : float32 array, shape (num_rows,)
            Each row's reward.
        terminated : bool array, shape (num_rows,)
            Whether the task has ended the row's episode.
        truncated : bool array, shape (num_rows,)
            Whether a time limit has ended it.
        info : dict
            ``"final_obs"`` has every row's observation from before any restart. All other keys are by world.
        """
        return self._step(actions, out, lambda result: result)

    def _step(self, actions: Any, out: Any, finish: Callable[[Step], T]) -> T:
        """``finish`` sees the step even if some worlds failed, since the others have moved."""
        rows = self._pool.take() if out is None else self._pool.substitute(out, "out")
        if self._by_agent:
            actions = dict(zip(self.agents, self._actions.split(actions), strict=True))
            shares = np.split(rows, len(self.agents))
            out = dict(zip(self.agents, shares, strict=True)) if self._observations.packing else None
        else:
            actions, out = actions if self._actions.unchanged else self._actions.split(actions)[0], rows
        try:
            stepper: Any = self.envs
            result = (engine_backend_of(stepper).packed() if self._packs else stepper).step_auto_reset(actions, out)
        except BaseException as error:
            reshape_result(error, lambda result: finish(self._joined(result, rows)))
            raise
        return finish(self._joined(result, rows))

    def _joined(self, result: Step, rows: NDArray[Any]) -> Step:
        observations, rewards, terminated, truncated, info = result
        if not self._by_agent:
            return rows, rewards.astype(np.float32, copy=False), terminated, truncated, info
        if not self._observations.packing:
            self._observations.join(self._each(observations), rows)
        finals = self._final_pool.take()
        self._observations.join(self._each(info["final_obs"]), finals)
        rewards = np.concatenate(self._each(rewards), dtype=np.float32)
        terminated, truncated = np.concatenate(self._each(terminated)), np.concatenate(self._each(truncated))
        idle, restarted = ~self.playing, np.tile(info["_final_obs"], len(self.agents))
        playing = (restarted | ~(terminated | truncated)) & self._present(info)
        self._set_playing(playing, info)
        rows[~playing] = finals[idle] = 0
        return rows, rewards, terminated | idle, truncated & ~idle, info | {"final_obs": finals}

    def _infos(self, info: Info) -> list[Info]:
        """A batched info as a dict for each row. What belongs to a world goes to all its agents."""
        hidden = ("final_obs", "final_info", "agent_mask") if self._by_agent else ("final_obs", "final_info")
        worlds = split_infos({key: value for key, value in info.items() if key not in hidden}, self.num_worlds)
        if not self._by_agent:
            return worlds
        if isinstance(self.envs, EmulatedVectorEnv):
            shared = [{key: value for key, value in world.items() if key not in self.agents} for world in worlds]
            return [
                both | world.get(agent, {}) for agent in self.agents for both, world in zip(shared, worlds, strict=True)
            ]
        return split_agents(worlds, engine_backend_of(self.envs).layout)

    def episode_stats(self) -> EpisodeStats:
        """Summarize the episodes that ended since the last call. With several agents, ``mean_return`` is by agent."""
        return self.envs.episode_stats()

    def close(self) -> None:
        """Close the batch underneath."""
        self.envs.close()
