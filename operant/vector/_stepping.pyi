from typing import Any

from operant.engine._results import Results
from operant.engine._tiles import Mode

_Step = tuple[Any, Any, Any, Any, dict[str, Any]]

class Stepping:
    _results: Results

class BatchStepping(Stepping):
    _mode: Mode
    def step(self, actions: Any) -> _Step: ...
    def step_auto_reset(self, actions: Any) -> _Step: ...
    def step_no_reset(self, actions: Any) -> _Step: ...

class SingleStepping(Stepping):
    def step(self, action: Any) -> _Step: ...
