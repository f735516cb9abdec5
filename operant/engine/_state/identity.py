"""Which environment a batch is, and under which rules, in terms that a snapshot can store and compare."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
import re
from collections.abc import Mapping

import numpy as np

from operant._utils.bytecode import constants_of
from operant._utils.fingerprint import fingerprint, is_fixed, settings_of
from operant._utils.spaces import action_bounds
from operant.engine._attributes import is_compiled
from operant.engine._catalog import ENTRIES
from operant.engine._source import blocks, class_body, defaults_of, source_of
from operant.engine._state.layout import Layout
from operant.engine.config import Blueprint
from operant.engine.kernel import Kernel, layout_of

# Members and arguments that have no bearing on a trajectory.
_INCIDENTAL = re.compile(r"(\w+_)?tile(_size)?|live_only|verbose|debug|render\w*|__(?!init__)\w+__")


class Identity:
    """Two batches are of one environment if they agree in ``environment`` or in ``code``.

    So a kernel may be edited or renamed, though not both at once, and still take its snapshots.

    Attributes
    ----------
    environment : str
        The name that the kernel declared, or else its class's id, or else its class's name.
    code : str
        A digest of its classes without their names, or nothing if they cannot be read.
    rules, arguments : dict
        Digests by name. The constructor's arguments count only if the kernel has declared no rules.
    settings : dict
        The arguments that are not named after a field, and so do not travel with a world.
    computed : list of Field
        The parameters that no argument is named after. Where one differs, any argument may have gone into it.
    """

    def __init__(self, kernel: Kernel, blueprint: Blueprint) -> None:
        layout, kind = layout_of(kernel), type(kernel)
        self.environment, self.code = layout.name, ""
        if not layout.is_named:
            self.environment = next((name for name, entry in ENTRIES.items() if entry.source is kind), layout.name)
            members = [_members(cls) for cls in kind.__mro__ if cls not in (Kernel, object)]
            if None not in members:
                self.code = fingerprint([own for own in members if own])
        self.tables = _tables_digest(layout)
        blueprint = layout.wrapping.kernel_blueprint or blueprint
        self.arguments = _arguments(blueprint, layout) if layout.rules is None else {}
        self.settings = {name: digest for name, digest in self.arguments.items() if name not in layout.fields}
        explained = {*self.arguments, *layout.wrapping.drawn, *layout.wrapping.parameters}
        self.computed = [field for field in layout.of_kind("parameter") if field.name not in explained]
        actions = [(agent, space.shape, action_bounds(space)) for agent, space in layout.action_spaces.items()]
        self.rules = {**(layout.rules or {}), "action spaces": fingerprint(actions)}
        if layout.wrapping.rules:
            self.rules["wrappers"] = fingerprint(layout.wrapping.rules)
        self._former_rules = layout.former_rules

    def is_environment(self, environment: str, code: str) -> bool:
        return environment == self.environment or (bool(code) and code == self.code)

    def differing_rules(self, rules: Mapping[str, str]) -> list[str]:
        differing = [name for name in {**self.rules, **rules} if self.rules.get(name) != rules.get(name)]
        return [name for name in differing if (name, rules.get(name)) not in self._former_rules.items()]


def _tables_digest(layout: Layout) -> str:
    digest = hashlib.sha256()
    for name, table in layout.tables.items():
        digest.update(f"{name!r} {table.dtype.str} {table.shape}".encode())
        digest.update(table.tobytes())
    return digest.hexdigest()[:16]


def _members(cls: type) -> list[object] | None:
    """What a class itself defines, or ``None`` if that cannot be read."""
    if not is_compiled(cls):
        own = {name: value for name, value in vars(cls).items() if not _INCIDENTAL.fullmatch(name)}
        return [(name, _bytecode(value), value) for name, value in sorted(own.items())]
    source = source_of(cls)
    body = blocks(re.sub(r",\s*(tile_size|sum_size|live_only)\s*=\s*\w+", "", class_body(source, cls)))
    shared = [block for block in blocks(source) if not re.match(r"(cdef )?class |from |c?import |\S*register\(", block)]
    return [block.split() for block in shared + body if not re.match(r"(def )?render", block)] if body else None


def _bytecode(value: object) -> object:
    """A function's instructions, names and constants."""
    if isinstance(value, property | staticmethod | classmethod):
        return _bytecode(value.fget if isinstance(value, property) else value.__func__)
    if inspect.isfunction(value):
        return _bytecode(value.__code__)
    if inspect.iscode(value):
        return value.co_code, value.co_names, [_bytecode(constant) for constant in constants_of(value)]
    return value


def _arguments(blueprint: Blueprint, layout: Layout) -> dict[str, str]:
    given: dict[str, object] = {}
    if isinstance(blueprint.source, type):
        for cls in reversed(blueprint.source.__mro__[: blueprint.source.__mro__.index(Kernel)]):
            if "__init__" in vars(cls):  # it may fill its base's parameters from arguments of its own
                given = {name: value for name, value in given.items() if name not in layout.fields} | defaults_of(cls)
    else:
        given |= settings_of(blueprint.source)
    return {
        name: fingerprint(value)
        for name, value in {**given, **blueprint.params}.items()
        if not _INCIDENTAL.fullmatch(name) and _is_rule(value)
    }


def _is_rule(value: object) -> bool:
    if isinstance(value, list | dict):
        return bool(value)  # an empty one is more likely a place for the kernel to write to
    return is_fixed(value) or isinstance(value, np.ndarray) or dataclasses.is_dataclass(value)
