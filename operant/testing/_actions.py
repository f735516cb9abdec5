"""The actions that both sides of a comparison take."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete

from operant._utils.spaces import action_bounds, flat_bounds
from operant.engine import ArgumentError
from operant.testing._references import ByAgent, Outcome

Actions: TypeAlias = Callable[[Any, Any], Any] | Sequence[Any] | np.ndarray | None

MASK = "action_mask"


def same_actions(ours: Space[Any], theirs: Space[Any]) -> bool:
    """Whether two spaces are equal but for their dtypes."""
    if type(ours) is not type(theirs) or ours.shape != theirs.shape:
        return False
    if (action_bounds(ours) is None) != (action_bounds(theirs) is None):
        return False
    return np.array_equal(np.array(flat_bounds(ours), np.float32), np.array(flat_bounds(theirs), np.float32))


def as_sampled(action: Any, space: Space[Any]) -> Any:
    """A copy of an action, in the type that the space's own samples have."""
    return np.array(action, space.dtype)[()] if isinstance(space, Discrete) else np.array(action, space.dtype)


def _mask_of(agent: Any, *outcomes: Outcome) -> Any:
    for outcome in outcomes:
        for holder in outcome.observations.get(agent), outcome.infos.get(agent):
            if isinstance(holder, Mapping) and MASK in holder:
                return (np.asarray(holder[MASK]) != 0).astype(np.int8)
    return None


class Chooser:
    """With ``at_once``, a user's action is a dict by agent. Otherwise it is that of the one agent who is to act."""

    def __init__(self, actions: Actions, spaces: ByAgent, at_once: bool, seed: int) -> None:
        self.actions, self.at_once = actions, at_once
        self.spaces = {agent: copy.deepcopy(space) for agent, space in spaces.items()}
        for number, space in enumerate(self.spaces.values()):
            space.seed(seed * len(spaces) + number)

    def choose(self, step: int, ours: Outcome, theirs: Outcome) -> ByAgent:
        """The action of each agent that is to act in one world."""
        playing = [agent for agent in self.spaces if not ours.has_finished(agent)]
        agents = playing if ours.to_play is None else [ours.to_play]
        if self.actions is None:
            return {agent: self._sample(agent, ours, theirs) for agent in agents}
        if callable(self.actions):
            seen = ({agent: by[agent] for agent in agents} for by in (ours.observations, ours.infos))
            given = self.actions(*map(self.plain, seen))
        else:
            given = self.actions[step - 1]
        if not self.at_once:
            return {agents[0]: copy.deepcopy(given)}
        if not isinstance(given, Mapping) or not set(agents) <= set(given) <= set(self.spaces):
            raise ArgumentError(f"an action must be a dict with the keys {agents}, but is {given!r:.200}")
        return {agent: copy.deepcopy(given[agent]) for agent in agents}

    def plain(self, values: ByAgent) -> Any:
        """As the user gives and gets them."""
        return values if self.at_once else next(iter(values.values()))

    def _sample(self, agent: Any, *outcomes: Outcome) -> Any:
        space = self.spaces[agent]
        return space.sample(_mask_of(agent, *outcomes)) if isinstance(space, Discrete) else space.sample()
