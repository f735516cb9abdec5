"""Which environment a batch is, and under which rules, in terms that a snapshot can store and compare."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import inspect
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from operant._utils.fingerprint import code_summary, fingerprint, is_fixed, settings_of
from operant._utils.spaces import action_bounds
from operant.engine._attributes import is_compiled
from operant.engine._catalog import ENTRIES
from operant.engine._state.layout import Layout
from operant.engine.config import Blueprint
from operant.engine.kernel import Kernel, layout_of

CALLBACKS = ("before_step", "after_step", "after_reset")

# Arguments that a kernel passes on to Kernel, and that decide only its speed.
_TUNING = ("tile_size", "live_only")


@dataclass(frozen=True)
class Identity:
    """Two batches are of one environment if they agree in ``environment`` or in ``code``.

    So a kernel may be edited or renamed, though not both at once, and still take its snapshots.
    """

    environment: str  # the name that the kernel declared, else its class's id, else its class's name
    code: str  # a digest of the hooks, or empty if they cannot be read
    tables: str
    rules: dict[str, str]  # digests by name
    arguments: dict[str, str]  # digests by name of the constructor's, if the kernel has declared no rules


def identify(kernel: Kernel, blueprint: Blueprint) -> Identity:
    layout = layout_of(kernel)
    classes = [cls for cls in type(kernel).__mro__ if cls is not Kernel and _defines_hooks(cls)]
    code = [_hooks_of(cls) for cls in classes]
    if any(name in getattr(kernel, "__dict__", ()) for name in CALLBACKS):  # set by its constructor
        classes, code = [type(kernel)], []
    if layout.is_named:
        environment, code = layout.name, []
    else:
        main = classes[0] if classes else type(kernel)
        ids = [name for name, entry in ENTRIES.items() if entry.source is main]
        environment = ids[0] if ids else main.__name__
    agents = [(agent, space.shape, action_bounds(space)) for agent, space in layout.action_spaces.items()]
    return Identity(
        environment,
        fingerprint(code) if code and all(code) else "",
        _tables_digest(layout),
        {**(layout.rules or {}), "action spaces": fingerprint(agents)},
        _arguments(layout, blueprint) if layout.rules is None else {},
    )


def _tables_digest(layout: Layout) -> str:
    digest = hashlib.sha256()
    for name, table in layout.tables.items():
        digest.update(f"{name!r} {table.dtype.str} {table.shape}".encode())
        digest.update(table.tobytes())
    return digest.hexdigest()[:16]


def _defines_hooks(cls: type) -> bool:
    return (is_compiled(cls) and issubclass(cls, Kernel)) or any(name in vars(cls) for name in CALLBACKS)


def _hooks_of(cls: type) -> list[object]:
    """What a class adds to the dynamics, without its name or comments. It is empty if that cannot be read."""
    if not is_compiled(cls):
        callbacks = {name: vars(cls)[name] for name in CALLBACKS if name in vars(cls)}
        if not all(map(inspect.isfunction, callbacks.values())):
            return []
        return [(name, code_summary(callback.__code__), callback) for name, callback in callbacks.items()]
    source = _source_of(cls)
    members = _blocks(_class_body(source, cls))
    if not members:
        return []
    shared = [block for block in _blocks(source) if re.match(r"cp?def (?!class)|include ", block)]
    hooks = [block for block in members if re.match(rf"cp?def |def ({'|'.join(CALLBACKS)})\b", block)]
    return [block.split() for block in shared + hooks]


def _source_of(cls: type) -> str:
    """The Cython text of a compiled class's module, less comments and docstrings, or nothing."""
    module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
    text = module.get("__operant_source__", "")
    if not text and module.get("__file__"):
        with contextlib.suppress(OSError, ValueError):
            name = cls.__module__.rpartition(".")[2]
            text = Path(module["__file__"]).with_name(f"{name}.pyx").read_text(encoding="utf-8")
    return re.sub(r'(?s)""".*?"""|#[^\n]*', "", text)


def _blocks(text: str) -> list[str]:
    """Each outermost statement, with the lines that are indented under it."""
    lines = [line for line in text.splitlines() if line.strip()]
    margin = min((len(line) - len(line.lstrip()) for line in lines), default=0)
    return re.findall(r"(?m)^\S.*(?:\n\s.*)*", "\n".join(line[margin:] for line in lines))


def _class_body(source: str, cls: type) -> str:
    bodies = (block for block in _blocks(source) if re.match(rf"cdef class {re.escape(cls.__name__)}\b", block))
    return next(bodies, "").partition("\n")[2]


def _defaults(cls: type) -> dict[str, object]:
    """The constructor's default arguments, as far as they can be read."""
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    if not is_compiled(owner):
        parameters = inspect.signature(vars(owner)["__init__"]).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}
    defaults = {}
    signature = re.search(r"(?s)def __init__\((.*?)\):", _class_body(_source_of(owner), owner))
    for name, text in re.findall(r"(\w+)\s*=\s*(\([^()]*\)|\[[^][]*\]|[^,]+)", signature[1] if signature else ""):
        with contextlib.suppress(ValueError, SyntaxError):
            defaults[name] = ast.literal_eval(text.strip())
    return defaults


def _arguments(layout: Layout, blueprint: Blueprint) -> dict[str, str]:
    """Digests of the arguments that a snapshot does not restore."""
    source = blueprint.source
    given = {**(_defaults(source) if isinstance(source, type) else settings_of(source)), **blueprint.params}
    digests = {}
    for name, value in given.items():
        # An empty container is more likely a place for the kernel to write to than a rule.
        is_data = is_fixed(value) or (isinstance(value, list | dict) and value) or isinstance(value, np.ndarray)
        is_tile_size = "tile" in name and isinstance(value, int) and value == layout.tile_size
        if is_data and not (name in layout.fields or name in _TUNING or is_tile_size):
            digests[name] = fingerprint(value)
    return digests
