"""Random play, in the place of a policy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gymnasium import Space

from operant.learning._policy import Policy


@dataclass(frozen=True)
class RandomPlay:
    """Stands for an agent that draws evenly from the actions that are allowed, whatever its spaces are."""


class UniformPolicy(Policy):
    """What a player puts in its place. It draws also where the others take their most likely actions."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        super().__init__(observation_space, action_space, hidden=())
        self.parameters.vector.fill(0)
