from collections.abc import Callable
from typing import Any

def deep_copy(value: Any, other: Callable[[Any], Any] | None = None) -> Any: ...
