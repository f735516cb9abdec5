"""Puts the stages into Cython's pipeline, for one module and the .pxd files that it cimports."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import Cython
import numpy as np
from Cython.Compiler import Errors, Main, Pipeline

from operant._utils.c_file import UnknownCythonError
from operant.kit._compiling.arithmetic import SILENCER, Arithmetic
from operant.kit._compiling.internals import PASSES_RAN
from operant.kit._compiling.passes import checks
from operant.kit._compiling.passes.declarations import Declarations
from operant.kit._compiling.passes.nodes import Node, Position, prepend_code
from operant.kit._compiling.passes.operators import differences
from operant.kit._compiling.passes.views import Views
from operant.kit._compiling.sources import PACKAGE, Sources

_LIBRARIES = [PACKAGE, *(Path(module.__file__ or "").resolve().parent for module in (Cython, np))]


class Passes:
    """``folder`` holds the sources. A ``checked`` build tests indexes, and with ``raising`` tells the engine."""

    def __init__(self, sources: Sources, folder: str, checked: bool, raising: bool) -> None:
        self.sources, self.folder, self.checked, self.raising = sources, folder, checked, raising
        self.arithmetic: list[Arithmetic] = []
        self.unchecked: list[str] = []
        self._trees: list[Node] = []
        self._declared = Declarations()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Cython has no other way to take a stage."""
        original = Pipeline.create_pipeline

        def create_pipeline(context: Any, mode: str, *arguments: Any, **options: Any) -> list[Any]:
            stages: list[Any] = original(context, mode, *arguments, **options)
            if type(context) is Main.Context:  # and not Cython's own support code
                names = [type(stage).__name__ for stage in stages]
                if missing := {"ConstantFolding", "InterpretCompilerDirectives"} - set(names):
                    raise UnknownCythonError(f"its pipeline has no stage {min(missing)}")
                stages.insert(names.index("ConstantFolding") + 1, self._declared.read)
                stages.insert(names.index("InterpretCompilerDirectives") + 1, self._after_directives)
                stages.append(self._after_pxd if mode == "pxd" else self._after_module)
            return stages

        Pipeline.create_pipeline = create_pipeline
        try:
            yield
        finally:
            Pipeline.create_pipeline = original

    def _after_directives(self, tree: Node) -> Node:
        if self.checked:
            checks.override_directives(tree)
        return tree

    def _after_pxd(self, tree: Node) -> Node:
        if self._file(tree.pos) or Path(tree.pos[0].filename).resolve().is_relative_to(PACKAGE):
            self._trees.append(tree)
        return tree

    def _after_module(self, tree: Node) -> Node:
        if Errors.get_errors_count():
            return tree
        self._trees.append(tree)
        own = [each for each in self._trees if self._file(each.pos)]
        try:
            found = list(differences(own, self._declared))
        except Exception:  # Cython's tree may change, and a failed analysis must not stop a file from loading
            found = [(tree.pos, "unread")]
        self.arithmetic = sorted({finding for place in found if (finding := self._finding(*place))})
        pointers = (position for each in own for position in checks.pointer_indices(each))
        self.unchecked = list(dict.fromkeys(map(self._place, pointers)))

        views = Views(tree, self._place)
        views.refuse_hiding()
        views.add_guards(self.checked)
        views.add_records()
        prepend_code(tree.body, lambda code: code.putln(PASSES_RAN))
        if self.checked:
            for each in self._trees:
                checks.add_checks(each, self._place, self.raising)
        return tree

    def _file(self, position: Position) -> str | None:
        """The name of a file of the researcher's."""
        path = os.path.abspath(getattr(position[0], "filename", None) or PACKAGE)  # code that Cython wrote has none
        for folder in self.folder, os.path.dirname(self.sources.origin):
            name = os.path.relpath(path, folder)
            if name in self.sources.files or name == f"{self.sources.name}.pxd":
                return self.sources.relative(name)
        return None if any(map(Path(path).resolve().is_relative_to, _LIBRARIES)) else path

    def _place(self, position: Position) -> str:
        return f"{self._file(position) or os.path.basename(position[0].get_description())}:{position[1]}"

    def _finding(self, position: Position, kind: str) -> Arithmetic | None:
        if not (file := self._file(position)):
            return None
        source = Path(position[0].filename).read_bytes().splitlines()[position[1] - 1].decode(errors="replace").strip()
        return None if SILENCER.search(source) else Arithmetic.of(kind, file, position[1], source)
