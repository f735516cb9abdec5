"""What a kernel's C, and the compiler's remarks on it, say about its loops and the GIL."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, TypedDict

from operant._utils.c_file import VIRTUAL_CALL, CFile
from operant._utils.modules import picklable
from operant.kit._compiling.sources import Sources

HOOKS = ("reset", "step", "observe", "derive")

_REMARK = re.compile(r"^(.+?):(\d+):\d+: +(optimized|missed|remark|warning): +(.*)", re.M)
_LIBM = (
    r"\b((?:a?(?:sin|cos|tan)h?|sincos|atan2|exp2?|expm1|log(?:2|10|1p)?|pow|cbrt|hypot|fmod|remainder|erfc?|[lt]gamma"
    r"|fmin|fmax|l?l?round)f?|[dl]?rand(?:48|om)?)\("
)
# A float that is compared with a whole number is not really converted: the compiler narrows the number.
_HARMLESS = r"[<>=] -?\d+\.0\)|\(-?\d+\.0 [<>=!]"
_EXIT = r"goto __pyx_L(0|\d+_break);"
# Not counting the error path that `_build/translation.py` adds to a bounds-checked build.
_GIL = r"(?<!gil = )PyGILState_Ensure\(\)|if \(unlikely\(__Pyx_ErrOccurredWithGIL\(\)\)\)"
_CIMPORT = re.compile(r'__pyx_t_\d+ = PyImport_ImportModule\("([\w.]+)"\)')
_NO_KERNEL_CODE = {"numpy", "operant._cyutility", *sys.stdlib_module_names}
_ADVICE = {
    "control flow": "Replace each `if` statement with an expression, `a if c else b`, where a and b are locals, and "
    "write `&` and `|` for `and` and `or`.",
    "nest": "Only innermost loops vectorize. Put the loop over worlds inside, or give the inner loop a constant count.",
    "": "Look for an index that depends on data, a store inside an `if`, or a function that is not `cdef inline`.",
}


@picklable
@dataclass(frozen=True)
class Loop:
    """One loop that runs in ``step`` or ``observe``.

    Attributes
    ----------
    file, line, source
        Where it starts, and that line's text.
    function : str
        Such as ``"CartPole.step"``.
    vectorized : bool
    verdict : str
        How wide the vectors are, or why there are none.
    advice : str
        What usually helps, or nothing.
    hook : str
        ``"step"`` or ``"observe"``, whichever reaches it.
    """

    file: str
    line: int
    source: str
    function: str
    vectorized: bool
    verdict: str
    advice: str = ""
    hook: str = ""


class Analysis(TypedDict):
    """What is known of one class, in a form that JSON can hold."""

    loops: list[dict[str, Any]]  # the fields of each Loop in `step` and `observe`
    gil: list[list[str]]  # a hook or a method that one calls, and a "file:line" at which it takes the GIL
    cimports: list[str]  # the compiled modules, Operant's engine aside, whose classes or functions its module uses


def analyse(c_file: CFile, remarks: str, sources: Sources) -> dict[str, Analysis]:
    """The analysis of each class that has `cdef` methods, by its name."""
    analyser = _Analyser(c_file, remarks, sources)
    cimports = _cimported_modules(c_file)
    classes: dict[str, Analysis] = {
        name: {"loops": [], "gil": [], "cimports": cimports}
        for name in map(c_file.class_name, c_file.functions)
        if name
    }
    for hook in (name for name in c_file.functions if _is_called_from_outside(c_file, name)):
        record = classes[c_file.class_name(hook)]
        spans = c_file.reached(c_file.functions[hook])
        name = c_file.method_name(hook)
        record["gil"] += [[name, where] for where in analyser.places(_GIL, spans)]
        if name in ("step", "observe"):
            record["loops"] += [asdict(replace(loop, hook=name)) for loop in analyser.loops(spans)]
    return classes


def _is_called_from_outside(c_file: CFile, function: str) -> bool:
    """Whether it is a hook, or overrides a method of a base in another module, which that base's hooks may call."""
    if not (name := c_file.method_name(function)):
        return False
    owner = c_file.owner(function)
    module = owner.removesuffix(c_file.class_name(function))
    bases = (base for base in c_file.lineage(owner) if not base.startswith(module))
    return name in HOOKS or any(f"(*{name})(" in c_file.method_tables[base] for base in bases)


def _cimported_modules(c_file: CFile) -> list[str]:
    names = dict.fromkeys(_CIMPORT.findall(c_file.text))
    return [name for name in names if not name.startswith("operant.engine.") and name not in _NO_KERNEL_CODE]


class _Analyser:
    """Matches the compiler's remarks to loops. Loops and functions are ranges of lines of C."""

    def __init__(self, c_file: CFile, remarks: str, sources: Sources) -> None:
        self.c_file, self.sources = c_file, sources
        self.all_loops = [loop for body in c_file.functions.values() for loop in c_file.loops(body)]
        self.remarks: dict[range, list[str]] = {}  # by loop
        promotions: Counter[int] = Counter()
        failed = None  # GCC gives the reason after the refusal, often at a line of some header
        for file, number, kind, message in _REMARK.findall(remarks):
            line = int(number) if file.startswith("module.c") else 0
            if kind == "warning":
                promotions[line] += "double-promotion" in message
            elif message.startswith("couldn't vectorize"):
                failed = self._innermost(line)
                self.remarks.setdefault(failed, [])
            elif kind == "missed" and failed is not None:
                self.remarks[failed].append(message)
                failed = None
            elif kind == "remark" or message.startswith("loop vectorized"):
                self.remarks.setdefault(self._innermost(line), []).append(re.sub(r" \[-Rpass.*", "", message))
        self.promotions = [n for n in promotions if promotions[n] > len(re.findall(_HARMLESS, c_file.lines[n]))]

    def _innermost(self, line: int) -> range:
        return min((loop for loop in self.all_loops if line in loop), key=len, default=range(0))

    def _where(self, number: int) -> str:
        file, line = self.c_file.place(number)
        return f"{self.sources.relative(file)}:{line}"

    def places(self, pattern: str, spans: Iterable[range]) -> list[str]:
        lines = (number for span in spans for number, line in self.c_file.code(span) if re.search(pattern, line))
        return list(dict.fromkeys(map(self._where, lines)))

    def loops(self, spans: list[range]) -> Iterable[Loop]:
        for function, body in self.c_file.functions.items():
            if body not in spans:
                continue
            for loop in self.c_file.loops(body):
                if judged := self._judge(loop):
                    file, line = self.c_file.place(loop.start)
                    file = self.sources.relative(file)
                    yield Loop(file, line, self.sources.quote(file, line), self.c_file.title(function), *judged)

    def _judge(self, loop: range) -> tuple[bool, str, str] | None:
        """``None`` if the compiler said nothing, having unrolled the loop. An independent loop is always judged."""
        remarks, spans = self.remarks.get(loop), self.c_file.reached(loop)
        verdict = describe_vectors(remarks or ())
        # Clang counts a loop as vectorized even if it then calls the C library once for each lane.
        if verdict and not self.places(_LIBM, spans):
            mixed = dict.fromkeys(self._where(n) for n in sorted(self.promotions) if any(n in span for span in spans))
            advice = (
                f"A float32 is converted to a double at {', '.join(mixed)}, so each vector holds half as many values. "
                "A literal such as 0.5 or 2 is a double here, and so is an undeclared local that is assigned twice. "
                "Declare them with `cdef const float` and `cdef float`."
            )
            return True, verdict, advice if mixed else ""
        if remarks is None and "ivdep" not in self.c_file.lines[loop.start - 2]:
            return None
        return False, *self._why_not(loop, spans, remarks)

    def _why_not(self, loop: range, spans: list[range], remarks: list[str] | None) -> tuple[str, str]:
        inner = [
            other for span in spans for other in self.c_file.loops(span) if other != loop and other in self.remarks
        ]
        code = "\n".join(line for span in spans for _, line in self.c_file.code(span))
        if self.places("RaiseBufferIndexError", spans):
            return "not vectorized: it has bounds checks", "Build without OPERANT_BOUNDS_CHECKS for speed."
        if gil := self.places(_GIL, spans):
            return (
                f"not vectorized: it takes the GIL at {gil[0]}",
                "Declare each function that it calls `noexcept nogil`.",
            )
        if inner:
            return f"not vectorized: it contains the loop at {self._where(inner[0].start)}", _ADVICE["nest"]
        if call := re.search(_LIBM, code):
            return (
                f"not vectorized: it calls the C library's {call[1]} at {self.places(_LIBM, spans)[0]}",
                "Take functions from operant.engine.maths32 or maths64, and write `x * x` for `x ** 2`.",
            )
        if call := VIRTUAL_CALL.search(code):
            return f"not vectorized: it calls the method {call[1]}", f"Declare {call[1]} with `cdef inline`."
        own_lines = [range(n, n + 1) for n in loop if self._innermost(n) == loop]
        if exits := self.places(_EXIT, own_lines):
            return (
                f"not vectorized: it exits early at {exits[0]}",
                "Remove `break` and `return`: compute every case, and choose with `a if c else b`.",
            )
        if remarks is None:
            return "not vectorized, or replaced by a copy: the compiler made no remark on it", ""
        reason = describe_obstacle(remarks)
        return f"not vectorized: {reason}", next(advice for sign, advice in _ADVICE.items() if sign in reason)


def describe_obstacle(remarks: Iterable[str]) -> str:
    """The compiler's first reason for not vectorizing a loop, without its own notation for the code."""
    for text in remarks:
        reason = re.sub(r"^(loop )?not vectorized[:, ]*", "", text).partition(": ")[0].rstrip(".")
        if access := re.match(r"not suitable for (gather|scatter)", reason):
            return f"it {'reads' if access[1] == 'gather' else 'writes'} at an index that depends on data"
        if re.match(r"no vectype for stmt|relevant stmt not supported", reason):
            return "the compiler has no vector form for one of its statements"
        if reason:
            return reason
    return "the compiler gave no reason"


def describe_vectors(remarks: Iterable[str]) -> str:
    """The verdict on a loop that GCC's or Clang's remarks say is vectorized, or else nothing."""
    text = "\n".join(remarks)
    if re.search(r"using variable length vectors|vectorization width: vscale", text):
        return "vectorized, as wide as the CPU's scalable vectors"
    if lanes := re.findall(r"vectorization width: (\d+)", text):
        return f"vectorized, {max(map(int, lanes))} at a time"
    width = max(map(int, re.findall(r"using (\d+) byte", text)), default=0)
    if not width:
        return ""
    return f"vectorized, {8 * width} bits wide ({width // 4} float32 or {width // 8} float64 at a time)"
