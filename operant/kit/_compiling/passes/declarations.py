"""What is read early, because Cython goes on to rewrite it: enums, and the bounds that fields declare."""

from __future__ import annotations

from math import inf

from Cython.Compiler import ExprNodes, Nodes

from operant.kit._compiling.passes.intervals import ANY, NATURAL, Interval
from operant.kit._compiling.passes.nodes import Node, Position, constant, of_kind, spelling

_BOUNDED = ("self.state", "self.parameter", "self.option")
_FROM_ZERO = ("Discrete", "MultiDiscrete", "MultiBinary")
_CALLS = (ExprNodes.SimpleCallNode, ExprNodes.GeneralCallNode)


class Declarations:
    """``bounds`` has the place of each attribute that is assigned a call's result, and the bounds of its values."""

    def __init__(self) -> None:
        self.bounds: dict[Position, Interval] = {}
        self.enum_items: list[Node] = []

    def read(self, tree: Node) -> Node:
        self.enum_items += of_kind(tree, Nodes.CEnumDefItemNode)
        for cls in of_kind(tree, Nodes.CClassDefNode):
            implied = {"self.actions": NATURAL if _actions_count_from_zero(cls) else ANY, "self.turns": NATURAL}
            for assignment in of_kind(cls, Nodes.SingleAssignmentNode):
                call = assignment.rhs
                while isinstance(call, ExprNodes.IndexNode):
                    call = call.base
                if assignment.lhs.is_attribute and isinstance(call, _CALLS):
                    name = spelling(call.function)
                    declared = _bounds(call) if name in _BOUNDED else ANY
                    self.bounds[assignment.lhs.pos] = implied.get(name, declared)
        return tree


def _keywords(call: Node) -> dict[str, Node]:
    pairs = getattr(getattr(call, "keyword_args", None), "key_value_pairs", ())
    return {pair.key.value: pair.value for pair in pairs}


def _bounds(call: Node) -> Interval:
    given = {name: value for name, node in _keywords(call).items() if (value := constant(node)) is not None}
    return Interval(given.get("low", 0 if given.get("positive") else -inf), given.get("high", inf))


def _actions_count_from_zero(cls: Node) -> bool:
    spaces = []
    for call in of_kind(cls, *_CALLS):
        if call.function.is_attribute and call.function.attribute == "__init__":
            spaces += [(spelling(inner.function).rpartition(".")[2], inner) for inner in of_kind(call, *_CALLS)]
    discrete = [call for name, call in spaces if name in _FROM_ZERO]
    plain = all(isinstance(call, ExprNodes.SimpleCallNode) and len(call.args) == 1 for call in discrete)
    return bool(discrete) and plain and all(name != "Box" for name, _ in spaces)
