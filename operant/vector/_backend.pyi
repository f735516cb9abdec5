from collections.abc import Iterable
from typing import Any, final

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant.engine import BatchedEngine
from operant.engine.arguments import Seeds
from operant.engine.internal import Layout

@final
class EngineBackend:
    engine: BatchedEngine
    agents: tuple[str, ...]
    copy: bool
    batched: bool
    by_agent: bool
    closed: bool
    first_seeds: Seeds
    layout: Layout
    name: str
    def __init__(self, engine: BatchedEngine, seed: Seeds, *, copy: bool, batched: bool, by_agent: bool) -> None: ...
    def spaces(self, agent: str) -> tuple[Space[Any], Space[Any]]: ...
    def check_open(self, needs_reset: bool = False) -> int: ...
    def close(self) -> None: ...
    def halt(self, chosen: NDArray[np.bool_]) -> None: ...
    def render(self, worlds: Iterable[int]) -> tuple[Any, ...]: ...
    def reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, dict[str, Any]]: ...
    def step_into(
        self, actions: Any, observations: Any, rewards: Any, ended: Any, truncated: Any
    ) -> dict[str, Any]: ...
    def step_single(self, action: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]: ...
