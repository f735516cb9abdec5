"""Finds the bounds of the operands in a module, by running its functions on intervals.

A local is followed statement by statement. A parameter, result, attribute or global has one interval for the whole
module. A field is taken to be within its declared bounds until the function at hand stores something else.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable
from math import inf
from typing import TypeAlias

from Cython.Compiler import ExprNodes, Nodes, UtilNodes

from operant.kit._compiling.passes.declarations import Declarations
from operant.kit._compiling.passes.intervals import (
    ANY,
    EMPTY,
    FLAG,
    FUNCTIONS,
    NATURAL,
    NEVER_NEGATIVE,
    Interval,
    combine,
    converted,
    of_type,
)
from operant.kit._compiling.passes.nodes import (
    Entry,
    Node,
    bare,
    children,
    class_of,
    constant,
    declaring_class,
    indices,
    is_kernel,
    is_world_loop,
    of_kind,
    spelling,
    targets,
    walk,
)
from operant.kit._compiling.remarks import HOOKS

Locals: TypeAlias = dict[Hashable, Interval]  # by entry, temporary, or a field's name

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_EXACT_JOINS = 8  # of a module-wide interval, before it is widened


def operand_ranges(trees: list[Node], declared: Declarations) -> dict[Node, tuple[Interval, Interval]]:
    """The two operands' bounds, for each binary operation and augmented assignment that can be reached."""
    module = _Module(trees, declared)
    while module.changed:
        module.changed = False
        for function in [*trees, *module.functions]:
            _Run(module, function)
    return module.operands


def _key(entry: Entry) -> Hashable:
    """Members go by name, so that an override or an inherited attribute is the same thing."""
    return str(entry.name) if entry.scope is not None and entry.scope.is_c_class_scope else entry


def _callee(call: Node) -> Entry | None:
    entry = getattr(call.function, "entry", None) if isinstance(call, ExprNodes.SimpleCallNode) else None
    return entry if entry is not None and entry.type.is_cfunction and call.args is not None else None


def _merge(*branches: Locals | None) -> Locals | None:
    merged: Locals = {}
    for branch in branches:
        for key, value in (branch or {}).items():
            merged[key] = merged.get(key, EMPTY).join(value)
    return None if all(branch is None for branch in branches) else merged


class _Module:
    def __init__(self, trees: list[Node], declared: Declarations) -> None:
        nodes = [node for tree in trees for node in walk(tree)]
        self.declared, self.changed = declared, True
        self.operands: dict[Node, tuple[Interval, Interval]] = {}
        self.shared: dict[Hashable, Interval] = {}
        self._joins: Counter[Hashable] = Counter()
        self.functions = [node for node in nodes if isinstance(node, Nodes.FuncDefNode)]
        self.classes = {node.entry.type for node in nodes if isinstance(node, Nodes.CClassDefNode)}
        self.enums = {item.entry: item.value for item in declared.enum_items if item.value is not None}
        self.assigned = {_key(entry) for node in nodes for t in targets(node) if (entry := getattr(t, "entry", None))}

        # What code elsewhere, or a pointer, may call or change.
        called = {node.function for node in nodes if _callee(node)}
        named = [node for node in nodes if getattr(node, "entry", None) and isinstance(node, ExprNodes.ExprNode)]
        pointed = [node.operand for node in nodes if isinstance(node, ExprNodes.AmpersandNode)]
        pointed += [node for node in named if node.entry.type.is_cfunction and node not in called]
        self.open = {_key(node.entry) for node in pointed if getattr(node, "entry", None)}
        compiled = [function for function in self.functions if isinstance(function, Nodes.CFuncDefNode)]
        self.open |= {_key(function.entry) for function in compiled if self._is_exported(function)}
        self.defined = {_key(function.entry) for function in compiled} - self.open
        self.called = {_key(function.entry) for function in called}

    def _is_exported(self, function: Node) -> bool:
        if function.overridable or function.entry.visibility != "private" or function.entry.api:
            return True
        if "inline" in function.modifiers:
            return False
        cls = class_of(function)
        return bool(function.entry.defined_in_pxd) if cls is None else not self.owns(cls, function.entry.name)

    def owns(self, cls: Node, member: str) -> bool:
        """Whether only this module can reach a member."""
        owner = declaring_class(cls, member)
        return owner in self.classes and not owner.entry.defined_in_pxd  # type: ignore[union-attr]

    def include(self, key: Hashable, value: Interval) -> None:
        old = self.shared.get(key, EMPTY)
        if old.join(value) != old:
            self._joins[key] += 1
            self.shared[key] = old.widen(value) if self._joins[key] > _EXACT_JOINS else old.join(value)
            self.changed = True


class _Run:
    """One pass over a function, or over a module's own statements. Locals of ``None`` mean unreachable code."""

    def __init__(self, module: _Module, function: Node) -> None:
        self.module, self.function = module, function
        self.breaks: list[Locals] = []
        self.continues: list[Locals] = []
        known: Locals = {}
        if isinstance(function, Nodes.CFuncDefNode):
            key = _key(function.entry)
            is_hook = key in HOOKS and is_kernel(class_of(function))
            for k, argument in enumerate(function.type.args):
                value = NATURAL if is_hook else of_type(argument.type)
                if key in module.defined and key in module.called and not function.type.optional_arg_count:
                    value = converted(module.shared.get((key, k), EMPTY), argument.type)
                known[function.local_scope.lookup_here(argument.name)] = value
        elif isinstance(function, Nodes.DefNode):
            known = {argument.entry: of_type(argument.type) for argument in function.args}
        self.run(function.body, known)

    # Statements.

    def run(self, node: Node, known: Locals | None) -> Locals | None:
        if node is None or known is None or isinstance(node, Nodes.FuncDefNode):
            return known
        if isinstance(node, Nodes.StatListNode | Nodes.CompilerDirectivesNode | Nodes.CClassDefNode):
            for child in children(node):
                known = self.run(child, known)
        elif isinstance(node, UtilNodes.LetNode):
            return self.run(node.body, known | {node.lazy_temp: self.value(node.temp_expression, known)})
        elif isinstance(node, Nodes.ParallelAssignmentNode):
            for each, value in [(each, self.value(each.rhs, known)) for each in node.stats]:
                for target in targets(each):
                    known = self.store(target, value, known)
        elif isinstance(node, Nodes.SingleAssignmentNode | Nodes.CascadedAssignmentNode):
            value = self.value(node.rhs, known)
            for target in targets(node):
                unpacked = any(other.is_sequence_constructor for other in targets(node))
                known = self.store(target, ANY if unpacked else value, known)
        elif isinstance(node, Nodes.InPlaceAssignmentNode):
            return self.store(node.lhs, self.operate(node, node.lhs, node.rhs, known), known)
        elif isinstance(node, Nodes.IfStatNode):
            ends = []
            for clause in node.if_clauses:
                self.value(clause.condition, known)
                ends.append(self.run(clause.body, self.given(clause.condition, True, known)))
                known = self.given(clause.condition, False, known)
            return _merge(*ends, self.run(node.else_clause, known))
        elif isinstance(node, Nodes.AssertStatNode):
            return self.tested(node.condition, known)
        elif isinstance(node, Nodes.SwitchStatNode):
            self.value(node.test, known)
            return _merge(*(self.run(case.body, known) for case in node.cases), self.run(node.else_clause, known))
        elif isinstance(node, Nodes.ForFromStatNode):
            return self.counted_loop(node, known)
        elif isinstance(node, Nodes.WhileStatNode) and node.condition is not None:
            return self.loop(node, known, lambda head: self.tested(node.condition, head))
        elif isinstance(node, Nodes.BreakStatNode | Nodes.ContinueStatNode):
            (self.breaks if isinstance(node, Nodes.BreakStatNode) else self.continues).append(known)
            return None
        elif isinstance(node, Nodes.ReturnStatNode):
            value = ANY if node.value is None else self.value(node.value, known)
            if isinstance(self.function, Nodes.CFuncDefNode):
                self.module.include((_key(self.function.entry), "result"), value)
            return None
        else:
            known = self.run_in_any_order(node, known)
            return None if isinstance(node, Nodes.RaiseStatNode) else known
        return known

    def run_in_any_order(self, node: Node, known: Locals) -> Locals:
        """For ``try``, ``with`` and the rest: nothing is known of a local that is assigned inside."""
        for inner in walk(node):
            for target in targets(inner):
                if inner is node or not isinstance(inner, Nodes.AssignmentNode) or self.local(target) is not None:
                    known = self.store(target, ANY, known)
        after = known
        for child in children(node):
            if isinstance(child, ExprNodes.ExprNode):
                self.value(child, known)
            else:
                after = _merge(after, self.run(child, known)) or after
        return after

    def tested(self, condition: Node, known: Locals) -> Locals:
        self.value(condition, known)
        return self.given(condition, True, known)

    def counted_loop(self, node: Node, known: Locals) -> Locals | None:
        first, last = self.value(node.bound1, known), self.value(node.bound2, known)
        if node.step is not None:
            self.value(node.step, known)
        skipped = int(node.relation1 in "<>"), int(node.relation2 in "<>")
        if node.relation1.startswith("<"):
            index = Interval(first.low + skipped[0], last.high - skipped[1])
        else:
            index = Interval(last.low + skipped[1], first.high - skipped[0])
        if not node.from_range:  # `for ... from` goes on from whatever its body assigns
            return self.run_in_any_order(node, known)

        def enter(head: Locals) -> Locals:
            if is_world_loop(node):  # what earlier iterations stored was in other worlds
                head = {key: value for key, value in head.items() if not isinstance(key, str)}
                head |= {key: value for key, value in known.items() if isinstance(key, str)}
            return self.store(node.target, index.meet(ANY), head)

        return self.loop(node, known, enter)

    def loop(self, node: Node, head: Locals, enter: Callable[[Locals], Locals]) -> Locals | None:
        outer = self.breaks, self.continues
        while True:
            self.breaks, self.continues = [], []
            end = _merge(self.run(node.body, enter(head)), *self.continues) or {}
            wider = head | {key: head.get(key, EMPTY).widen(value) for key, value in end.items()}
            if wider == head:
                break
            head = wider
        breaks, (self.breaks, self.continues) = self.breaks, outer
        if isinstance(node, Nodes.WhileStatNode):
            head = self.given(node.condition, False, head)
        return _merge(self.run(node.else_clause, head), *breaks)

    def local(self, node: Node) -> Hashable | None:
        """The key of a variable that only this function's own statements change."""
        if isinstance(node, UtilNodes.ResultRefNode):
            return node
        entry = node.entry if node.is_name else None
        if entry is None or entry in self.module.open or entry.in_closure or not (entry.is_local or entry.is_arg):
            return None
        return entry

    def store(self, target: Node, value: Interval, known: Locals) -> Locals:
        for child in children(target):
            self.value(child, known)
        value = converted(value, target.type)
        if (key := self.local(target)) is not None:
            return known | {key: value}
        if indices(target) and (field := spelling(target.base)):
            return known | {field: known.get(field, EMPTY).join(value)}
        if (target.is_name or target.is_attribute) and target.entry is not None:
            is_view = target.type.is_memoryviewslice
            self.module.include(
                _key(target.entry), self.module.declared.bounds.get(target.pos, ANY) if is_view else value
            )
        return known

    def given(self, condition: Node, holds: bool, known: Locals) -> Locals:
        """What is known where a condition holds, or where it does not."""
        condition = bare(condition)
        if isinstance(condition, ExprNodes.BoolBinopResultNode):
            return self.given(condition.arg, holds, known)
        if isinstance(condition, ExprNodes.NotNode):
            return self.given(condition.operand, not holds, known)
        if isinstance(condition, ExprNodes.BoolBinopNode | ExprNodes.IntBinopNode):
            sides = condition.operand1, condition.operand2
            flags = all(isinstance(bare(side), ExprNodes.PrimaryCmpNode) for side in sides)
            if condition.operator == ("and" if holds else "or") or (flags and condition.operator == "|&"[holds]):
                return self.given(sides[1], holds, self.given(sides[0], holds, known))
        elif isinstance(condition, ExprNodes.PrimaryCmpNode) and (holds or condition.cascade is None):
            left, link = condition.operand1, condition
            while link is not None:
                operator = link.operator if holds else _OPPOSITE.get(link.operator)
                if operator in _MIRRORED:
                    known = self.narrow(left, operator, link.operand2, known)
                    known = self.narrow(link.operand2, _MIRRORED[operator], left, known)
                left, link = link.operand2, link.cascade
        return known

    def narrow(self, node: Node, operator: str, other: Node, known: Locals) -> Locals:
        node, other = bare(node), bare(other)
        key = self.local(node)
        mixed = node.type.is_int and other.type.is_int and node.type.signed and not other.type.signed
        if key is None or mixed:  # C compares those as unsigned
            return known
        low, high = self.value(other, known)
        gap = int(operator in "<>" and node.type.is_int and other.type.is_int)
        allowed = Interval(-inf if "<" in operator else low + gap, inf if ">" in operator else high - gap)
        return known | {key: self.value(node, known).meet(allowed)}

    # Expressions.

    def value(self, node: Node, known: Locals) -> Interval:
        if (number := constant(node)) is not None:
            return Interval(number, number) if abs(number) < inf else ANY
        if (key := self.local(node)) is not None:
            return known.get(key, of_type(node.type))
        if isinstance(node, ExprNodes.CloneNode):
            return of_type(node.type) if self.local(node.arg) is None else self.value(node.arg, known)
        if isinstance(node, ExprNodes.CoercionNode | ExprNodes.TypecastNode):
            (inner,) = children(node)
            return converted(self.value(inner, known), node.type)
        if isinstance(node, UtilNodes.EvalWithTempExprNode):
            return self.value(node.subexpression, known | {node.lazy_temp: self.value(node.temp_expression, known)})
        if isinstance(node, ExprNodes.CondExprNode):
            (test,) = (child for child in children(node) if child not in (node.true_val, node.false_val))
            chosen = self.value(node.true_val, self.tested(test, known))
            return converted(chosen.join(self.value(node.false_val, self.given(test, False, known))), node.type)
        if isinstance(node, ExprNodes.BoolBinopNode):
            first = self.value(node.operand1, known)
            return first.join(self.value(node.operand2, self.given(node.operand1, node.operator == "and", known)))
        if isinstance(node, ExprNodes.BoolBinopResultNode):
            return self.value(node.arg, known)
        if isinstance(node, ExprNodes.BinopNode):
            return converted(self.operate(node, node.operand1, node.operand2, known), node.type)
        if isinstance(node, ExprNodes.UnaryMinusNode):
            return converted(combine("-", Interval(0, 0), self.value(node.operand, known)), node.type)
        if (callee := _callee(node)) is not None:
            return converted(self.call(callee, node, known), node.type)
        for child in children(node):
            if isinstance(child, ExprNodes.ExprNode):
                self.value(child, known)
            else:
                self.run_in_any_order(child, known)
        return self.read(node, known).meet(of_type(getattr(node, "type", None)))

    def operate(self, node: Node, left: Node, right: Node, known: Locals) -> Interval:
        a, b = self.value(left, known), self.value(right, known)
        seen = self.module.operands.get(node, (EMPTY, EMPTY))
        wrapping_matters = node.operator == "//" or (node.operator == "%" and not b.is_power_of_two)
        in_python = self.unwrapped(left, known) if wrapping_matters else a
        self.module.operands[node] = seen[0].join(in_python), seen[1].join(b)
        if node.operator == "*" and spelling(left) and spelling(left) == spelling(right):
            return combine("*", a, b).meet(NATURAL)
        return NATURAL if is_floored_modulo(node) and b.low >= 0 else combine(node.operator, a, b)

    def unwrapped(self, node: Node, known: Locals) -> Interval:
        """As ``value``, but an unsigned sum or difference may go below zero, as it would in Python."""
        inner = bare(node)
        if isinstance(inner, ExprNodes.AddNode | ExprNodes.SubNode) and inner.type.is_int and not inner.type.signed:
            return combine(inner.operator, self.unwrapped(inner.operand1, known), self.unwrapped(inner.operand2, known))
        return self.value(node, known)

    def call(self, callee: Entry, node: Node, known: Locals) -> Interval:
        key, given = _key(callee), [self.value(argument, known) for argument in node.args]
        if key in self.module.defined:
            for k, value in enumerate(given):
                self.module.include((key, k), value)
        scope = callee.scope
        library = scope is None or scope.qualified_name.startswith(("operant.engine.", "libc.", "__builtin__"))
        if isinstance(key, str) and node.self is not None:
            library = getattr(declaring_class(node.self.type, key), "name", "") == "Kernel"
        name = re.sub(r"^__pyx_fuse_[\d_]+|\[.*", "", callee.name)  # how Cython's versions name a fused one
        if library and name in NEVER_NEGATIVE:
            return NATURAL
        rule = FUNCTIONS.get(name)
        if library and rule and rule.__code__.co_argcount == len(given):
            return EMPTY if any(value.is_empty for value in given) else rule(*given)
        return self.module.shared.get((key, "result"), EMPTY) if key in self.module.defined else ANY

    def read(self, node: Node, known: Locals) -> Interval:
        """A value that is in memory, or of which nothing but its kind is known."""
        if isinstance(node, ExprNodes.PrimaryCmpNode | ExprNodes.NotNode):
            return ANY if node.type.is_pyobject else FLAG
        if isinstance(node, ExprNodes.PythonCapiCallNode):
            name = node.function.name
            return NATURAL if name in ("len", "abs") else ANY
        if isinstance(node, ExprNodes.SizeofNode) or spelling(node).endswith(".num_worlds"):
            return NATURAL
        if indices(node) and node.base.is_attribute:
            return self.stored(node.base).join(known.get(spelling(node.base), EMPTY))
        if isinstance(node, ExprNodes.IndexNode) and node.base.is_attribute and node.base.attribute == "shape":
            return NATURAL if node.base.obj.type.is_memoryviewslice else ANY
        return self.stored(node) if node.is_name or node.is_attribute else ANY

    def stored(self, node: Node) -> Interval:
        """A global, an enum's member, or an attribute. Of a memoryview, its elements."""
        entry = node.entry
        if entry is None or entry.type.is_pyobject:
            return ANY
        if (number := getattr(entry, "enum_int_value", None)) is not None:
            return Interval(number, number)
        if entry in self.module.enums:
            return self.value(self.module.enums[entry], {})
        key = _key(entry)
        if node.is_attribute:
            private = self.module.owns(node.obj.type, node.attribute) and entry.visibility != "public"
        else:
            private = entry.is_cglobal and entry.visibility == "private" and not entry.defined_in_pxd
        if not private or key in self.module.open or key not in self.module.assigned:
            return ANY
        value = self.module.shared.get(key, EMPTY)
        starts_at_zero = not (node.type.is_memoryviewslice or entry.type.is_const)
        return value.join(Interval(0, 0)) if starts_at_zero else value


def is_floored_modulo(node: Node) -> bool:
    """Whether this is ``(a % n + n) % n``, which is Python's ``a % n``."""
    if not isinstance(node, ExprNodes.ModNode) or not isinstance(total := bare(node.operand1), ExprNodes.AddNode):
        return False
    sides = bare(total.operand1), bare(total.operand2)
    return any(
        isinstance(inner, ExprNodes.ModNode) and _same(inner.operand2, node.operand2) and _same(term, node.operand2)
        for inner, term in (sides, sides[::-1])
    )


def _same(a: Node, b: Node) -> bool:
    def outline(node: Node) -> list[object]:
        return [
            (type(n), spelling(n), constant(n), getattr(n, "operator", "")) for n in of_kind(node, ExprNodes.ExprNode)
        ]

    return outline(a) == outline(b) and not of_kind(a, ExprNodes.CallNode)
