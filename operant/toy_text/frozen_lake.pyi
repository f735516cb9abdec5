from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from operant.toy_text._maps import MapLike
from operant.toy_text._tabular import Tabular

class FrozenLake(Tabular):
    def __init__(
        self,
        num_worlds: int,
        desc: MapLike | None = None,
        map_name: str | None = "4x4",
        is_slippery: bool = True,
        success_rate: float = 1.0 / 3.0,
        reward_schedule: Sequence[float] = (1, 0, 0),
    ) -> None: ...
    @property
    def desc(self) -> NDArray[np.bytes_]: ...
    @property
    def nrow(self) -> int: ...
    @property
    def ncol(self) -> int: ...
