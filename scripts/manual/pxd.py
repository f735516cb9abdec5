"""An MkDocs hook that replaces a line such as ``::: operant/engine/kernel.pxd`` with that file's reference.

Cython has no docstrings in a .pxd file, and mkdocstrings has no handler for one, so the text is the file's comments.
A comment describes the declarations that follow it, up to a blank line or the next comment. One that stands alone is a
paragraph. Private names are left out, as are maintainers' notes, which start with "The engine's own" or "Maintainers".
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from links import with_page_links

ROOT = Path(__file__).resolve().parents[2]
PRIVATE = ("The engine's own", "Maintainers")


@dataclass
class Entry:
    """A comment and its declarations, each with any lines that it holds."""

    comment: list[str] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)


def entries(source: str) -> Iterator[Entry]:
    entry = Entry()
    # A statement goes on through the indented lines below it, and through any blank lines between those.
    for statement in re.findall(r"^#.*|^\S.*(?:\n+ .*)*|^$", source, re.M):
        is_comment = statement.startswith("#")
        if statement in ("", "#") or (is_comment and entry.declarations):
            yield entry
            entry = Entry()
        if is_comment and statement != "#":
            entry.comment.append(statement.removeprefix("# "))
        elif statement and not is_comment and not re.match(r"(from \S+ )?cimport ", statement):
            entry.declarations.append(statement)
    yield entry


def body_of(block: str) -> str:
    return textwrap.dedent(block.partition("\n")[2])


def names_of(declaration: str) -> list[str]:
    code = re.sub(r"\[.*?\]|#.*", "", declaration)
    if block := re.match(r"(?:cdef|ctypedef) (?:enum|struct|fused) (\w+):", code):
        return [block[1]]
    if code.startswith("cdef enum:"):
        return re.findall(r"(?:^ +|, )(\w+)", code, re.M)
    if function := re.search(r"(\w+) ?\(", code):
        return [function[1]]
    return re.findall(r"(\w+) *(?:,|$)", code)


def as_shown(declaration: str) -> str:
    """Without a function's body, or a struct's private fields."""
    if re.match(r"cdef inline ", declaration):
        return re.split(r":$", declaration, maxsplit=1, flags=re.M)[0]
    return re.split(rf"\n+ +# (?:{'|'.join(PRIVATE)})", declaration)[0]


def heading(level: int, names: list[str], scope: str) -> str:
    title = ", ".join(f"`{name}`" for name in names[:4]) + (", …" if len(names) > 4 else "")
    return f"{'#' * level} {title} {{#cimport.{scope}.{names[0]}}}"


def paragraphs(source: str, scope: str, level: int) -> Iterator[str]:
    for entry in entries(source):
        text = with_page_links("\n".join(entry.comment))
        first = entry.declarations[0] if entry.declarations else ""
        if text.startswith(PRIVATE):
            continue
        if found := re.match(r"cdef class (\w+)", first):
            yield from (heading(level, [found[1]], scope), text)
            yield from paragraphs(body_of(first), f"{scope}.{found[1]}", level + 1)
        elif first.startswith("cdef extern "):
            yield text
            yield from paragraphs(re.sub(r' "\w+"', "", body_of(first)), scope, level)  # without the names in C
        elif entry.declarations:
            shown = [as_shown(each) for each in entry.declarations if not names_of(each)[0].startswith("_")]
            if shown:
                yield heading(level, [name for each in shown for name in names_of(each)], scope)
                yield from ("\n".join(["```cython", *shown, "```"]), text)
        else:
            yield text


def reference(path: str) -> str:
    module = path.removesuffix(".pxd").replace("/", ".")
    return "\n\n".join(filter(None, paragraphs((ROOT / path).read_text(encoding="utf-8"), module, level=3)))


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"(?m)^::: ([\w/]+\.pxd)$", lambda line: reference(line[1]), markdown)
