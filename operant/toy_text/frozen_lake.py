"""FrozenLake, which the tabular kernel steps as it is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Boolean, Choice, OrNone, Real
from operant.engine import ConfigError, build_rng
from operant.toy_text._drawing import draw_lake
from operant.toy_text._maps import NAMED_MAPS, MapLike, draw_map, read_map
from operant.toy_text._rules import lake_model, read_reward_schedule
from operant.toy_text._tabular import Tabular


class FrozenLake(Tabular):
    """Cross a frozen lake to the goal without falling into a hole, on ice that may send you sideways.

    Actions: 0 moves left, 1 down, 2 right and 3 up. A move off the edge stays put. On slippery ice the move goes as
    intended with probability ``success_rate``, and otherwise at a right angle to that, either way equally often.
    Observations: the cell, ``row * ncol + column``, with row 0 at the top. It is the field ``state``. ``info["prob"]``
    is the probability of the transition that was taken, and 1 after a reset.
    Reward: by default 1 for reaching a goal, and otherwise 0.
    Start: on one of the map's ``S`` cells, each equally likely.
    Ending: terminated on a goal or in a hole, and truncated after 100 steps, or 200 in ``FrozenLake8x8-v1``.
    Parameters: ``desc`` or ``map_name`` gives the map. There are also ``is_slippery`` (True) and ``success_rate``
    (1/3). ``reward_schedule``, by default (1, 0, 0), is the reward for a step that ends on a goal, in a hole and
    anywhere else. All environments of a batch share these.
    Maps: ``desc`` is a map of your own, such as ``["SFF", "FHG"]``, with up to 256 rows and 256 columns of ``S``
    (start), ``F`` (frozen), ``H`` (hole) and ``G`` (goal). Without it, ``map_name`` picks ``"4x4"`` (SFFF, FHFH, FFFH,
    HFFG) or ``"8x8"`` (SFFFFFFF, FFFFFFFF, FFFHFFFF, FFFFFHFF, FFFHFFFF, FHHFFFHF, FHFFHFHF, FFFHFFFG).
    Randomness: if ``desc`` and ``map_name`` are both None, one 8×8 map is drawn when the batch is built. Its start is
    at the top left and its goal at the bottom right. Each other cell is a hole with probability 0.2, and the map is
    drawn again until it has a path. The ``seed`` of ``make`` or ``train`` decides the map, and ``run`` uses that of
    seed 0. Copies, pickles and a training run's settings keep the map. To build the same lake again, or to restore its
    snapshots, pass its ``desc``.
    Attributes: ``env.unwrapped.P[state][action]`` lists (probability, next state, reward, terminated). On slippery ice
    the entries are for the directions ``action - 1``, ``action`` and ``action + 1``, modulo 4. On a goal or in a hole
    the only entry is (1, state, 0, True). ``initial_state_distrib`` has the starting probabilities, ``desc`` the map as
    an array of bytes, and ``nrow`` and ``ncol`` its size. All are read-only, and ``copy.deepcopy`` gives copies to
    edit.
    Source: the rules of Gymnasium's FrozenLake-v1 and FrozenLake8x8-v1.
    Versions: v1 follows Gymnasium's v1.
    """

    def __init__(
        self,
        num_worlds: int,
        desc: MapLike | None = None,
        map_name: str | None = "4x4",
        is_slippery: bool = True,
        success_rate: float = 1 / 3,
        reward_schedule: Sequence[float] = (1, 0, 0),
    ) -> None:
        map_name = OrNone(Choice(NAMED_MAPS, exact=True)).check(map_name, "map_name", ConfigError)
        is_slippery = Boolean().check(is_slippery, "is_slippery", ConfigError)
        success_rate = Real(0, 1).check(success_rate, "success_rate", ConfigError)
        reward_schedule = read_reward_schedule(reward_schedule)
        is_random = desc is None and map_name is None
        if desc is None:
            desc = draw_map(build_rng()) if map_name is None else NAMED_MAPS[map_name]
        letters = read_map(desc)
        model = lake_model(letters, is_slippery, success_rate, reward_schedule)
        super().__init__(num_worlds, model, max_episode_steps=100)
        self.desc = letters
        self.nrow, self.ncol = letters.shape
        self.expose("desc", "nrow", "ncol")
        if is_random:
            self.pin_arguments(desc=desc)

    def render(self, i: int) -> NDArray[np.uint8]:
        return draw_lake(self.desc, int(self.view("state")[i]))
