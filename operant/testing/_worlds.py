"""The kernel's side of a comparison: one batch, seen a world at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from operant._utils.spaces import SOLE_AGENT, idle_action
from operant._utils.trees import tree_map
from operant._utils.validation import real_array
from operant.adapters.internal import split_infos
from operant.engine import ArgumentError, BatchedEngine
from operant.engine.internal import EnvLike, find_field, layout_of
from operant.testing._references import ByAgent, Outcome
from operant.vector import make, make_multi


class World(Mapping[str, Any]):
    """One world of the kernel, as ``operant.testing.compare`` passes it to your ``sync`` and ``draws`` functions.

    It is a mapping from field names to values. ``world["x"]`` returns a copy of any field. ``world["x"] = value`` sets
    a state field or a parameter, and the value must be within the field's bounds. You do not create one yourself.

    Attributes
    ----------
    index : int
        The world's index in the batch.
    """

    def __init__(self, engine: BatchedEngine, index: int) -> None:
        self.index, self._engine, self._layout = index, engine, layout_of(engine.kernel)
        self._writes = 0

    def __getitem__(self, name: str) -> Any:
        find_field(self._layout.fields, name)
        return self._engine.field(name)[self.index].copy()

    def __setitem__(self, name: str, value: Any) -> None:
        shape, array = np.shape(self[name]), real_array(value, name, ArgumentError)
        if array.shape not in (shape, ()):  # the engine might take it for a value for each world
            raise ArgumentError(f"{name} has the shape {shape} in one world, but the value's is {array.shape}")
        self._engine.set_field(name, np.broadcast_to(array, (self._engine.num_worlds, *shape)), [self.index])
        self._writes += 1

    def update(self, values: Any = (), /, **named: Any) -> None:
        """Set several fields, as ``dict.update`` does: ``world.update(x=0.5, v=0)``."""
        for name, value in dict(values, **named).items():
            self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.fields)

    def __len__(self) -> int:
        return len(self._layout.fields)


class Worlds:
    """``outcomes`` has what each world gave after its last reset or step."""

    def __init__(self, env: EnvLike, count: int, seed: int, by_agent: bool, params: dict[str, Any]) -> None:
        self.by_agent = by_agent
        self.envs: Any = (make_multi if by_agent else make)(env, count, seed=seed, autoreset_mode="Disabled", **params)
        self.layout = layout_of(self.envs.engine.kernel)
        self.action_spaces: ByAgent = self._by_agent(self.envs.single_action_space)
        self.takes_turns = self.layout.turns is not None
        self.each = [World(self.envs.engine, index) for index in range(count)]
        self.outcomes: list[Outcome] = []

    def _by_agent(self, values: Any) -> ByAgent:
        return dict(values) if self.by_agent else {SOLE_AGENT: values}

    def _outcome(self, index: int, observations: Any, info: dict[str, Any], *columns: Any) -> Outcome:
        def own(batch: Any) -> ByAgent:
            return tree_map(lambda array: array[index], self._by_agent(batch))

        agents, fields = list(self.action_spaces), self.layout.fields
        infos = {
            agent: {name: value[number] if fields[name].by_agent else value for name, value in info.items()}
            for number, agent in enumerate(agents)
        }
        outcome = Outcome(own(observations), infos, *map(own, columns))
        if self.takes_turns:
            outcome.to_play = dict(enumerate(agents)).get(info["to_play"], info["to_play"])
        return outcome

    def reset(self, chosen: list[int]) -> None:
        observations, info = self.envs.reset_envs(chosen) if self.outcomes else self.envs.reset()
        infos = split_infos(info, len(self.each))
        fresh = {index: self._outcome(index, observations, infos[index]) for index in chosen}
        self.outcomes = [fresh.get(index) or self.outcomes[index] for index in range(len(self.each))]

    def observe_again(self, changed: list[int]) -> None:
        """After the user has written to these worlds. Of the infos, only those that ``observe`` writes follow."""
        observations, _ = self.envs.reset_envs([])
        for index in changed:
            outcome, world = self.outcomes[index], self.each[index]
            names = next(iter(outcome.infos.values()))
            again = self._outcome(index, observations, {name: world[name] for name in names})
            outcome.observations, outcome.infos, outcome.to_play = again.observations, again.infos, again.to_play

    def step(self, actions: list[ByAgent]) -> None:
        """Each world's actions are those of the agents that are to act."""
        batch = {
            agent: [own[agent] if agent in own else idle_action(space) for own in actions]
            for agent, space in self.action_spaces.items()
        }
        observations, *columns, info = self.envs.step(batch if self.by_agent else batch[SOLE_AGENT])
        infos = split_infos(info, len(self.each))
        self.outcomes = [self._outcome(index, observations, own, *columns) for index, own in enumerate(infos)]

    def state(self, index: int) -> dict[str, Any]:
        return {field.name: self.each[index][field.name] for field in self.layout.of_kind("state")}
