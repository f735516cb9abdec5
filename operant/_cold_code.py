"""Marks the functions in Cython's C on which the optimizer's time is wasted. They are three quarters of the package.

Start-up code runs once for a module or an object. Glue spends its time in calls to Python, which no optimizer speeds
up. Whatever has a loop of numbers, needs no Python or may be inlined keeps the build's full effort.

A mark changes no result, and one that is missing costs only time in the build.
"""

from __future__ import annotations

import re

# What the marks expand to. Clang cannot lower its effort for one function, except to nothing.
GCC_MACROS = [
    ("CYTHON_SMALL_CODE", '__attribute__((optimize("O0")))'),  # Cython's own mark for a module's start-up
    ("OPERANT_START_UP", '__attribute__((optimize("Og")))'),
    ("OPERANT_GLUE", '__attribute__((optimize("O1")))'),
]
CLANG_MACROS = [("CYTHON_SMALL_CODE", "__attribute__((optnone))"), ("OPERANT_START_UP", ""), ("OPERANT_GLUE", "")]
NO_MACROS = [("OPERANT_START_UP", ""), ("OPERANT_GLUE", "")]

_MARK = re.compile(r"^static (?:OPERANT_START_UP|OPERANT_GLUE) ", re.M)
_DEFINITION = re.compile(r"^static ([^;=(\n]*?)\b(__[Pp]yx_\w+)(\([^;{}]*\)\s*\{\n.*?^\})", re.M | re.S)

_OURS = re.compile(r"__pyx_(fuse_\w+?)?(f|pf|pw|gb)_")  # not one of Cython's own helpers
_START_UP = re.compile(
    r"__pyx_p[fw]_.*(__init__|__cinit__|__repr__|\drender)$|__pyx_tp_(new|init|dealloc|clear|traverse|vectorcall)"
    r"|__Pyx_(modinit_|Import|Export|AddTraceback|CreateCode|GetBuiltinName|.*Vtable)|__pyx_\w+_code_object$"
)
_USES_PYTHON = "\n  __Pyx_RefNannyDeclarations\n"
_LOOP = re.compile(r"^ +(for \(__pyx_[tv]_\w+ = |while \(1\)|#pragma omp )", re.M)


def _mark(prefix: str, name: str, body: str) -> str:
    if "INLINE" in prefix or "CYTHON_SMALL_CODE" in prefix:
        return ""
    if _START_UP.match(name):
        return "OPERANT_GLUE " if _LOOP.search(body) else "OPERANT_START_UP "
    if _OURS.match(name) and (_USES_PYTHON not in body or _LOOP.search(body)):
        return ""
    return "OPERANT_GLUE "


def mark_cold_code(text: str) -> str:
    """The C with the marks exactly where they belong, whatever it had before. Every line keeps its number."""
    unmarked = _MARK.sub("static ", text)
    return _DEFINITION.sub(lambda found: f"static {_mark(*found.groups())}{''.join(found.groups())}", unmarked)
