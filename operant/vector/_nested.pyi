from collections.abc import Sequence
from typing import Any, final

from operant.engine.internal import ObservationTree

class Node: ...

class ArrayNode(Node):
    def __init__(self, name: str, output: Any) -> None: ...

@final
class IntegerNode(ArrayNode):
    def __init__(self, name: str, output: Any, plain: bool) -> None: ...

@final
class TextNode(ArrayNode):
    def __init__(self, name: str, output: Any, text: tuple[str, ...]) -> None: ...

class BranchNode(Node): ...

@final
class DictNode(BranchNode):
    def __init__(self, name: str, children: dict[str, Node], separate: tuple[ArrayNode, ...] = ()) -> None: ...

@final
class TupleNode(BranchNode):
    def __init__(self, name: str, children: tuple[Node, ...], separate: tuple[ArrayNode, ...] = ()) -> None: ...

def node_of(tree: ObservationTree, outputs: Sequence[Any], name: str, *, batched: bool, by_agent: bool) -> Node: ...
