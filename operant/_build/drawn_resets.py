"""Adds to a kernel's C a second form of its ``reset``, which takes a list of worlds and their random numbers.

The worlds that restart are few and scattered, so their stores cannot be vectors. Their draws, which are most of the
work, can be, if it is known what each world will draw. That is so for a ``reset`` with no branch and no loop, which
calls only the kernel's own draws and our maths. Any other is left alone. ``engine/operant_resets.h`` does the drawing.
"""

from __future__ import annotations

import re

from operant._utils.c_file import KERNEL, CFile

MAX_WORDS = 32  # OPERANT_RESET_WORDS

_WORDS = {"uniform": "u", "integer": "i", "normal": "nm"}
_METHOD = "__pyx_f_7operant_6engine_6kernel_6Kernel_"
_SELF = rf"\(\(struct __pyx_obj_{KERNEL} \*\)__pyx_v_self\)"
_COMMENT = re.compile(r"/\*.*?\*/", re.S)
_CALL = re.compile(r"(\w+) ?\(")  # C's own `if`, `for` and `while` look like calls too
_CAST = re.compile(r"\([A-Za-z_][\w ]*[ *]*\)(?=\()")  # of a value in brackets, which looks like a call
_POINTER_CALL = re.compile(r"[)\]]\(")  # once those casts are gone
_HARMLESS_CALL = re.compile(rf"{_METHOD}(parameter_row|tick)|operant_(drawn_\w+|\w+(32|64))")
_IRREGULAR = re.compile(r"""["'#?]|&&|\|\||\+\+|--|\b(goto|return|_tiles)\b""")

_HEADING = '\n/* Resets with their numbers drawn ahead. */\n#include "operant_resets.h"\n'
_FUNCTION = """
static void operant_reset_{number}(void *operant_kernel, const Py_ssize_t *operant_rows, int operant_count,
                                   const operant_word *operant_drawn) {{
  {kind} *__pyx_v_self = ({kind} *)operant_kernel;
  for (; operant_count; operant_count--, operant_rows++, operant_drawn++) {{
  const Py_ssize_t {world} = *operant_rows;
{body}
  }}
}}
"""
_LIST = """
#ifdef __cplusplus
extern "C"
#endif
__attribute__((visibility("default"))) const operant_drawn_reset *OPERANT_RESETS(void) {{
  static const operant_drawn_reset resets[] = {{{entries}{{0, 0, 0}}}};
  return resets;
}}
"""


def without_drawn_resets(text: str) -> str:
    return text.partition(_HEADING)[0]


def add_drawn_resets(text: str) -> str:
    """The C, followed by the second form of each ``reset`` that allows one."""
    if KERNEL not in text or "_reset(struct " not in text:
        return text
    c_file = CFile(text)
    functions: list[str] = []
    entries: list[str] = []
    for method in c_file.methods("reset"):
        if KERNEL not in c_file.lineage(c_file.owner(method)):
            continue
        world, span = c_file.parameters(method)[1], c_file.block(c_file.functions[method].start)
        body, words = _with_drawn_numbers("\n".join(c_file.lines[span.start + 1 : span.stop - 1]), world)
        if 0 < len(words) <= MAX_WORDS:
            number, kind = len(functions), c_file.lines[span.start].partition("(")[2].partition(" *")[0]
            functions.append(_FUNCTION.format(number=number, kind=kind, world=world, body=body))
            entries.append(f'{{(void *){method}, "{words}", operant_reset_{number}}}, ')
    return text + _HEADING + "".join(functions) + _LIST.format(entries="".join(entries)) if functions else text


def _with_drawn_numbers(body: str, world: str) -> tuple[str, str]:
    """A reset's statements with each draw replaced by a read, and the words that they use, or none if it may vary."""
    draw = re.compile(rf"{_METHOD}({'|'.join(_WORDS)})\({_SELF}, {world}, ")
    lines, words = [], ""
    for line in filter(str.strip, _COMMENT.sub("", body).split("\n")):
        # A second draw in the line stays a call, and is refused below: C does not say which comes first.
        if found := draw.search(line):
            call = f"operant_drawn_{found[1]}(operant_drawn[{len(words)} * OPERANT_RESET_BLOCK], "
            line, words = line.replace(found[0], call, 1), words + _WORDS[found[1]]
        lines.append(line)
    body = "\n".join(lines)
    rebinds = re.search(rf"&\(*({world}|__pyx_v_self)\b(?!->)|\b({world}|__pyx_v_self) \S*(?<![=!<>])= ", body)
    may_draw = _POINTER_CALL.search(_CAST.sub("", body)) or not all(map(_HARMLESS_CALL.fullmatch, _CALL.findall(body)))
    if rebinds or may_draw or _IRREGULAR.search(body):
        return "", ""
    return body, words
