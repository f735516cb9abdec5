"""Makes a bad index an exception, and carries it out of ``noexcept`` functions to the engine.

No expression is split, since C chooses the order of the calls in one, and so of random draws. The test for an
exception follows the whole statement.
"""

from __future__ import annotations

from collections.abc import Callable

from Cython.Compiler import ExprNodes, Nodes, UtilNodes

from operant.kit._compiling.passes import runtime
from operant.kit._compiling.passes.nodes import (
    Node,
    Position,
    Writer,
    append_code,
    c_string,
    cannot_raise,
    children,
    class_of,
    constant,
    declaring_class,
    indices,
    is_kernel,
    of_kind,
    parents,
    spelling,
    walk,
)

_STATEMENTS = (Nodes.AssignmentNode, Nodes.ExprStatNode, Nodes.ForFromStatNode, Nodes.SwitchStatNode)
_WHOLE_EXPRESSIONS = {
    Nodes.IfClauseNode: "condition",
    Nodes.WhileStatNode: "condition",
    Nodes.ReturnStatNode: "value",
    ExprNodes.CoerceToPyTypeNode: "arg",
}


def override_directives(tree: Node) -> None:
    """Undo ``boundscheck=False``, be it in a header, a decorator or a ``with``."""
    for node in [tree, *of_kind(tree, Nodes.CompilerDirectivesNode)]:
        node.directives["boundscheck"] = True


def pointer_indices(tree: Node) -> list[Position]:
    """Where a pointer is indexed, other than by a constant."""
    found = (node for node in of_kind(tree, ExprNodes.IndexNode) if node.base.type is not None)
    return [node.pos for node in found if node.base.type.is_ptr and constant(node.index) != 0]


def add_checks(tree: Node, place: Callable[[Position], str], raising: bool) -> None:
    """Unless ``raising``, a hook's exception goes to ``sys.unraisablehook``."""
    above = parents(tree)
    for node in list(walk(tree)):
        if indices(node):
            _check_view_indices(node, place(node.pos))
        if _is_array_element(node) and not isinstance(above[node], ExprNodes.AmpersandNode):
            _check_array_index(node, place(node.pos))
        if _divisor(node) is not None:
            _check_divisor(node, c_string(f"{place(node.pos)}: integer division by zero") if raising else "NULL")
        if isinstance(node, _STATEMENTS) and (_divisor(node) or any(map(_may_fail, children(node)))):
            _test_after(node, "generate_execution_code")
        if isinstance(node, UtilNodes.LetNode) and _may_fail(node.temp_expression):  # such as a range's end
            _test_after(node, "setup_temp_expr")
        if attribute := _WHOLE_EXPRESSIONS.get(type(node)):
            whole = getattr(node, attribute)
            if whole is not None and _may_fail(whole) and (whole.type.is_numeric or whole.type.is_ptr):
                setattr(node, attribute, held := ExprNodes.CoerceToTempNode(whole, None))
                _test_after(held, "generate_evaluation_code")
        if cannot_raise(node):
            node.caller_will_check_exceptions = lambda: True
            _report_if_called_from_outside(node, raising)


def _is_array_element(node: Node) -> bool:
    kind = node.base.type if isinstance(node, ExprNodes.IndexNode) else None
    return bool(kind is not None and kind.is_array and kind.size and node.index.type.is_int)


def _divisor(node: Node) -> Node | None:
    """The divisor of an integer division, if it may be zero."""
    if isinstance(node, ExprNodes.DivNode) and node.type.is_int:
        divisor = node.operand2
    elif isinstance(node, Nodes.InPlaceAssignmentNode) and node.operator in ("/", "//", "%") and node.lhs.type.is_int:
        divisor = node.rhs
    else:
        return None
    return None if constant(divisor) else divisor


def _may_fail(node: Node) -> bool:
    if not isinstance(node, ExprNodes.ExprNode | Nodes.AssignmentNode):
        return False
    return any(isinstance(n, ExprNodes.CallNode) or _is_array_element(n) or _divisor(n) for n in walk(node))


def _test_after(node: Node, method: str) -> None:
    append_code(node, method, lambda code: runtime.write(code, code.error_goto_if("operant_raised()", node.pos)))


def _message(place: str, array: Node, axis: str) -> str:
    """A format for the index and the size."""
    name = spelling(array) or "the array"
    return c_string(f"{place.replace('%', '%%')}: index %zd is out of bounds for {axis}{name}, whose size is %zd")


def _check_view_indices(node: Node, place: str) -> None:
    """Cython's own test comes after this one, and names neither the index nor the array."""
    copy_index = node.get_index_in_temp

    def copy_and_check(code: Writer, index: Node) -> str:
        held: str = copy_index(code, index)
        axis, wraps = node.indices.index(index), int(code.globalstate.directives["wraparound"])
        message = _message(place, node.base, f"axis {axis} of ")
        runtime.write(code, f"operant_index({held}, {node.base.result()}.shape[{axis}], {wraps}, {message});")
        code.putln(code.error_goto_if("operant_raised()", node.pos))
        return held

    node.get_index_in_temp = copy_and_check


class _Tested(ExprNodes.CoercionNode):
    """An integer that passes through a test, which ``call`` writes around its C."""

    def __init__(self, operand: Node, call: Callable[[str], str]) -> None:
        super().__init__(operand)
        self.type, self.call = operand.type, call

    def calculate_result_code(self) -> str:
        return self.call(self.arg.result())

    def generate_result_code(self, code: Writer) -> None:
        runtime.write(code, "")


def _check_array_index(node: Node, place: str) -> None:
    size, message = node.base.type.size, _message(place, node.base, "")
    node.index = _Tested(node.index, lambda index: f"operant_index({index}, {size}, 0, {message})")


def _check_divisor(node: Node, message: str) -> None:
    """A function that has failed returns zero, and dividing by that must not crash."""
    tested = _Tested(_divisor(node), lambda value: f"((__typeof__(+({value})))operant_divisor({value}, {message}))")
    setattr(node, "operand2" if isinstance(node, ExprNodes.DivNode) else "rhs", tested)


def _report_if_called_from_outside(function: Node, raising: bool) -> None:
    """A method that another module declared has callers that expect no exception."""
    cls = class_of(function)
    owner = cls and declaring_class(cls, function.entry.name)
    if cls is None or owner is None or owner.module_name == cls.module_name:
        return
    kernel = _kernel_in(function) if raising else "NULL"
    generate = function.body.generate_execution_code

    def generate_and_catch(code: Writer) -> None:
        outer = code.new_error_label(), code.return_label
        code.return_label = code.new_label("returned")
        generate(code)
        code.put_label(code.return_label)
        # A `return` may jump over a statement's test, and an exception left set would surface in some later call.
        runtime.write(code, code.error_goto_if("operant_raised()", function.pos))
        caught = code.error_label
        code.error_label, code.return_label = outer
        code.put_goto(code.return_label)
        code.put_label(caught)
        name = c_string(function.entry.qualified_name)
        code.putln(f"operant_report({kernel}, {name}, __pyx_lineno, __pyx_filename);")
        return_zero(function, code)

    function.body.generate_execution_code = generate_and_catch


def _kernel_in(function: Node) -> str:
    """The C for the kernel at work: ``self``, or the member ``kernel`` of a struct that is passed in."""
    for argument in function.type.args:
        name = function.local_scope.lookup_here(argument.name).cname
        if is_kernel(argument.type):
            return f"(PyObject *){name}"
        if argument.type.is_ptr and argument.type.base_type.is_struct:
            member = argument.type.base_type.scope.lookup_here("kernel")
            if member is not None and str(member.type) == "PyObject *":
                return f"{name}->{member.cname}"
    return "NULL"


def return_zero(function: Node, code: Writer) -> None:
    if not function.return_type.is_void:
        code.putln("memset(&__pyx_r, 0, sizeof(__pyx_r));")
    code.put_goto(code.return_label)
