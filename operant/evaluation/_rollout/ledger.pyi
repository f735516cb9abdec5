from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Ledger:
    episode: NDArray[np.int64]
    seed: NDArray[np.int64]
    start_step: NDArray[np.int64]
    start_time: NDArray[np.float64]
    live: NDArray[np.bool_]
    returns: NDArray[np.float64]
    started: int
    finished: int
    clock: int
    predict_total: float
    step_total: float
    def __init__(self, columns: Mapping[str, NDArray[Any]], agents: int, worlds: int) -> None: ...
    def open(self, worlds: NDArray[np.intp], now: float) -> None: ...
    def close(
        self,
        worlds: NDArray[np.intp],
        terminated: NDArray[np.bool_],
        truncated: NDArray[np.bool_],
        cuts: NDArray[np.int8] | None,
        lengths: NDArray[np.int64] | None,
        now: float,
    ) -> None: ...
