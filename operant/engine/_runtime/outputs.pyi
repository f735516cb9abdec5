from collections.abc import Collection, Mapping
from enum import IntEnum
from typing import Any, final

from numpy.typing import NDArray

from operant.engine._observe.plan import Plan
from operant.engine._state.layout import Layout

class Mode(IntEnum):
    HOLD = 0
    SAME_STEP = 1
    NEXT_STEP = 2
    FORBID = 3

@final
class Output:
    name: str
    array: NDArray[Any]
    final_array: NDArray[Any]
    def write_to(self, array: NDArray[Any], valid: NDArray[Any] | None = None) -> int: ...
    def keep_last_finals(self, array: NDArray[Any]) -> None: ...

@final
class Outputs:
    reward: Output
    terminated: Output
    truncated: Output
    restarted: Output
    departed: Output | None
    steps: int
    def __init__(
        self,
        layout: Layout,
        plans: Mapping[str, Plan],
        *,
        copy: bool = True,
        batched: bool = True,
        by_agent: bool = False,
        steps: int = 1,
        recorded: Collection[str] = (),
    ) -> None: ...
    def __getitem__(self, name: str, /) -> Output: ...
