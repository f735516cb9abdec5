"""Keeps ``from operant.engine.random cimport *`` to the names that it has always given.

Cython refuses a module that defines a name which it has also cimported. A kernel with that line may well have a
``poisson`` or a ``gamma`` of its own, and a .pxd file has no ``__all__`` with which to hold ours back.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from Cython.Compiler.Nodes import FromCImportStatNode
from Cython.Compiler.StringEncoding import EncodedString

_MODULE = "operant.engine.random"
_NAMES = ("word", "hash_bits", "seed_stream", "draw_bits", "draw_normal", "to_unit", "to_normal", "to_below")


@contextlib.contextmanager
def narrow_star_cimport() -> Iterator[None]:
    """Applies to whatever Cython translates inside the block."""
    original = FromCImportStatNode.analyse_declarations

    def analyse_declarations(node: Any, scope: Any) -> None:
        if node.module_name == _MODULE and [name for _, name, _ in node.imported_names] == ["*"]:
            node.imported_names = [(node.pos, EncodedString(name), None) for name in _NAMES]
        original(node, scope)

    FromCImportStatNode.analyse_declarations = analyse_declarations
    try:
        yield
    finally:
        FromCImportStatNode.analyse_declarations = original
