from typing import TypeVar, final

from operant.orbital._physics import Array
from operant.orbital._physics.stages import Stage
from operant.orbital._scenario.tree import Record

_Tree = TypeVar("_Tree")

def copy_out(template: _Tree) -> _Tree: ...
def try_fill(template: Record, given: object) -> bool: ...

@final
class Recording(Stage):
    time: int
    def __init__(self, step: Array) -> None: ...
    def clear(self) -> None: ...
    def add(self, field: Array, history: Array, is_outcome: bool, streams: bool) -> None: ...
