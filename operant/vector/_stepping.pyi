from typing import Any

from operant.engine._results import Results
from operant.engine._tiles import Mode

_Step = tuple[Any, Any, Any, Any, dict[str, Any]]

class Stepping:
    _results: Results

class BatchStepping(Stepping):
    _mode: Mode
    def step(self, actions: Any, out: Any = None) -> _Step: ...
    def step_auto_reset(self, actions: Any, out: Any = None) -> _Step: ...
    def step_no_reset(self, actions: Any, out: Any = None) -> _Step: ...
    def _step_into(self, actions: Any, out: Any, others: tuple[Any, Any, Any]) -> dict[str, Any]: ...

class SingleStepping(Stepping):
    def step(self, action: Any) -> _Step: ...
