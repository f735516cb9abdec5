"""Reads AddressSanitizer's report, and words it in terms of the kernel's own lines."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

from operant.kit._checking.outcomes import Fault
from operant.kit._compiling.sources import Sources

_INDEX = "Clip the index or the length, or test it first. A negative index does not count from the end."
_FREED = "Keep a Python reference to the array for as long as the pointer is used, or use a memoryview."
_LOCAL = "A local array lasts only until its function returns. Declare it in the caller, and pass it in."
# By the start of AddressSanitizer's name for the error: what happened, and the remedy.
_ERRORS = {
    "stack-buffer": ("A pointer goes outside a local C array", _INDEX),
    "global-buffer": ("A pointer goes outside a module-level C array", _INDEX),
    "heap-buffer": ("A pointer goes outside its array's memory", _INDEX),
    "heap-use-after-free": ("Memory is used after it was freed", _FREED),
    "stack-use-after": ("A local is used after its function has returned", _LOCAL),
    "stack-overflow": (
        "The stack overflows",
        "Move a large local array to `reserve_workspace`, and end any recursion.",
    ),
    "memcpy-param-overlap": ("`memcpy` is given ranges that overlap", "Use `memmove`."),
    "FPE": ("An integer is divided by zero", "Test the divisor first. C has no ZeroDivisionError."),
    "SEGV": ("A null or stray pointer is followed", "Give each pointer its value before it is used. " + _INDEX),
}
_FRAME = re.compile(r"^ +#\d+ 0x\w+ +(?:in (\S+) )?(.*)", re.M)


def sanitizer_fault(stderr: str, modules: Collection[Sources]) -> Fault | None:
    """The error that AddressSanitizer reported in compiled Cython, if it did."""
    error = re.search(r"ERROR: AddressSanitizer: (?:attempting )?([\w-]+).*?(?:\n\n|\Z)", stderr, re.S)
    frames = _FRAME.findall(error[0]) if error else []
    # Without a symbolizer a frame has only its library, which the cache names by a digest.
    if not error or not any("__pyx_" in function or re.search(r"\w{64}\.so", place) for function, place in frames):
        return None
    usual = f"AddressSanitizer reports a {error[1]}", "Look at how the memory on that line is allocated and freed."
    what, remedy = next((texts for start, texts in _ERRORS.items() if error[1].startswith(start)), usual)
    places = [place for _, text in frames if (place := _own_place(text, modules))]
    # The innermost line, and the first in the .pyx file if that one is in a header.
    shown = dict.fromkeys(places[:1] + [place for place in places if ".pyx:" in place][:1])
    where = f" at {', called from '.join(shown)}" if shown else ""
    access = re.search(r"^(READ|WRITE) of size (\d+)", error[0], re.M)
    return Fault(f"{what}{where}" + (f", in a {access[1].lower()} of {access[2]} bytes." if access else "."), remedy)


def _own_place(frame: str, modules: Collection[Sources]) -> str | None:
    if match := re.fullmatch(r"(.+?):(\d+)(?::\d+)?", frame):
        for sources in modules:
            if (file := sources.relative(match[1])) in sources.files:
                return f"{os.path.normpath(file)}:{match[2]}"
    return None
