"""Reads a kernel class's source, for what a compiled class cannot be asked."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import re
import sys
from pathlib import Path

from operant._utils.signatures import signature_of


def source_of(cls: type) -> str:
    """The Cython text of a compiled class's module, less comments and docstrings, or nothing."""
    module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
    text = module.get("__operant_source__", "")
    if not text and module.get("__file__"):
        with contextlib.suppress(OSError, ValueError):
            name = cls.__module__.rpartition(".")[2]
            text = Path(module["__file__"]).with_name(f"{name}.pyx").read_text(encoding="utf-8")
    return re.sub(r'(?s)""".*?"""|#[^\n]*', "", text)


def blocks(text: str) -> list[str]:
    """Each outermost statement, with the lines that are indented under it."""
    lines = [line for line in text.splitlines() if line.strip()]
    margin = min((len(line) - len(line.lstrip()) for line in lines), default=0)
    return re.findall(r"(?m)^\S.*(?:\n\s.*)*", "\n".join(line[margin:] for line in lines))


def class_body(source: str, cls: type) -> str:
    bodies = (block for block in blocks(source) if re.match(rf"cdef class {re.escape(cls.__name__)}\b", block))
    return next(bodies, "").partition("\n")[2]


def defaults_of(cls: type) -> dict[str, object]:
    """The default arguments of a class's own constructor, as far as they can be read."""
    if inspect.isfunction(constructor := vars(cls).get("__init__")):
        parameters = signature_of(constructor).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}
    defaults = {}
    for name, text in re.findall(r"(\w+)\s*=\s*(\([^()]*\)|\[[^][]*\]|[^,]+)", _signature(cls)):
        with contextlib.suppress(ValueError, SyntaxError):
            defaults[name] = ast.literal_eval(text.strip())
    return defaults


def _signature(cls: type) -> str:
    found = re.search(r"(?s)def __init__\((.*?)\):", class_body(source_of(cls), cls))
    return found[1] if found else ""


@functools.lru_cache(256)
def arguments_of(kind: type, unknown: object) -> dict[str, object]:
    """Each optional argument of a kernel class, with its default, or with ``unknown`` if that cannot be read."""
    defaults: dict[str, object] = {}
    for cls in reversed(kind.__mro__):
        if "__init__" in vars(cls) and cls is not object and cls.__module__ != "operant.engine.kernel":
            defaults |= defaults_of(cls)
    return {name: defaults.get(name, unknown) for name in optional_arguments(kind)}


def optional_arguments(kind: type) -> list[str]:
    """The names of a constructor's arguments that have defaults, with those that it may pass on to its base's."""
    names: list[str] = []
    for cls in kind.__mro__:
        if cls.__module__ == "operant.engine.kernel":
            break
        if "__init__" not in vars(cls):
            continue
        constructor = vars(cls)["__init__"]
        signature = str(signature_of(constructor)) if inspect.isfunction(constructor) else _signature(cls)
        names += re.findall(r"[(,]\s*(?:[\w ]+ )?(\w+)\s*(?::[^=,]*)?=", signature)
        if "**" not in signature:
            break
    return names
