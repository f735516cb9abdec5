from typing import Any, final

from numpy.typing import NDArray

from operant.engine._state.field import Field
from operant.engine._state.layout import Layout

@final
class Turn:
    to_play_field: Field
    agent: int
    idle: NDArray[Any]
    def __init__(self, layout: Layout, agent: str) -> None: ...

def turn_of(layout: Layout, agent: str) -> Turn | None: ...
