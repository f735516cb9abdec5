"""Finds classes, functions, loops and .pyx lines in the C that Cython writes."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

Place: TypeAlias = tuple[str, int]

SUPPORTED_CYTHON = "Cython>=3.1,<3.4"  # as in pyproject.toml

KERNEL = "7operant_6engine_6kernel_Kernel"  # the class's name in C

# Above the C of each statement, Cython names its file and line, and quotes it with an arrow.
_MARKER = re.compile(r'\s*/\* "(.+)":(\d+)$')
_ARROW = "# " + "<" * 14
_NOT_CODE = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|/\*.*?(?:\*/|$)""")
_FUNCTION = re.compile(r"(?:static )?[\w *]+?\b(__pyx_(?:fuse_\w+?__pyx_)?f_\w+)\((.*)\) \{$")
_METHOD_TABLE = re.compile(r"\nstruct __pyx_vtabstruct_(\w+) \{\n(.*?)^\};", re.M | re.S)
_DIRECT_CALL = re.compile(r"\b(__pyx_(?:fuse_\w+?__pyx_)?f_\w+)\(")
VIRTUAL_CALL = re.compile(r"(?:__pyx_vtab\)|__pyx_vtabptr_\w+)->(?:__pyx_base\.)*(\w+)\(")


class UnknownCythonError(RuntimeError):
    """Cython no longer works as our additions to it expect. To go on would build something slow, or wrong."""

    def __str__(self) -> str:
        import Cython

        return (
            f"Operant cannot build with Cython {Cython.__version__}: {self.args[0]}. "
            f'It relies on details of Cython that this one has changed. Run: pip install "{SUPPORTED_CYTHON}"'
        )


def split_arguments(text: str) -> list[str]:
    """The items of a list in C, from the text that follows its opening bracket."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if depth < 0:
            break
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items]


class CFile:
    """Lines count from 1, as compilers do. Functions and classes go by their C names."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = ["", *text.split("\n")]

    def check_shape(self) -> None:
        """Refuse C in which the patterns miss what other signs show to be there."""
        if (_ARROW in self.text) != any(map(_MARKER.match, self.lines)):
            raise UnknownCythonError("the comments that quote the source have changed")
        if re.search(r" __pyx_vtable_\d\w+\.[\w.]+ = \(", self.text):  # the module has a `cdef` method
            if not self.method_tables:
                raise UnknownCythonError("the tables of methods cannot be found")
            if not self.functions:
                raise UnknownCythonError("the `cdef` methods cannot be found")

    @cached_property
    def _markers(self) -> list[tuple[int, Place]]:
        found = ((number, _MARKER.match(line)) for number, line in enumerate(self.lines) if '/* "' in line)
        return [(0, ("", 0)), *((number, (match[1], int(match[2]))) for number, match in found if match)]

    def _marker(self, number: int) -> tuple[int, Place]:
        return self._markers[bisect.bisect_right(self._markers, number, key=lambda marker: marker[0]) - 1]

    def place(self, number: int) -> Place:
        """The source file and line that a line of C came from, or line 0 if it came from none."""
        return self._marker(number)[1]

    def source(self, number: int) -> str:
        """The text of that line of source, or nothing."""
        quoted = (line for line in self.lines[self._marker(number)[0] : number] if line.endswith(_ARROW))
        return next(quoted, "").removeprefix(" *").removesuffix(_ARROW).strip()

    def code(self, span: range) -> Iterator[tuple[int, str]]:
        """The lines of ``span``, without comments, strings and quoted source."""
        for number in span:
            line = self.lines[number]
            if not line.startswith(" *"):
                yield number, _NOT_CODE.sub("", line) if "/*" in line or '"' in line or "'" in line else line

    def block(self, first: int) -> range:
        """The lines from one that opens a brace to the one that closes it."""
        depth = 0
        for number, line in self.code(range(first, len(self.lines))):
            depth += line.count("{") - line.count("}")
            if depth <= 0:
                return range(first, number + 1)
        return range(first, len(self.lines))

    def loops(self, span: range) -> list[range]:
        return [self.block(number) for number, line in self.code(span) if re.match(r" +(for|while) \(.*\{$", line)]

    @cached_property
    def method_tables(self) -> dict[str, str]:
        """The members of each class's table of ``cdef`` methods, cimported classes included."""
        return dict(_METHOD_TABLE.findall(self.text))

    def lineage(self, cls: str) -> list[str]:
        """A class and its bases."""
        base = re.match(r"\s*struct __pyx_vtabstruct_(\w+) __pyx_base;", self.method_tables.get(cls, ""))
        return [cls, *self.lineage(base[1])] if base else [cls]

    @cached_property
    def functions(self) -> dict[str, range]:
        """The body of each ``cdef`` function, without the code that handles its errors."""
        bodies = {}
        for first, line in enumerate(self.lines):
            if line.endswith(") {") and (match := _FUNCTION.match(line)):
                body = self.block(first)
                exits = (number for number in body if self.lines[number] == "  /* function exit code */")
                bodies[match[1]] = range(first, next(exits, body.stop))
        return bodies

    def parameters(self, function: str) -> list[str]:
        declarations = split_arguments(self.lines[self.functions[function].start].partition(f"{function}(")[2])
        return [re.split(r"[ *]", declaration)[-1] for declaration in declarations]

    def methods(self, *names: str) -> list[str]:
        """Every class's methods with these names."""
        return [name for name in self.functions if self.method_name(name) in names]

    def _qualified(self, function: str) -> tuple[str, str]:
        """A method's class and its own name, as the source spells them. In C, each scope follows its length."""
        rest, scope = function.partition("_f_")[2], ""
        while match := re.match(r"\d+", rest):
            end = match.end() + int(match[0])
            scope, rest = rest[match.end() : end], rest[end + 1 :]
        return (scope if "__pyx_v_self" in self.lines[self.functions[function].start] else ""), rest

    def class_name(self, function: str) -> str:
        return self._qualified(function)[0]

    def method_name(self, function: str) -> str:
        owner, name = self._qualified(function)
        return name if owner else ""

    def owner(self, method: str) -> str:
        """The C name of a method's class, which lacks the length before its last part."""
        cls, name = self._qualified(method)
        return method.removeprefix("__pyx_f_").removesuffix(f"{len(cls)}{cls}_{name}") + cls

    def title(self, function: str) -> str:
        return ".".join(filter(None, self._qualified(function)))

    def _callees(self, line: str) -> list[str]:
        names = [name for name in _DIRECT_CALL.findall(line) if name in self.functions]
        for method in VIRTUAL_CALL.findall(line):
            names += self.methods(method.removeprefix("__pyx_"))  # the prefix of a name that C reserves
        return names

    def reached(self, span: range) -> list[range]:
        """``span``, and the bodies of all the functions that it may come to call."""
        spans = [span]
        for caller in spans:
            for _, line in self.code(caller):
                for name in self._callees(line):
                    if self.functions[name] not in spans:
                        spans.append(self.functions[name])
        return spans
