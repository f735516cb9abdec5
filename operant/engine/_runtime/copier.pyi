from typing import final

import numpy as np
from numpy.typing import NDArray

from operant.engine._runtime.scheduler import Scheduler

@final
class Copier:
    def __init__(self, source: Scheduler, target: Scheduler) -> None: ...
    def copy(
        self,
        source: Scheduler,
        target: Scheduler,
        src: int | NDArray[np.intp],
        dst: NDArray[np.intp] | None,
        seeds: int | NDArray[np.uint64] | None,
    ) -> None: ...
