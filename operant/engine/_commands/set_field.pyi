from typing import Any, SupportsFloat, final

from numpy.typing import ArrayLike

NEVER: int

@final
class SetField:
    def __new__(
        cls,
        field: str | int,
        coord: ArrayLike,
        value: SupportsFloat,
        component: int = 0,
        *,
        expires_after_tick: int = NEVER,
        priority_class: int = 0,
        source_id: int | None = None,
        source_seq: int | None = None,
    ) -> SetField: ...
    @property
    def field(self) -> str | int: ...
    @property
    def coord(self) -> tuple[int, ...]: ...
    @property
    def value(self) -> float: ...
    @property
    def component(self) -> int: ...
    @property
    def expires_after_tick(self) -> int: ...
    @property
    def priority_class(self) -> int: ...
    @property
    def source_id(self) -> int | None: ...
    @property
    def source_seq(self) -> int | None: ...

def rebuild_set_field(field: str | int, coord: ArrayLike, value: float, options: dict[str, Any]) -> SetField: ...
