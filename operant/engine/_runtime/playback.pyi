from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

from operant.engine._runtime.sources import ActionSource
from operant.engine._state.layout import Layout

@final
class ActionTable(ActionSource):
    def __init__(self, layout: Layout, threads: int) -> None: ...
    def bind(self, arrays: Sequence[NDArray[Any]]) -> bool: ...
    def release(self) -> int | None: ...
