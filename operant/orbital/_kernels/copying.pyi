from typing import TypeVar

from operant.orbital._scenario.tree import Record

_Tree = TypeVar("_Tree")

def copy_out(template: _Tree) -> _Tree: ...
def try_fill(template: Record, given: object) -> bool: ...
