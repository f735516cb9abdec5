"""Marks the functions in Cython's C on which the optimizer's time is wasted. They are three quarters of the package.

Start-up code runs once for a module or an object. Glue spends most of its time in calls to Python, which no optimizer
speeds up. Whatever needs no Python, or has a loop that needs none, keeps the build's full effort.

A mark changes no result, and one that is missing costs only time in the build.
"""

from __future__ import annotations

import re

# A small batch's step is mostly glue. In these folders and files of the package, glue is worth some effort.
CALLED_OFTEN = (
    *("_cyutility", "_utils/", "adapters/", "vector/"),
    *("engine/_runtime/", "engine/commands", "orbital/_kernels/"),
)
# In these files, the glue that every step passes through is worth the full effort.
CALLED_AT_EVERY_STEP = (
    *("vector/_backend", "vector/_engine_env"),
    *(f"engine/_runtime/{name}" for name in ("actions", "outputs", "pool", "scheduler")),
)
# Without these, Cython writes plain calls to Python in place of long shortcuts.
_SHORTCUTS = "UNPACK_METHODS", "USE_DICT_VERSIONS", "USE_PYLONG_INTERNALS", "VECTORCALL_TPNEW"

NO_MACROS = dict.fromkeys(["OPERANT_START_UP", "OPERANT_START_UP_LOOP", "OPERANT_GLUE", "OPERANT_INNER_GLUE"], "")

_MARK = re.compile(rf"\nstatic (?:{'|'.join(NO_MACROS)}) ")
_DEFINITION = re.compile(r"\nstatic ([^;=(\n]*?)\b(__[Pp]yx_\w+)(\([^;{}]*\)[^;{}]*\{\n(?:(?!\}).*\n)*)")

_OURS = re.compile(r"__pyx_(fuse_\w+?)?(f|pf|pw|gb)_")  # not one of Cython's own helpers
_START_UP = re.compile(
    r"__pyx_p[fw]_.*(__init__|__cinit__|__repr__|\drender)$|__pyx_tp_(new|init|dealloc|clear|traverse|vectorcall)"
    r"|__Pyx_(modinit_|Import|Export|AddTraceback|CreateCode|GetBuiltinName|.*Vtable)|__pyx_\w+_code_object$"
)
_INNER = re.compile(r"__pyx_f_|__pyx_p[fw]_.*\dstep$")  # `cdef`, or `step` itself
_USES_PYTHON = "\n  __Pyx_RefNannyDeclarations\n"
_LOOP = re.compile(r"\n( +)(?:for \(__pyx_[tv]_\w+ = |while \(1\))")
_LONG_HELPER = 600  # characters, beyond which inlining one of Cython's helpers for objects gains little


def macros(module: str, compiler: str) -> dict[str, str]:
    """What the marks stand for in a module. ``CYTHON_SMALL_CODE`` is Cython's own, for a module's start-up."""
    path = module.partition(".")[2].replace(".", "/")
    is_busy = path.startswith(CALLED_OFTEN)
    found = {} if is_busy else {f"CYTHON_{name}": "0" for name in _SHORTCUTS}
    if "clang" in compiler.lower():  # it cannot lower its effort for one function, except to nothing
        return found | NO_MACROS | {"CYTHON_SMALL_CODE": "__attribute__((optnone))"}
    levels = {
        "CYTHON_SMALL_CODE": "O0",
        "OPERANT_START_UP": "Og" if is_busy else "O0",
        "OPERANT_START_UP_LOOP": "O1",
        "OPERANT_GLUE": "O1" if is_busy else "O0",
    }
    if path not in CALLED_AT_EVERY_STEP:
        levels["OPERANT_INNER_GLUE"] = levels["OPERANT_GLUE"]
    return found | NO_MACROS | {mark: f'__attribute__((optimize("{level}")))' for mark, level in levels.items()}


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
        return "OPERANT_START_UP_LOOP " if _has_plain_loop(body) else "OPERANT_START_UP "
    if _OURS.match(name):
        is_glue = _USES_PYTHON in body and "INLINE" not in prefix and not _has_plain_loop(body)
    else:
        is_glue = "INLINE" not in prefix or (len(body) > _LONG_HELPER and "PyObject" in body)
    if not is_glue:
        return ""
    return "OPERANT_INNER_GLUE " if "INLINE" in prefix or _INNER.match(name) else "OPERANT_GLUE "


def mark_cold_code(text: str) -> str:
    """The C with the marks exactly where they belong, whatever it had before. Every line keeps its number."""
    unmarked = _MARK.sub("\nstatic ", text)
    return _DEFINITION.sub(lambda found: f"\nstatic {_mark(*found.groups())}{''.join(found.groups())}", unmarked)
