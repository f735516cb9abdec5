from collections.abc import Sequence
from typing import Any, final

from gymnasium import Space

from operant.engine._runtime.turns import Turn
from operant.engine._state.field import Field

@final
class ActionLoader:
    def __init__(self, field: Field, space: Space[Any], label: str, owner: str, turn: Turn | None = None) -> None: ...
    def name(self, batched: bool) -> str: ...

def actions_by_agent(actions: Any, agents: Sequence[str], batched: bool) -> list[Any]: ...
