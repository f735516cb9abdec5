"""Judges whether an operator or an index may mean something else in C than in Python."""

from __future__ import annotations

from collections.abc import Iterator

from Cython.Compiler import ExprNodes, Nodes

from operant.kit._compiling.passes.declarations import Declarations
from operant.kit._compiling.passes.intervals import Interval
from operant.kit._compiling.passes.nodes import Node, Position, bare, children, constant, indices
from operant.kit._compiling.passes.ranges import is_floored_modulo, operand_ranges


def differences(trees: list[Node], declared: Declarations) -> Iterator[tuple[Position, str]]:
    """Each place, with a key of ``arithmetic.ADVICE``."""
    ranges = operand_ranges(trees, declared)
    for tree in trees:
        waiting: list[tuple[Node, dict[str, object], tuple[Node, ...]]] = [(tree, tree.directives, ())]
        while waiting:
            node, directives, above = waiting.pop()
            if isinstance(node, Nodes.CompilerDirectivesNode):
                directives = node.directives
            if node in ranges and (kind := _judge(node, *ranges[node], directives, above)):
                yield node.pos, kind
            if not directives["wraparound"] and _counts_from_the_end(node):
                yield node.pos, "negative index"
            if not isinstance(node, ExprNodes.CoercionNode) or node.type.is_pyobject or _is_truth(node):
                above = (node, *above[:1])
            waiting += [(child, directives, above) for child in children(node)]


def _counts_from_the_end(node: Node) -> bool:
    given = indices(node)
    if isinstance(node, ExprNodes.MemoryViewSliceNode):
        given = [index for index in node.original_indices if isinstance(index, ExprNodes.ExprNode)]
    elif isinstance(node, ExprNodes.IndexNode) and node.base.type is not None and node.base.type.is_array:
        given = [node.index]
    return any((constant(index) or 0) < 0 for index in given)


def _is_truth(node: Node) -> bool:
    return isinstance(node, ExprNodes.CoerceToBooleanNode)


def _judge(node: Node, a: Interval, b: Interval, directives: dict[str, object], above: tuple[Node, ...]) -> str | None:
    in_place = isinstance(node, Nodes.InPlaceAssignmentNode)
    kind = node.lhs.type if in_place else node.type
    if not (kind.is_int or kind.is_float) or a.is_empty or b.is_empty:
        return None
    by_c = in_place or directives["cdivision"] or getattr(node, "cdivision", False)
    # A negative dividend changes nothing if the divisor is negative too.
    same_sign = (a.low >= 0 and b.low >= 0) or (a.high <= 0 and b.high <= 0)
    exact = b.low == b.high != 0 and (abs(b.low) == 1 or (a.low == a.high and a.low % b.low == 0))
    if node.operator == "/" and kind.is_int:
        truncated_anyway = isinstance(above[0], ExprNodes.TypecastNode) and above[0].type.is_int
        return None if exact or truncated_anyway else "integer /"
    if node.operator == "//" and kind.is_int:
        return "integer //" if by_c and not (same_sign or exact) else None
    if node.operator == "//":
        return "float //=" if in_place else None if b.is_power_of_two else "float //"
    if node.operator == "%":
        harmless = same_sign or _only_compared_with_zero(above[0]) or any(map(is_floored_modulo, (node, *above)))
        return "%" if by_c and not harmless else None
    return "integer **" if node.operator == "**" and kind.is_int and b.low < 0 else None


def _only_compared_with_zero(parent: Node) -> bool:
    """A remainder is zero in C exactly when it is in Python."""
    if isinstance(parent, ExprNodes.PrimaryCmpNode):
        sides = constant(bare(parent.operand1)), constant(bare(parent.operand2))
        return parent.operator in ("==", "!=") and parent.cascade is None and 0 in sides
    return _is_truth(parent) or isinstance(parent, ExprNodes.NotNode)
