"""CliffWalking, which the tabular kernel steps as it is."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Boolean
from operant.engine import Attribute, ConfigError
from operant.toy_text._drawing import draw_cliff
from operant.toy_text._rules import cliff_model
from operant.toy_text._tabular import Tabular


class CliffWalking(Tabular):
    """Walk to the goal along the edge of a cliff, where a fall is costly and sends you back to the start.

    Actions: 0 moves up, 1 right, 2 down and 3 left. A move off the edge of the grid stays put. On slippery ground the
    move goes as intended or at a right angle to that, each of the three ways with probability 1/3.
    Observations: the cell, ``12 * row + column``, on a grid of 4 rows and 12 columns with row 0 at the top. It is the
    field ``state``. ``info["prob"]`` is the probability of the transition that was taken, and 1 after a reset.
    Reward: -1 in every step, including the last. A step onto the cliff, which is the cells 37 to 46, pays -100 instead,
    and leads back to the start without ending the episode.
    Start: on cell 36, at the bottom left.
    Ending: terminated on cell 47, at the bottom right. There is no time limit.
    Parameters: ``is_slippery``, which is False in ``CliffWalking-v1`` and True in ``CliffWalkingSlippery-v1``. All
    environments of a batch share it.
    Attributes: ``env.unwrapped.P[state][action]`` lists (probability, next state, reward, terminated). On slippery
    ground the entries are for the directions ``action - 1``, ``action`` and ``action + 1``, modulo 4. The goal and the
    cliff have entries like any other cell. ``initial_state_distrib`` has the starting probabilities. Both are
    read-only, and ``copy.deepcopy`` gives copies to edit.
    Source: Sutton and Barto, Reinforcement Learning: An Introduction, with the rules of Gymnasium's CliffWalking-v1.
    Versions: v1 follows Gymnasium's v1.
    """

    def __init__(self, num_worlds: int, is_slippery: bool = False) -> None:
        is_slippery = Boolean().check(is_slippery, "is_slippery", ConfigError)
        super().__init__(num_worlds, cliff_model(is_slippery))
        facts = {"shape": (4, 12), "start_state_index": 36, "nS": 48, "nA": 4}
        self.expose(**{name: Attribute.constant(value) for name, value in facts.items()})

    def render(self, i: int) -> NDArray[np.uint8]:
        return draw_cliff(int(self.view("state")[i]))
