"""What a scenario says about its agents and landmarks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from gymnasium.spaces import Box, Discrete

MOVES = 5  # none, -x, +x, -y, +y


@dataclass(frozen=True)
class Agent:
    """A disc of mass 1 that moves, speaks or does both."""

    name: str
    observation_length: int
    adversary: bool = False
    moves: bool = True
    words: int = 0  # how many it can say
    solid: bool = False
    radius: float = 0.05
    gain: float = 5.0  # the force of a move
    speed_limit: float = math.inf
    start_range: float = 1.0  # each coordinate starts within this of zero

    def action_space(self, continuous: bool) -> Box | Discrete:
        if continuous:
            return Box(0, 1, ((MOVES if self.moves else 0) + self.words,), np.float32)
        return Discrete((MOVES if self.moves else 1) * max(self.words, 1))


@dataclass(frozen=True)
class Landmark:
    """A disc that never moves."""

    kind: Literal["landmark", "obstacle", "food", "forest"] = "landmark"
    solid: bool = False
    radius: float = 0.05
    start_range: float = 1.0
