from typing import Any

from numpy.typing import NDArray

from operant.engine._state.field import Field

def changed_fields(copies: dict[Field, NDArray[Any]]) -> list[Field]: ...
