from typing import TypeVar

from operant.orbital._scenario.tree import Record

_Tree = TypeVar("_Tree")

def copied(template: _Tree) -> _Tree: ...
def filled(template: Record, given: object) -> bool: ...
