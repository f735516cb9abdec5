from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from operant.engine import Kernel
from operant.mpe._bodies import Agent, Landmark

class ParticleWorld(Kernel):
    def __init__(
        self,
        num_worlds: int,
        agents: Sequence[Agent],
        landmarks: Sequence[Landmark],
        max_cycles: int,
        continuous_actions: bool,
        goals: Sequence[str] = (),
    ) -> None: ...
    def render(self, i: int) -> NDArray[np.uint8]: ...
