import numpy as np
from numpy.typing import NDArray

from operant.engine import Kernel
from operant.toy_text._model import Model, Transitions

class Tabular(Kernel):
    def __init__(self, num_worlds: int, model: Model, max_episode_steps: int | None = None) -> None: ...
    @property
    def P(self) -> Transitions: ...
    @property
    def initial_state_distrib(self) -> NDArray[np.float64]: ...
