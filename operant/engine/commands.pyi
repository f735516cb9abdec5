from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from operant.engine._commands.set_field import SetField as SetField
from operant.engine.geometry import Geometry
from operant.engine.kernel import Kernel
from operant.engine.records import Receipt, WorldMetrics

class CommandQueue:
    @property
    def fallible(self) -> bool: ...
    def __init__(
        self,
        kernel: Kernel,
        geometry: Geometry,
        writable: Sequence[bool],
        capacity: ArrayLike,
        stages: Sequence[Sequence[str]],
        fallible: bool,
    ) -> None: ...
    def receipts(self, ticks: NDArray[Any]) -> Sequence[list[Receipt]]: ...
    def metrics(self, micros: NDArray[Any] | None, memory_bytes: int) -> Sequence[WorldMetrics]: ...
