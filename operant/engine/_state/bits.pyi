from typing import Any

from numpy.typing import NDArray

def same_bits(a: NDArray[Any], b: NDArray[Any]) -> bool: ...
