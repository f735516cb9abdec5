from typing import Any, final

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant.engine.internal import ActionSource, Layout

class Sampler(ActionSource):
    active: int
    @property
    def plans(self) -> NDArray[np.float64]: ...
    def __init__(self, layout: Layout, horizon: int, samples: int, columns: int) -> None: ...

@final
class BoxSampler(Sampler):
    @property
    def spreads(self) -> NDArray[np.float64]: ...
    def __init__(
        self, layout: Layout, space: Space[Any], horizon: int, samples: int, max_norm: float | None
    ) -> None: ...
    def fit(self, weights: NDArray[np.float64], spreads_too: bool) -> None: ...

@final
class ChoiceSampler(Sampler):
    def __init__(self, layout: Layout, space: Space[Any], horizon: int, samples: int, noise: float) -> None: ...
    def fit(self, weights: NDArray[np.float64], spreads_too: bool) -> None: ...

def exponential_weights(returns: NDArray[np.float64], temperature: float) -> NDArray[np.float64]: ...
