from collections.abc import Sequence
from typing import Any

class ActionLoader:
    def name(self, batched: bool) -> str: ...

def actions_by_agent(actions: Any, agents: Sequence[str], batched: bool) -> list[Any]: ...
