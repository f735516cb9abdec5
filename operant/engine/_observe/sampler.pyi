from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

from operant.engine._observe.plan import Plan

@final
class Sampler(Plan):
    def __init__(self, whole: Plan, windows: Sequence[tuple[int, Any, NDArray[Any] | None]]) -> None: ...
