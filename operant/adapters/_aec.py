"""One world as a PettingZoo ``AECEnv``, in which agents act one at a time."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import Space

from operant.adapters._emulation.failures import reshape_result
from operant.adapters._emulation.parallel import EmulatedParallelEnv, Forwarding
from operant.adapters._packing import ActionPacking
from operant.adapters._pettingzoo import PettingZooEnv
from operant.engine import ArgumentError, BatchedEngine, ConfigError, ResetNeededError
from operant.engine.arguments import Seed
from operant.vector.internal import WorldAttributes, engine_backend_of

_MAX_PASSES = 1000  # turns in a row that may go to agents that have left


class PettingZooAECEnv(pettingzoo.AECEnv, WorldAttributes):
    """One world as a PettingZoo ``AECEnv``, in which agents act one at a time.

    Build one with ``operant.aec_env``. If the kernel declares ``turns``, each ``step`` is one move. An agent that is
    waiting is not selected, and its rewards add up until it is. In any other game, the agents are asked in order, and
    the world moves once all have answered.

    Fields and parameters are attributes, as docs/reference/adapters.md#attributes describes.

    Parameters
    ----------
    world : PettingZooEnv
        The game, as ``operant.parallel_env`` returns it.

    Notes
    -----
    **Action masks.** A kernel's mask is in ``info["action_mask"]``. A kernel that observes it under the key
    ``action_mask`` has it in the observation too, as PettingZoo's board games do, and can keep it out of the info with
    ``action_mask(pettingzoo_info=False)``. After the game ends, the masks are those of the selected agent's turn.

    **Leaving.** An agent whose episode has ended is selected once more, and leaves when you call ``step(None)``. If
    several have ended, the one that ``to_play`` names comes first. If the kernel gives the turn to an agent that has
    left, that turn is played with an idle action.

    **Going back to a position.** Keep a ``copy.deepcopy`` or a pickle of the environment. A snapshot of its ``engine``
    lacks the selected agent and the rewards that agents have yet to see. Assigning an attribute such as ``to_play``
    updates the selected agent, but the engine's ``set_field`` does not.
    """

    def __init__(self, world: PettingZooEnv | EmulatedParallelEnv) -> None:
        self._world = world
        self._takes_turns = isinstance(world, PettingZooEnv) and engine_backend_of(world).layout.turns is not None
        self.metadata = world.metadata | {"is_parallelizable": not self._takes_turns}
        self.possible_agents = list(world.possible_agents)
        self.observation_spaces, self.action_spaces = world.observation_spaces, world.action_spaces
        self._packings = {agent: ActionPacking(space, "action_space") for agent, space in self.action_spaces.items()}
        self._observations: dict[Any, Any] = {}
        self._clear()

    def __native_env__(self) -> PettingZooEnv | None:
        world = vars(self).get("_world")
        return world if isinstance(world, PettingZooEnv) else None

    def __worlds_changed__(self) -> None:
        """What the agents observe, and whose turn it is, follow the change."""
        if isinstance(self._world, PettingZooEnv) and self._world.agents:
            observations, infos = self._world._observe()
            for agent, info in infos.items():  # what only steps report stays out after a reset
                infos[agent] = {key: info[key] for key in info if key in self.infos[agent] or key == "to_play"}
            self._take_in(observations, infos)
            self._select()

    @property
    def render_mode(self) -> str | None:
        """The ``render_mode`` of the game underneath."""
        return self._world.render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self._world.render_mode = mode

    @property
    def np_random(self) -> np.random.Generator:
        """The generator that controls the world's random stream. See docs/reference/adapters.md#random-numbers."""
        return self._world.np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._world.np_random = generator

    @property
    def np_random_seed(self) -> int:
        """The seed with which ``reset`` repeats the last seeded reset, or else the first."""
        return self._world.np_random_seed

    def _clear(self) -> None:
        self.agents: list[Any] = []
        self.rewards: dict[Any, float] = {}
        self._cumulative_rewards: dict[Any, float] = {}
        self.terminations: dict[Any, bool] = {}
        self.truncations: dict[Any, bool] = {}
        self.infos: dict[Any, dict[str, Any]] = {}
        self._actions: dict[Any, Any] = {}  # of those who have answered since the world last moved
        self._mover: Hashable | None = None

    @property
    def engine(self) -> BatchedEngine:
        """The ``BatchedEngine`` underneath, for reading and writing fields."""
        return self._world.engine

    @property
    def state_space(self) -> Space[Any]:
        """The space of what ``state`` returns."""
        return self._world.state_space

    def observation_space(self, agent: Hashable) -> Space[Any]:
        """Return one agent's observation space."""
        return self.observation_spaces[agent]

    def action_space(self, agent: Hashable) -> Space[Any]:
        """Return one agent's action space."""
        return self.action_spaces[agent]

    def reset(self, seed: Seed = None, options: dict[str, Any] | None = None) -> None:
        """Start an episode. Without a seed, the random stream continues."""
        observations, infos = self._world.reset(seed=seed, options=options)
        self._clear()
        self._observations = {}
        self._take_in(observations, infos)
        self._pass_for_absent()
        self._select()

    def step(self, action: Any) -> None:
        """Take the action of ``agent_selection``, which must be ``None`` if that agent's episode has ended.

        An invalid action raises ``ArgumentError`` at once, and changes nothing.
        """
        if not self.agents:
            raise ResetNeededError("the episode has ended or not begun, so call reset() before step()")
        agent = self.agent_selection
        if self._has_ended(agent):
            if action is not None:
                raise ArgumentError(f"{agent!r} has ended, so its action must be None, but is {action!r:.80}")
            self._was_dead_step(None)
            self._select()
            if self._takes_turns and not self._world.agents:
                self._show_masks_of_selection()
            return
        actions: dict[Any, Any] = self._actions | {agent: action}
        moves = self._takes_turns or len(actions) == len(self._world.agents)
        if not moves:
            actions[agent] = self._packings[agent].checked_one(action, f"actions[{agent!r}]")
            self._after_action(agent, actions, None)
            return
        try:
            result = self._world.step(actions)
        except BaseException as error:
            if isinstance(self._world, EmulatedParallelEnv):  # a native world that fails has not moved
                reshape_result(error, lambda moved: self._after_action(agent, {}, moved))
            raise
        self._after_action(agent, {}, result)

    def _after_action(self, agent: Hashable, waiting: dict[Any, Any], result: tuple[Any, ...] | None) -> Any:
        """Take in the world's ``result``, if it has moved, and return that."""
        self._actions, self._cumulative_rewards[agent] = waiting, 0.0
        self.rewards = dict.fromkeys(self.agents, 0.0)
        if result is not None:
            self._take_in_step(*result)
            self._pass_for_absent()
        self._select()
        return result

    def _take_in(self, observations: dict[Any, Any], infos: dict[Any, dict[str, Any]]) -> None:
        for agent in observations:
            if agent not in self.agents:
                self.agents.append(agent)
                self.rewards[agent] = self._cumulative_rewards[agent] = 0.0
                self.terminations[agent] = self.truncations[agent] = False
            if self._takes_turns:  # `agent_selection` stands in for this info
                self._mover = dict(enumerate(self.possible_agents)).get(infos[agent].pop("to_play"))
        self._observations |= observations
        self.infos = self.infos | infos

    def _take_in_step(
        self,
        observations: dict[Any, Any],
        rewards: dict[Any, float],
        terminated: dict[Any, bool],
        truncated: dict[Any, bool],
        infos: dict[Any, dict[str, Any]],
    ) -> None:
        self._take_in(observations, infos)
        self.terminations, self.truncations = self.terminations | terminated, self.truncations | truncated
        for agent, reward in rewards.items():
            self.rewards[agent] += reward
            self._cumulative_rewards[agent] += reward

    def _pass_for_absent(self) -> None:
        """Take idle steps for as long as the kernel gives the turn to agents that have left."""
        for _ in range(_MAX_PASSES):
            if not self._takes_turns or not self._world.agents or self._mover in self._world.agents:
                return
            self._take_in_step(*self._world.step({}))
        raise ConfigError(f"for {_MAX_PASSES:,} steps, {self} has given the turn to none of {self._world.agents}")

    def _has_ended(self, agent: Hashable) -> bool:
        return self.terminations[agent] or self.truncations[agent]

    def _select(self) -> None:
        """Agents that have ended come first, so that they see their last reward and leave."""
        ended = [agent for agent in self.agents if self._has_ended(agent)]
        candidates = ended or [agent for agent in self.agents if agent not in self._actions]
        if candidates:
            self.agent_selection = self._mover if self._mover in candidates else candidates[0]

    def _show_masks_of_selection(self) -> None:
        """After the end, the masks are those of the selected agent's turn, as in PettingZoo's board games."""
        backend = engine_backend_of(self._world)
        engine, layout = backend.engine, backend.layout
        if layout.action_mask(layout.agents[0]) is None or not layout.fields["action_mask"].by_agent:
            return
        to_play = engine.field("to_play").copy()
        engine.set_field("to_play", self.possible_agents.index(self.agent_selection))
        try:
            observations, info = backend.observe_single()
        finally:
            engine.set_field("to_play", to_play)
        for number, agent in enumerate(self.possible_agents):
            seen = self._observations.get(agent)
            if isinstance(seen, dict) and "action_mask" in seen:
                self._observations[agent] = seen | {"action_mask": observations[agent]["action_mask"]}
            if "action_mask" in self.infos.get(agent, {}):
                self.infos = self.infos | {agent: self.infos[agent] | {"action_mask": info["action_mask"][number]}}

    def observe(self, agent: Hashable) -> Any:
        """Return an agent's latest observation."""
        if not self._observations:
            raise ResetNeededError("call reset() before anything else")
        if agent not in self._observations:
            raise ArgumentError(f"only {list(self._observations)} have an observation, but the agent is {agent!r:.80}")
        return self._observations[agent]

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Return the selected agent's observation, its rewards since it last acted, its two end flags and its info."""
        if not self.agents:
            raise ResetNeededError("the episode has ended or not begun, so call reset() before last()")
        return super().last(observe)

    def state(self) -> Any:
        """Return the global state: what the kernel declares with ``global_state``, or else all its state as float32."""
        return self._world.state()

    def render(self) -> Any:
        """Return an image if ``render_mode`` is ``"rgb_array"``, or show it in a window if that is ``"human"``."""
        return self._world.render()

    def close(self) -> None:
        """Close any window, or the Python environment that is being emulated."""
        self._world.close()


class EmulatedAECEnv(Forwarding, PettingZooAECEnv, pettingzoo.AECEnv):
    """What ``operant.aec_env`` builds from a Python environment, whose attributes it has too."""

    def __init__(self, world: EmulatedParallelEnv) -> None:
        super().__init__(world)
        self.envs = world.envs
