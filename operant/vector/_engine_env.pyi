from typing import Any

from operant.engine import BatchedEngine
from operant.engine.internal import Mode
from operant.vector._backend import EngineBackend

_Step = tuple[Any, Any, Any, Any, dict[str, Any]]

class EngineEnv:
    _backend: EngineBackend
    engine: BatchedEngine
    render_mode: str | None
    metadata: dict[str, Any]
    def __init__(self, backend: EngineBackend, render_mode: str | None) -> None: ...
    def __getstate__(self) -> dict[str, Any]: ...
    def __setstate__(self, state: dict[str, Any], by_agent: bool = False) -> None: ...

def engine_backend_of(env: EngineEnv) -> EngineBackend: ...

class BatchEnv(EngineEnv):
    _mode: Mode
    def step(self, actions: Any, out: Any = None) -> _Step: ...
    def step_auto_reset(self, actions: Any, out: Any = None) -> _Step: ...
    def step_no_reset(self, actions: Any, out: Any = None) -> _Step: ...

class SingleEnv(EngineEnv):
    def step(self, action: Any) -> _Step: ...
