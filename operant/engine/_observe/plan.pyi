from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from operant.engine._state.field import Field

MAX_TILE_SIZE: int

class Plan:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    length: int
    row_bytes: int
    row_cost: int
    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...]) -> None: ...

class Gather(Plan):
    def __init__(
        self,
        sources: Sequence[tuple[Field, tuple[float, float] | None]],
        dtype: DTypeLike,
        shape: tuple[int, ...],
        places: Sequence[int] | None = None,
        flags: Sequence[bool] | None = None,
    ) -> None: ...

@final
class Packed(Plan):
    def __init__(self, plans: Sequence[Plan], dtype: DTypeLike, length: int, has_gaps: bool) -> None: ...
