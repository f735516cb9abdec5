from enum import IntEnum
from typing import Any, final

from numpy.typing import NDArray

from operant.engine.kernel import Kernel

class Mode(IntEnum):
    HOLD = 0
    SAME_STEP = 1
    NEXT_STEP = 2
    FORBID = 3

@final
class Tiles:
    episode_totals: NDArray[Any]
    oldest_births: NDArray[Any]
    def __init__(self, kernel: Kernel, limit: int | None, threads: int) -> None: ...
