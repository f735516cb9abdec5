"""A small kernel whose hints are known, to try a Cython that we have not tested.

Most of our patterns look for a reason to leave a hint out. One that no longer matched would go unnoticed in any
other file, and give wrong values.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from Cython.Compiler import Main

from operant._build.loop_hints import add_hints
from operant._utils.c_file import CFile, UnknownCythonError

TESTED_VERSIONS = ("3.1.0", "3.2.9", "3.3.2")
FILE_NAME = "operant_sample.pyx"

SAMPLE = """\
from operant.engine.kernel cimport Kernel

cdef class Sound(Kernel):
    cdef float[::1] x
    cdef int total

    cdef void step(self, RANGE:  # restrict
        self.helper(start, stop)
        LOOP  # hinted

    cdef inline void helper(self, RANGE:  # restrict
        LOOP  # hinted

    cdef void observe(self, RANGE:  # restrict
        start += 1
        LOOP

    cdef void derive(self, RANGE:
        self.total = self.total // stop

cdef class Scratch(Kernel):
    cdef float[::1] x
    cdef float[::1] unassigned

    cdef void step(self, RANGE:  # restrict
        (<float*>self.workspace(start))[0] = 1
        LOOP

    cdef void observe(self, RANGE:  # restrict
        cdef float counts[8]
        counts[<int>self.x[0]] = 1
        LOOP

    cdef void derive(self, RANGE:
        with gil:
            print(self.unassigned[start])

cdef class Aliased(Kernel):
    cdef int single, copy
    cdef int pair[2]

    def __init__(self):
        cdef int* pointer = &self.single
        self.copy = pointer[0]

    cdef int through_address(self) noexcept nogil:
        return self.single

    cdef int through_array(self) noexcept nogil:
        return self.pair[0]

    cdef int directly(self) noexcept nogil:  # restrict
        return self.copy

    cdef int with_the_gil(self):
        return len(str(self))
""".replace("RANGE", "Py_ssize_t start, Py_ssize_t stop) noexcept nogil")
SAMPLE = re.sub(r"( +)LOOP(.*)", r"\1for i in range(start, stop):\2\n\1    self.x[i] += 1", SAMPLE)


def translate_sample(folder: Path, directives: dict[str, Any], include_path: list[str]) -> str:
    """Its C. This avoids ``cythonize``, which would keep the search path for the modules that follow."""
    source = folder / FILE_NAME
    source.write_text(SAMPLE, encoding="utf-8")
    result = Main.compile(str(source), compiler_directives=directives, include_path=include_path)
    if result.num_errors:
        raise UnknownCythonError("it refuses a sample kernel")
    return Path(result.c_file).read_text(encoding="utf-8")


def check_hints(text: str) -> None:
    """Refuse this Cython unless the sample's C gets the hints that its comments name, and no others."""
    c_file = CFile(add_hints(text, has_pxd=False))
    for mark, hint in ("# hinted", "#pragma GCC ivdep"), ("# restrict", "*__restrict __pyx_v_self"):
        wanted = {number for number, line in enumerate(SAMPLE.split("\n"), 1) if line.endswith(mark)}
        places = (c_file.place(number) for number, line in enumerate(c_file.lines) if hint in line)
        found = {number for file, number in places if file.endswith(FILE_NAME)}
        if found != wanted:
            raise UnknownCythonError(f"a sample kernel gets `{hint}` at lines {sorted(found)}, not {sorted(wanted)}")
