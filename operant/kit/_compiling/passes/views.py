"""Turns the use of a kernel's unassigned memoryview, which would crash, into an error that names it.

Each class records the views that its hooks are sure to use, and the engine refuses a kernel that lacks one. A view
may rightly be left out if it is used only under a condition, so such a use is tested when it is reached. A view that
``__init__`` always assigns is never tested, and costs nothing.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

from Cython.Compiler import Errors, ExprNodes, Nodes, UtilNodes

from operant.kit._compiling.passes import nodes, runtime
from operant.kit._compiling.passes.checks import return_zero
from operant.kit._compiling.passes.nodes import CType, Node, Position, Writer
from operant.kit._compiling.remarks import HOOKS

View: TypeAlias = tuple[CType, str]  # the class that declares it, and its name

_CONSTRUCTORS = ("__init__", "__cinit__")
_JUMPS = (Nodes.ReturnStatNode, Nodes.BreakStatNode, Nodes.ContinueStatNode)
_SEQUENCES = (
    *(Nodes.StatListNode, Nodes.AssignmentNode, Nodes.ExprStatNode, Nodes.ReturnStatNode),
    *(Nodes.CompilerDirectivesNode, UtilNodes.LetNode, ExprNodes.ExprNode),
)


def _certain(node: Node) -> Iterator[Node]:
    """The nodes that run whenever this one does."""
    yield node
    if isinstance(node, Nodes.IfStatNode):
        parts = [node.if_clauses[0].condition]
    elif isinstance(node, ExprNodes.BoolBinopNode | ExprNodes.CondExprNode):
        parts = list(nodes.children(node))[:1]
    elif isinstance(node, ExprNodes.PrimaryCmpNode):
        parts = [node.operand1, node.operand2]
    elif nodes.is_world_loop(node) or _is_constant_loop(node):
        parts = [node.body]
    else:
        parts = list(nodes.children(node)) if isinstance(node, _SEQUENCES) else []
    for part in parts:
        yield from _certain(part)
        if isinstance(node, Nodes.StatListNode) and nodes.of_kind(part, *_JUMPS):
            return


def _is_python_attribute(node: Node) -> bool:
    return isinstance(node, ExprNodes.AttributeNode) and bool(node.is_py_attr)


def _is_constant_loop(node: Node) -> bool:
    if not isinstance(node, Nodes.ForFromStatNode) or node.relation1 != "<=":
        return False
    first, last = nodes.constant(node.bound1), nodes.constant(node.bound2)
    return first is not None and last is not None and first < last


def _may_be_none(value: Node) -> bool:
    """Whether the source suggests so, by a ``None`` or by an argument that is passed on."""
    value = nodes.bare(value)
    if isinstance(value, ExprNodes.CondExprNode):
        return _may_be_none(value.true_val) or _may_be_none(value.false_val)
    return bool(value.is_none or (value.is_name and value.entry.is_arg))


class Views:
    def __init__(self, tree: Node, place: Callable[[Position], str]) -> None:
        self.tree, self.place = tree, place
        self.classes = [
            node.entry.type for node in nodes.of_kind(tree, Nodes.CClassDefNode) if nodes.is_kernel(node.entry.type)
        ]
        self.functions, self.above = nodes.of_kind(tree, Nodes.FuncDefNode), nodes.parents(tree)
        self.stores = [
            (function, node, view)
            for function in self.functions
            for node in nodes.walk(function.body)
            for target in nodes.targets(node)
            if (view := self._view(target))
        ]
        self.assigned = {view for _, _, view in self.stores}
        self.late = {view for function, _, view in self.stores if function.entry.name not in _CONSTRUCTORS}
        self.safe = {
            view
            for function in self.functions
            if function.entry.name in _CONSTRUCTORS
            for view in self._always_assigned(function.body, (function,))
            if view[0] is nodes.class_of(function)
        } - {view for _, node, view in self.stores if hasattr(node, "rhs") and _may_be_none(node.rhs)}

    def _view(self, node: Node) -> View | None:
        if isinstance(node, ExprNodes.AttributeNode) and node.type.is_memoryviewslice and not node.is_py_attr:
            owner = nodes.declaring_class(node.obj.type, node.attribute)
            return (owner, str(node.attribute)) if owner in self.classes else None
        return None

    def _method(self, node: Node, callers: tuple[Node, ...]) -> Node | None:
        """The method that ``self.name(...)`` calls, if no other has that name."""
        name = nodes.spelling(node.function) if isinstance(node, ExprNodes.CallNode) else ""
        found = [f for f in self.functions if nodes.class_of(f) is not None and name == f"self.{f.entry.name}"]
        return found[0] if len(found) == 1 and found[0] not in callers else None

    def _always_assigned(self, body: Node, callers: tuple[Node, ...]) -> set[View]:
        found = set()
        for node in _certain(body):
            found |= {view for target in nodes.targets(node) if (view := self._view(target))}
            if isinstance(node, Nodes.IfStatNode) and node.else_clause is not None:
                branches = [*(clause.body for clause in node.if_clauses), node.else_clause]
                found |= set.intersection(*(self._always_assigned(branch, callers) for branch in branches))
            elif method := self._method(node, callers):
                found |= self._always_assigned(method.body, (*callers, method))
        return found

    def _use(self, node: Node) -> View | None:
        """The view whose memory this node reaches. Its shape and its address may be taken while it has none."""
        if not (view := self._view(node)):
            return None
        parent = self.above[node]
        if nodes.indices(parent) and not isinstance(self.above[parent], ExprNodes.AmpersandNode):
            return view
        handed_on = type(parent) in (ExprNodes.SimpleCallNode, Nodes.SingleAssignmentNode)
        escapes = handed_on or isinstance(parent, ExprNodes.MemoryViewIndexNode)
        may_be_assigned = view in self.assigned or view[0].entry.defined_in_pxd  # by a subclass elsewhere
        return view if escapes and not may_be_assigned else None

    def _sure_uses(self, function: Node) -> dict[View, Node]:
        uses = (node for node in _certain(function.body) if self._use(node) and nodes.spelling(node.obj) == "self")
        return {view: node for node in reversed(list(uses)) if (view := self._use(node))}

    def _needs(self, function: Node, callers: tuple[Node, ...] = ()) -> dict[View, Node]:
        needs: dict[View, Node] = {}
        for node in _certain(function.body):
            method = self._method(node, (*callers, function))
            if method and (method.entry.is_final_cmethod or not method.entry.scope.parent_type.entry.defined_in_pxd):
                needs |= self._needs(method, (*callers, function))
        return needs | self._sure_uses(function)

    def refuse_hiding(self) -> None:
        """Fail the build if it uses a view that it never assigns, and that hides a base's, such as ``reward``."""
        used = (self._use(node) for function in self.functions for node in nodes.walk(function.body))
        for owner, name in dict.fromkeys(filter(None, used)):
            member, base = owner.scope.lookup_here(name), nodes.declaring_class(owner.base_type, name)
            assignable = (owner, name) in self.assigned or owner.entry.defined_in_pxd or member.visibility == "public"
            if base is not None and not assignable:
                Errors.error(member.pos, f"{base.name} already has `{name}`, and this hides it. Remove `{name}` here.")

    def add_guards(self, checked: bool) -> None:
        """In a ``checked`` build, every use is tested and every function can raise."""
        for function in self.functions:
            stored = {view for owner, _, view in self.stores if owner is function}
            first = {} if checked or not nodes.cannot_raise(function) else self._sure_uses(function)
            first = {view: node for view, node in first.items() if view not in self.safe | stored}
            for node in nodes.walk(function.body):
                if self._view(node):
                    node.initialized_check = False  # Cython's own names nothing, and forbids `.shape`
                if (view := self._use(node)) and (checked or view not in self.safe | first.keys()):
                    nodes.append_code(node, "generate_result_code", self._guard(function, node, checked))
            for node in first.values():  # once, outside the loops
                nodes.prepend_code(function.body, self._guard(function, node, checked))

    def _guard(self, function: Node, node: Node, checked: bool) -> Callable[[Writer], None]:
        def write(code: Writer) -> None:
            report = nodes.cannot_raise(function) and not checked
            names = f"{nodes.c_string(node.attribute)}, {nodes.c_string(self.place(node.pos))}"
            runtime.write(code, f"if (unlikely(!{node.result()}.data)) {{")
            code.putln(f"operant_unassigned((PyObject *){node.obj.result()}, {names}, {int(report)});")
            if report:
                return_zero(function, code)
            else:
                code.putln(code.error_goto(node.pos))
            code.putln("}")

        return write

    def add_records(self) -> None:
        """Give each class the ``__operant_hooks__`` that ``engine/_mistakes.py`` reads."""
        for cls in self.classes:
            nodes.prepend_code(self.tree.body, self._record(cls))

    def _record(self, cls: CType) -> Callable[[Writer], None]:
        needs: dict[str, list[object]] = {}
        offsets = []
        for function in self.functions:
            name = function.entry.name
            if isinstance(function, Nodes.CFuncDefNode) and nodes.class_of(function) is cls and name in HOOKS:
                needs[name] = []
                for (owner, view), node in self._needs(function).items():
                    member = owner.scope.lookup_here(view)
                    if (owner, view) not in self.late and member.visibility != "public" and owner in nodes.lineage(cls):
                        needs[name].append([view, self.place(node.pos), None])
                        offsets.append(f", (Py_ssize_t)offsetof({owner.declaration_code('', deref=1)}, {member.cname})")
        methods = (function for function in self.functions if nodes.class_of(function) is cls)
        mentions = {
            nodes.spelling(node) for method in methods for node in nodes.walk(method.body) if _is_python_attribute(node)
        }
        record = {"needs": needs, "mentions": [hook for hook in HOOKS if f"self.{hook}" in mentions]}
        text = re.sub(r'(?<=", )null(?=\])', "%zd", json.dumps(record).replace("%", "%%"))

        def write(code: Writer) -> None:
            kind = f"((PyTypeObject *){code.name_in_module_state(cls.typeptr_cname)})"
            code.putln(f"{{ PyObject *record = PyUnicode_FromFormat({nodes.c_string(text)}{''.join(offsets)});")
            code.putln(f'int failed = !record || PyDict_SetItemString({kind}->tp_dict, "__operant_hooks__", record);')
            code.putln(f"Py_XDECREF(record); PyType_Modified({kind}); {code.error_goto_if('failed', cls.entry.pos)} }}")

        return write
