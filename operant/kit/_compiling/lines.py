"""Makes a debugger, or a sanitizer's report, name lines of the .pyx file in place of the generated C's."""

from __future__ import annotations

import functools
import os
import re

from operant._utils.c_file import CFile
from operant.kit._compiling.sources import Sources

_FUNCTION = re.compile(r"(?:static )?[\w *]+?\b__pyx_(?:fuse_\w+?__pyx_)?(?:p?f|gb)_\w+\(.*\) \{$")


def with_source_lines(text: str, name: str, sources: Sources) -> str:
    """The C file ``name``, with a ``#line`` before each line of each function that came from the sources."""

    @functools.cache
    def path(file: str) -> str:
        installed = (os.path.join(folder, file) for folder in sources.search_path if file not in sources.files)
        beside = os.path.join(os.path.dirname(sources.origin), sources.relative(file))
        return os.path.normpath(next(filter(os.path.isfile, installed), beside))

    c_file = CFile(text)
    lines = list(c_file.lines)
    for first in (number for number, line in enumerate(c_file.lines) if _FUNCTION.match(line)):
        body = c_file.block(first)
        for number, code in c_file.code(body):
            file, line = c_file.place(number)
            if line and code.strip() and not lines[number].startswith("*/") and not lines[number - 1].endswith("\\"):
                lines[number] = f"#line {line} {_quoted(path(file))}\n{lines[number]}"
        lines[body[-1]] += f"\n#line {body.stop} {_quoted(name)}"
    return "\n".join(lines[1:])


def _quoted(path: str) -> str:
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in os.fsencode(path))
    return f'"{"".join(plain)}"'
