"""One native world as a PettingZoo ``ParallelEnv``."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import pettingzoo
from gymnasium import Space

from operant._utils.spaces import idle_action
from operant.adapters._infos import Info, python_scalar, split_agents
from operant.adapters._window import Window
from operant.engine import ArgumentError, BatchedEngine, ResetNeededError
from operant.engine.arguments import Seed
from operant.engine.internal import EnvLike, whole_game
from operant.vector.internal import (
    EngineBackend,
    EngineEnv,
    Seeded,
    Step,
    WorldAttributes,
    engine_backend_of,
    reset_single,
)


class ParallelBase(pettingzoo.ParallelEnv):
    """The spaces and the actions of a world in which only some of the possible agents are playing."""

    def _set_spaces(self, spaces: Mapping[Any, tuple[Space[Any], Space[Any]]]) -> None:
        """Take each agent's observation space and action space."""
        self.observation_spaces = {agent: space for agent, (space, _) in spaces.items()}
        self.action_spaces = {agent: space for agent, (_, space) in spaces.items()}
        self.possible_agents = list(spaces)
        self.agents: list[Any] = []
        self._idle = {agent: idle_action(space) for agent, space in self.action_spaces.items()}

    def observation_space(self, agent: Hashable) -> Space[Any]:
        """Return one agent's observation space."""
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> Space[Any]:
        """Return one agent's action space."""
        return self.action_spaces[agent]

    def _with_idle(self, actions: object, takes_turns: bool = False) -> Mapping[Any, Any]:
        """An action for every possible agent, from those of the ones that are playing."""
        live = self.agents
        if not live:
            raise ResetNeededError("the episode has ended or not begun, so call reset() before step()")
        if not isinstance(actions, Mapping) or not (takes_turns or all(agent in actions for agent in live)):
            found = f"has {list(actions)}" if isinstance(actions, Mapping) else f"is {actions!r:.80}"
            raise ArgumentError(f"actions must be a dict with the keys {live}, but {found}")
        if len(live) == len(self._idle):
            return actions
        return {**actions, **{agent: action for agent, action in self._idle.items() if agent not in live}}


# skrl knows a library by a class's direct bases, so PettingZoo's is named again.
class PettingZooEnv(EngineEnv, Seeded, ParallelBase, pettingzoo.ParallelEnv, WorldAttributes):
    """One world as a PettingZoo ``ParallelEnv``.

    Build one with ``operant.parallel_env``, which describes the arguments. Its fields and parameters are attributes,
    as docs/reference/adapters.md#attributes describes.

    Attributes
    ----------
    possible_agents : list of str
        All the agents, in order.
    agents : list of str
        Those whose episode has not ended.
    """

    _window: Window | None = None

    def __init__(self, env: EnvLike, *, seed: Seed = None, render_mode: str | None = None, **arguments: Any) -> None:
        engine = BatchedEngine.from_env(whole_game(env), 1, seed=seed, **arguments)
        backend = EngineBackend(engine, seed, copy=True, batched=False, by_agent=True)
        EngineEnv.__init__(self, backend, render_mode, ("rgb_array", "human"))
        self.metadata |= {"name": backend.name, "is_parallelizable": True}
        self._set_spaces({agent: backend.spaces(agent) for agent in backend.agents})
        if render_mode == "human":
            self._window = Window(backend.name)

    def __setstate__(self, state: dict[str, Any]) -> None:  # type: ignore[override]
        super().__setstate__(state, by_agent=True)

    def _infos(self, info: Info, agents: list[str]) -> dict[str, Info]:
        layout = engine_backend_of(self).layout
        if not layout.mask_in_pettingzoo_info:
            info = {key: value for key, value in info.items() if key != "action_mask"}
        shares = zip(layout.agents, split_agents([info], layout), strict=True)
        return {agent: {key: python_scalar(own[key]) for key in own} for agent, own in shares if agent in agents}

    def reset(self, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Info]]:
        """Start an episode, and return observations and infos by agent. Without a seed, the random stream continues."""
        observations, info = reset_single(self, seed, options)
        self.agents = list(engine_backend_of(self).agents)
        if self.render_mode == "human":
            self.render()
        return observations, self._infos(info, self.agents)

    def step(self, actions: Mapping[str, Any]) -> Step:
        """Take an action for each of ``agents``, and return observations, rewards, both end flags and infos by agent.

        An agent whose episode ends is in these results for the last time, and is removed from ``agents``.

        If the agents take turns, those that are waiting stay in ``agents``. Each info has ``"to_play"``, the index
        in ``possible_agents`` of the agent that is to move. Only its action counts, so you may leave the others out.
        """
        live, backend = self.agents, engine_backend_of(self)
        backend.check_open(needs_reset=True)
        *results, info = backend.step_single(self._with_idle(actions, backend.layout.turns is not None))
        observations, rewards, terminated, truncated = ({agent: by[agent] for agent in live} for by in results)
        self.agents = [agent for agent in live if not (terminated[agent] or truncated[agent])]
        if self.render_mode == "human":
            self.render()
        return observations, rewards, terminated, truncated, self._infos(info, live)

    def _observe(self) -> tuple[dict[str, Any], dict[str, Info]]:
        """What the agents that are playing would see now."""
        observations, info = engine_backend_of(self).observe_single()
        return {agent: observations[agent] for agent in self.agents}, self._infos(info, self.agents)

    @cached_property
    def state_space(self) -> Space[Any]:
        """The space of what ``state`` returns."""
        return engine_backend_of(self).state_space()

    def state(self) -> Any:
        """Return the global state: what the kernel declares with ``global_state``, or else all its state as float32."""
        return engine_backend_of(self).state()

    def render(self) -> Any:
        """Return an image if ``render_mode`` is ``"rgb_array"``, or show it in a window if that is ``"human"``."""
        frame: Any = None if self.render_mode is None else engine_backend_of(self).render([0])[0]
        if self.render_mode != "human":
            return frame
        self._window = self._window or Window(self.metadata["name"])
        self._window.show(frame, self.metadata["render_fps"])
        return None

    def close(self) -> None:
        """Close any window. The environment can still be used afterwards."""
        if self._window is not None:
            self._window.close()
