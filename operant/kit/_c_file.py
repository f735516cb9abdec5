"""Finds hooks, loops and .pyx lines in the C that Cython writes."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterable
from functools import cached_property

Place = tuple[str, int]

_MARKER = re.compile(r'\s*/\* "(.+)":(\d+)$')
_FUNCTION = re.compile(r"(?:static )?[\w *]+?\b(__pyx_(?:fuse_\w+?__pyx_)?f_\w+)\(.*\) \{$")
_DIRECT_CALL = re.compile(r"\b(__pyx_(?:fuse_\w+?__pyx_)?f_\w+)\(")
VIRTUAL_CALL = re.compile(
    r"(?:__pyx_vtabstruct_(\w+) \*\)[^()]*__pyx_vtab\)|__pyx_vtabptr_(\w+))->(?:__pyx_base\.)*(\w+)\("
)


class CFile:
    """Lines count from 1, as compilers do."""

    def __init__(self, text: str) -> None:
        self.lines = ["", *text.split("\n")]

    @cached_property
    def _markers(self) -> list[tuple[int, Place]]:
        found = ((number, _MARKER.match(line)) for number, line in enumerate(self.lines))
        return [(0, ("", 0)), *((number, (match[1], int(match[2]))) for number, match in found if match)]

    def place(self, number: int) -> Place:
        """The source file and line that a line of C came from, or line 0 if it came from none."""
        return self._markers[bisect.bisect_right(self._markers, number, key=lambda marker: marker[0]) - 1][1]

    def code(self, span: range) -> Iterable[tuple[int, str]]:
        """The lines of ``span``, without those that quote the source."""
        return ((number, self.lines[number]) for number in span if not self.lines[number].startswith(" *"))

    def block(self, first: int) -> range:
        """The lines from one that opens a brace to the one that closes it."""
        depth = 0
        for number, line in self.code(range(first, len(self.lines))):
            bare = re.sub(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|/\*.*?(?:\*/|$)""", "", line)
            depth += bare.count("{") - bare.count("}")
            if depth <= 0:
                return range(first, number + 1)
        return range(first, len(self.lines))

    @cached_property
    def functions(self) -> dict[str, range]:
        """The body of each ``cdef`` function, without the code that handles its errors."""
        bodies = {}
        for first, line in enumerate(self.lines):
            if match := _FUNCTION.match(line):
                body = self.block(first)
                exits = (number for number in body if self.lines[number] == "  /* function exit code */")
                bodies[match[1]] = range(first, next(exits, body.stop))
        return bodies

    def methods(self, *names: str) -> list[str]:
        """The C names of every class's methods with these names."""
        return [name for name in self.functions if self.method_name(name) in names]

    def _qualified(self, function: str) -> tuple[str, str]:
        """A method's class and its own name. Each enclosing name is written after its length."""
        rest, scope = function.partition("_f_")[2], ""
        while match := re.match(r"\d+", rest):
            end = match.end() + int(match[0])
            scope, rest = rest[match.end() : end], rest[end + 1 :]
        return (scope if "*__pyx_v_self" in self.lines[self.functions[function].start] else ""), rest

    def class_name(self, function: str) -> str:
        return self._qualified(function)[0]

    def method_name(self, function: str) -> str:
        owner, name = self._qualified(function)
        return name if owner else ""

    def title(self, function: str) -> str:
        return ".".join(filter(None, self._qualified(function)))

    def _callees(self, line: str) -> list[str]:
        names = [name for name in _DIRECT_CALL.findall(line) if name in self.functions]
        for static, named, method in VIRTUAL_CALL.findall(line):
            own = f"__pyx_f_{static or named}_{method}"
            names += [own] if own in self.functions else self.methods(method)
        return names

    def reached(self, span: range) -> list[range]:
        """``span``, and the bodies of all the functions that it may come to call."""
        spans = [span]
        for caller in spans:
            for _, line in self.code(caller):
                for name in self._callees(line):
                    spans += [] if self.functions[name] in spans else [self.functions[name]]
        return spans

    def loops(self, span: range) -> list[range]:
        return [self.block(number) for number, line in self.code(span) if re.match(r" +(for|while) \(.*\{$", line)]
