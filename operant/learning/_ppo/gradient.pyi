from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from operant.learning._model.architecture import Architecture

@final
class Gradient:
    vector: NDArray[np.float32]
    clip: float
    value_weight: float
    entropy_weight: float
    bound_weight: float
    def __init__(
        self, architecture: Architecture, max_rows: int, threads: int, adaptive: bool, longest: int = 1
    ) -> None: ...
    def bind(
        self,
        observations: NDArray[Any],
        action_masks: NDArray[np.bool_] | None,
        agents: NDArray[np.int32] | None,
        raw_actions: NDArray[Any],
        log_probs: NDArray[np.float32],
        advantages: NDArray[np.float32],
        returns: NDArray[np.float32],
        origins: NDArray[np.int32] | None = None,
        states: NDArray[np.float32] | None = None,
    ) -> None: ...
    def release(self) -> None: ...
    def compute(
        self, parameters: NDArray[np.float32], statistics: NDArray[np.float64], minibatch: NDArray[np.intp]
    ) -> None: ...
    def take_means(self) -> dict[str, float]: ...
