from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from operant.learning._model.inputs import InputLayout

@final
class Encoder:
    def __init__(self, inputs: InputLayout) -> None: ...
    def moments(
        self, observations: NDArray[Any], rows: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
    def new_values(
        self, statistics: NDArray[np.float64], observations: NDArray[Any], rows: NDArray[np.intp]
    ) -> NDArray[np.float64]: ...
