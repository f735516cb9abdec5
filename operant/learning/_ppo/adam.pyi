from typing import final

import numpy as np
from numpy.typing import NDArray

from operant.learning._model.named_arrays import NamedArrays

@final
class Adam:
    mean: NDArray[np.float32]
    square: NDArray[np.float32]
    steps: NDArray[np.int64]
    def __init__(self, parameters: NamedArrays, beta1: float, beta2: float, max_norm: float) -> None: ...
    def step(self, gradient_vector: NDArray[np.float32], rate: float) -> None: ...
