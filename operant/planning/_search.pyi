from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

from operant.engine.internal import ActionSource, Field, Layout

MAX_INDEX: int

def tree_bytes(
    simulations: int, lanes: int, depth: int, players: int, actions: int, fields: Sequence[Field]
) -> int: ...

@final
class Search(ActionSource):
    def __init__(
        self,
        layout: Layout,
        fields: Sequence[Field],
        masks: Sequence[Field | None],
        *,
        simulations: int,
        lanes: int,
        max_depth: int,
        horizon: int,
        max_root_actions: int,
        exploration: float,
        gamma: float,
        shares_nodes: bool,
        plays_out: bool,
    ) -> None: ...
    @property
    def rewards(self) -> NDArray[np.float32]: ...
    @property
    def in_tiles(self) -> bool: ...
    @property
    def is_running(self) -> bool: ...
    def begin(self, keys: NDArray[np.uint64]) -> bool: ...
    def begin_round(self) -> None: ...
    def begin_call(self) -> None: ...
    def end_call(self, steps: int) -> None: ...
    def leaves(self) -> NDArray[np.intp]: ...
    def back_up(self, leaves: NDArray[np.intp], values: NDArray[np.float64]) -> None: ...
    def first_not_finite(self, count: int) -> int | None: ...
    def best_actions(self, count: int) -> NDArray[np.int64]: ...
