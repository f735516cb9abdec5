"""The lines on which C's arithmetic may give another answer than Python's."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterable
from typing import NamedTuple

SILENCER = re.compile(r"#.*\boperant:\s*c-arithmetic\b")

_FROM = "from operant.engine.arithmetic"
_SAY_SO = "If neither can be, declare the field with `low=0`, or add a test such as `assert width > 0` to __init__."
ADVICE = {
    "integer /": (
        "/",
        "`/` of two integers drops the fraction, so 1 / 2 is 0.",
        f"Make one side a float, as in `<double>a / b`, or cimport `divide` {_FROM}. For a whole number, write `//`.",
    ),
    "integer //": (
        "//",
        "`//` of integers rounds towards zero, so with a = -7, a // 2 is -3 where Python gives -4.",
        f"If a side can be negative, cimport `floor_divide` {_FROM}. {_SAY_SO}",
    ),
    "float //": (
        "//",
        "`//` of floats rounds the quotient first, so 1.0 // 0.1 is 10 where Python gives 9.",
        f"Write `floor(a / b)` if that is what you mean, or cimport `floor_divide` {_FROM}.",
    ),
    "float //=": (
        "//",
        "`//=` on an element of a float memoryview divides without rounding down.",
        f"Write `x[i] = floor_divide(x[i], b)`, and cimport `floor_divide` {_FROM}.",
    ),
    "%": (
        "%",
        "`%` takes the sign of its left side, so with a = -1, a % 5 is -1 where Python gives 4.",
        f"If a side can be negative, cimport `modulo` {_FROM}. {_SAY_SO}",
    ),
    "integer **": (
        "**",
        "`**` of two integers is an integer, so with n = -1, 2 ** n is 0 where Python gives 0.5.",
        f"If the exponent can be negative, make the base a float, or cimport `power` {_FROM}.",
    ),
    "unread": (
        "",
        "Operant could not analyse this file's arithmetic, perhaps because this Cython is newer than it knows.",
        "Check each `/`, `//`, `%` and `**` yourself, since they follow C's rules.",
    ),
    "negative index": (
        "[]",
        "A negative index does not count from the end: it reaches memory outside the array.",
        "Count from the start, as in `a[a.shape[0] - 1]`.",
    ),
}


class ArithmeticWarning(UserWarning):
    """A line of a .pyx file may give a different answer in C than it would in Python.

    The operators on C numbers follow C's rules, as docs/guides/cython.md explains. ``operant.load`` warns about each
    such line in the file, in its includes and in the .pxd files that it cimports. A worker that receives a pickled
    kernel does not warn again.

    To accept one line, end it with ``# operant: c-arithmetic``. To accept them all, filter this category with Python's
    ``warnings`` module.

    | Operation | It is reported | To get Python's answer |
    |---|---|---|
    | ``a / b`` of integers | Unless the result is cast straight to an integer | ``divide(a, b)`` |
    | ``a // b`` of integers | If an operand may be negative | ``floor_divide(a, b)`` |
    | ``a // b`` of floats | Unless ``b`` is a constant power of two | ``floor_divide(a, b)`` |
    | ``a % b`` | If an operand may be negative | ``modulo(a, b)`` |
    | ``a ** b`` of integers | If ``b`` may be negative | ``power(a, b)`` |
    | ``row[-1]`` | If the negative index is a literal | ``row[row.shape[0] - 1]`` |

    The four functions are cimported from ``operant.engine.arithmetic``. Operant knows that these values are never
    negative:

    - Constants, ``range`` indices, shapes, ``abs(x)``, ``self.tick(i)``, the field of ``turns()``, and random numbers
      drawn between such bounds.
    - Unsigned values. Their differences do not count, since they wrap around where Python's would be negative.
    - Actions of a ``Discrete(n)`` or ``MultiDiscrete(n)`` space that is written out in the call to
      ``super().__init__``.
    - A field that is declared with a literal bound such as ``low=0``, until the same function stores a value in it that
      may be negative.
    - A local variable after a test such as ``if n > 0:``, ``assert n > 0`` or ``if size < 1: raise ...``.
    - Sums, products and quotients of those, and attributes, arguments and return values that only ever receive them.

    ``a % 2 == 0`` and ``(a % n + n) % n`` mean the same in both languages, and are not reported. Overflow is never
    reported, so remember that a C ``int`` ends at 2³¹ − 1.
    """


class Arithmetic(NamedTuple):
    """One operator on one line. ``file`` is relative to the .pyx file's folder."""

    file: str
    line: int
    source: str
    operator: str
    problem: str
    remedy: str

    @classmethod
    def of(cls, kind: str, file: str, line: int, source: str) -> Arithmetic:
        operator, problem, remedy = ADVICE[kind]
        remedy += " If the line is right as it is, end it with `# operant: c-arithmetic`."
        return cls(file, line, source, operator, problem, remedy)


def warn(findings: Iterable[Arithmetic], origin: str) -> None:
    """Each warning points at its own line of the file, and a process shows it once unless the filters say more."""
    for found in findings:
        path = os.path.normpath(os.path.join(os.path.dirname(origin), found.file))
        message = f"{os.path.basename(path)}:{found.line}: {found.problem} {found.remedy}"
        shown = vars(sys.modules[__name__]).setdefault("__warningregistry__", {})
        warnings.warn_explicit(message, ArithmeticWarning, path, found.line, registry=shown)
