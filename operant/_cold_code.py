"""Marks the functions in Cython's C on which the optimizer's time is wasted. They are three quarters of the package.

Start-up code runs once for a module or an object. Glue spends its time in calls to Python, which no optimizer speeds
up. Whatever needs no Python, or has a loop that needs none, keeps the build's full effort.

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
_DEFINITION = re.compile(r"^static ([^;=(\n]*?)\b(__[Pp]yx_\w+)(\([^;{}]*\)[^;{}]*\{\n(?:(?!\}).*\n)*)", re.M)

_OURS = re.compile(r"__pyx_(fuse_\w+?)?(f|pf|pw|gb)_")  # not one of Cython's own helpers
_START_UP = re.compile(
    r"__pyx_p[fw]_.*(__init__|__cinit__|__repr__|\drender)$|__pyx_tp_(new|init|dealloc|clear|traverse|vectorcall)"
    r"|__Pyx_(modinit_|Import|Export|AddTraceback|CreateCode|GetBuiltinName|.*Vtable)|__pyx_\w+_code_object$"
)
_USES_PYTHON = "\n  __Pyx_RefNannyDeclarations\n"
_LOOP = re.compile(r"\n( +)(?:for \(__pyx_[tv]_\w+ = |while \(1\))")
_LONG_HELPER = 600  # characters, beyond which inlining one of Cython's helpers for objects gains little


def _has_plain_loop(body: str) -> bool:
    """Whether there is a loop in which nothing can raise, and which therefore makes no call to Python."""
    for loop in _LOOP.finditer(body):
        inside = body[loop.end() :].partition(f"\n{loop[1]}}}")[0]
        if "__PYX_ERR(" not in inside:
            return True
    return False


def _mark(prefix: str, name: str, body: str) -> str:
    if "CYTHON_SMALL_CODE" in prefix:
        return ""
    if _START_UP.match(name):
        return "OPERANT_GLUE " if _has_plain_loop(body) else "OPERANT_START_UP "
    if _OURS.match(name):
        is_glue = _USES_PYTHON in body and "INLINE" not in prefix and not _has_plain_loop(body)
    else:
        is_glue = "INLINE" not in prefix or (len(body) > _LONG_HELPER and "PyObject" in body)
    return "OPERANT_GLUE " if is_glue else ""


def mark_cold_code(text: str) -> str:
    """The C with the marks exactly where they belong, whatever it had before. Every line keeps its number."""
    unmarked = _MARK.sub("static ", text)
    return _DEFINITION.sub(lambda found: f"static {_mark(*found.groups())}{''.join(found.groups())}", unmarked)
