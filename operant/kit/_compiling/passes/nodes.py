"""Reading Cython's tree, and adding to the C that a node writes. Cython has no types for either."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from Cython.Compiler import ExprNodes, Nodes, UtilNodes

Node: TypeAlias = Any
CType: TypeAlias = Any
Entry: TypeAlias = Any  # of a symbol table
Writer: TypeAlias = Any
Position: TypeAlias = tuple[Any, int, int]  # file, line and column


def children(node: Node) -> Iterator[Node]:
    for name in node.child_attrs or ():
        value = getattr(node, name, None)
        yield from (child for child in (value if isinstance(value, list) else [value]) if isinstance(child, Nodes.Node))


def walk(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(list(children(node)))


def of_kind(node: Node, *kinds: type) -> list[Node]:
    return [found for found in walk(node) if isinstance(found, kinds)]


def parents(node: Node) -> dict[Node, Node]:
    return {child: parent for parent in walk(node) for child in children(parent)}


def bare(node: Node) -> Node:
    """An expression without the conversions that Cython has put around it."""
    while isinstance(node, ExprNodes.CoercionNode):
        node = node.arg
    return node


def targets(node: Node) -> list[Node]:
    """What a statement itself assigns to."""
    found = [getattr(node, name) for name in ("lhs", "target") if name in (node.child_attrs or ())]
    found = [target for target in found + getattr(node, "lhs_list", []) if target is not None]
    for target in found:
        if target.is_sequence_constructor:
            found += target.args
    return found


def constant(node: Node) -> float | None:
    """The value of a literal number."""
    node = bare(node)
    return node.constant_result if node.is_literal and isinstance(node.constant_result, int | float) else None


def spelling(node: Node) -> str:
    """A name such as ``self.board``, or nothing for any other expression."""
    node = bare(node)
    if node.is_attribute:
        return f"{owner}.{node.attribute}" if (owner := spelling(node.obj)) else ""
    return str(node.name) if node.is_name else ""


def indices(node: Node) -> list[Node]:
    """The indices of an element of a memoryview."""
    return node.indices if type(node) is ExprNodes.MemoryViewIndexNode else []


def lineage(cls: CType) -> list[CType]:
    """An extension type and its bases."""
    return [cls, *lineage(cls.base_type)] if cls is not None and cls.is_extension_type else []


def is_kernel(cls: CType) -> bool:
    return any((base.module_name, base.name) == ("operant.engine.kernel", "Kernel") for base in lineage(cls))


def declaring_class(cls: CType, member: str) -> CType | None:
    """The first base to have this method, or the last to declare this attribute, which hides any before it."""
    entries = [(base, entry) for base in lineage(cls) if base.scope and (entry := base.scope.lookup_here(member))]
    for base, entry in entries:
        if entry in base.scope.var_entries:
            return base
    return entries[-1][0] if entries else None


def class_of(function: Node) -> CType | None:
    return function.entry.scope.parent_type if function.entry.scope.is_c_class_scope else None


def cannot_raise(function: Node) -> bool:
    if not isinstance(function, Nodes.CFuncDefNode):
        return False
    return function.error_value() is None and not function.entry.type.exception_check


def is_world_loop(node: Node) -> bool:
    """Whether this is ``for i in range(start, stop)``, of the function's own arguments."""
    if not isinstance(node, Nodes.ForFromStatNode):
        return False
    last = bare(node.bound2)
    bounds = [bare(node.bound1), bare(last.expression) if isinstance(last, UtilNodes.ResultRefNode) else last]
    return list(map(spelling, bounds)) == ["start", "stop"] and all(map(_is_argument, bounds))


def _is_argument(node: Node) -> bool:
    """Whether this names an argument that its function never assigns."""
    return bool(node.is_name and node.entry.is_arg and all(store.is_arg for store in node.entry.cf_assignments))


def c_string(text: str) -> str:
    """What is not printable ASCII is spelled out. C does not take all of JSON's escapes."""
    return json.dumps(re.sub(r"[^ -~]", lambda found: ascii(found[0])[1:-1], text))


def append_code(node: Node, method: str, write: Callable[[Writer], None]) -> None:
    """Have one of this node's ``generate_...`` methods go on to call ``write``."""
    original = getattr(node, method)

    def generate(code: Writer) -> None:
        original(code)
        write(code)

    setattr(node, method, generate)


def prepend_code(body: Node, write: Callable[[Writer], None]) -> None:
    original = body.generate_execution_code

    def generate(code: Writer) -> None:
        write(code)
        original(code)

    body.generate_execution_code = generate
