from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]

def clip_norm(gradient: _Floats, limit: float) -> None: ...

@final
class Adam:
    def __init__(
        self, parameters: _Floats, gradient: _Floats, mean: _Floats, square: _Floats, beta1: float, beta2: float
    ) -> None: ...
    def step(self, rate: float, number: int) -> None: ...

@final
class Muon:
    def __init__(self, parameters: _Floats, gradient: _Floats, mean: _Floats, beta: float, iterations: int) -> None: ...
    def step(self, rate: float, number: int) -> None: ...
