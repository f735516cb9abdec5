from typing import TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant.toy_text._tabular import Tabular

_Integers: TypeAlias = NDArray[np.int64]

class Taxi(Tabular):
    def __init__(
        self,
        num_worlds: int,
        is_rainy: bool = False,
        rainy_probability: float = 0.8,
        fickle_passenger: bool = False,
        fickle_probability: float = 0.3,
    ) -> None: ...
    @overload
    def encode(self, taxi_row: int, taxi_col: int, pass_loc: int, dest_idx: int) -> int: ...
    @overload
    def encode(
        self, taxi_row: ArrayLike, taxi_col: ArrayLike, pass_loc: ArrayLike, dest_idx: ArrayLike
    ) -> int | _Integers: ...
    @overload
    def decode(self, state: int | np.integer) -> tuple[int, int, int, int]: ...
    @overload
    def decode(self, state: NDArray[np.integer] | list[int]) -> tuple[_Integers, _Integers, _Integers, _Integers]: ...
