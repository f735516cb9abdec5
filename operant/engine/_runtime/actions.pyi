from collections.abc import Sequence
from typing import Any

def actions_by_agent(actions: Any, agents: Sequence[str], batched: bool) -> list[Any]: ...
