from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

COLOURS: tuple[str, ...]
GRID_CELLS: tuple[int, ...]
CARRIED_CELLS: tuple[int, ...]

def check_cells(cells: NDArray[Any], name: str, allowed: tuple[int, ...] = ...) -> None: ...
def encode(cells: ArrayLike) -> NDArray[np.uint8]: ...
def decode(codes: ArrayLike) -> NDArray[np.uint8]: ...
