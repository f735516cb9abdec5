from collections.abc import Sequence
from typing import Any, final

from numpy.typing import NDArray

from operant.engine._core import Core
from operant.engine._field import Field
from operant.engine._plan import Plan

@final
class Results:
    closed: bool
    def __init__(self, core: Core, plans: Sequence[Plan], copy: bool, batched: bool, by_agent: bool) -> None: ...
    def close(self) -> None: ...
    def check_open(self, needs_reset: bool = False) -> None: ...
    def halt(self, chosen: NDArray[Any]) -> None: ...
    def step_single(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]: ...
    def single_info(self, arrays: list[NDArray[Any]], at_reset: bool) -> dict[str, Any]: ...
    def reset(
        self,
        chosen: NDArray[Any] | None,
        seeds: NDArray[Any] | None,
        reseed: NDArray[Any] | None,
        options: Sequence[tuple[Field, Any]],
        batched: bool,
    ) -> tuple[Any, dict[str, Any]]: ...
