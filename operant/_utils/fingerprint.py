"""Digests that tell whether two settings mean the same, in any process and on any version of Python.

Snapshots store them, so what counts towards a digest must not change.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import inspect
import numbers
import os
import types
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from operant._utils.bytecode import code_summary, instructions
from operant._utils.signatures import signature_of

# The metadata of a record's new field. It is no setting while it has its default, so stored digests still match.
ADDED_LATER = {"added_later": True}

_MAX_DEPTH = 32
_MAX_LISTED = 4096  # an array up to this size counts as the same as a list
_FUNCTIONS = types.FunctionType | types.BuiltinFunctionType | functools.partial | np.ufunc
_FIXED = numbers.Number | np.generic | str | bytes | enum.Enum | os.PathLike | _FUNCTIONS


def fingerprint(value: object) -> str:
    """64 bits in hexadecimal. Data counts by value, and a function or another object by its name and settings."""
    seen: dict[int, tuple[object, str]] = {}

    def visit(item: object, depth: int) -> str:
        if id(item) not in seen:
            seen[id(item)] = item, "..."  # what it counts as inside itself
            label, parts = _split(item) if depth < _MAX_DEPTH else ("...", [])
            digests = [visit(part, depth + 1) for part in parts]
            text = " ".join([label, *(sorted(digests) if label in ("set", "dict") else digests)])
            seen[id(item)] = item, hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
        return seen[id(item)][1]

    return visit(value, 0)


def _split(value: Any) -> tuple[str, list[Any]]:
    """A text for the value itself, and the parts that count too."""
    if isinstance(value, enum.Enum):
        return _split(value.value)
    if isinstance(value, np.generic | np.ndarray) and value.size <= _MAX_LISTED and value.dtype.char not in "gG":
        return _split(value.tolist())
    if isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer()):
        return hex(int(value)), []
    if value is None or isinstance(value, numbers.Number | str | bytes | range):
        return ascii(value), []
    if isinstance(value, os.PathLike):
        return _split(os.fspath(value))
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            return "list", value.ravel().tolist()
        return f"array {value.shape} {hashlib.blake2b(value.astype('<f8').tobytes()).hexdigest()}", []
    if isinstance(value, list | tuple | deque):
        return "list", list(value)
    if isinstance(value, set | frozenset):
        return "set", list(value)
    if isinstance(value, Mapping):
        return "dict", list(value.items())
    if isinstance(value, functools.partial):
        fixed = [[part for part in value.args if is_fixed(part)], _only_fixed(value.keywords)]
        return ("partial", [value.func, *fixed]) if any(fixed) else _split(value.func)
    if isinstance(value, types.MethodType):
        return "method", [value.__name__, value.__self__]
    if isinstance(value, types.FunctionType):
        body = code_summary(value.__code__) if value.__name__ == "<lambda>" else []
        return f"function {value.__name__}", [body, _captured(value)]
    if isinstance(value, type | np.ufunc) or inspect.isroutine(value):
        return f"function {value.__name__}", []
    return f"object {type(value).__name__}", [settings_of(value)]


def is_fixed(value: object) -> bool:
    """Whether this looks like a setting, and not like something that a callback fills or learns."""
    if isinstance(value, tuple):
        return all(map(is_fixed, value))
    return value is None or isinstance(value, _FIXED) or _is_frozen(value)


def _is_frozen(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value)) and value.__dataclass_params__.frozen


def _only_fixed(values: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if is_fixed(value)}


def _is_setting(record: object, field: dataclasses.Field[Any]) -> bool:
    return field.compare and not (field.metadata == ADDED_LATER and getattr(record, field.name) == field.default)


def settings_of(value: Any) -> dict[str, object]:
    """A record's fields, or else those fixed attributes that are named after the constructor's arguments."""
    if _is_frozen(value) or (dataclasses.is_dataclass(value) and not callable(value)):
        fields = [field for field in dataclasses.fields(value) if _is_setting(value, field)]
        return {field.name: getattr(value, field.name, None) for field in fields}
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, types.SimpleNamespace):
        return attributes
    constructor = type(value).__init__
    names = signature_of(constructor).parameters if inspect.isfunction(constructor) else ()
    return _only_fixed({name: attributes[key] for name in names for key in (name, f"_{name}") if key in attributes})


def _captured(function: types.FunctionType) -> dict[str, object]:
    """A function's fixed defaults and closure, less the variables that it assigns to."""
    code = function.__code__
    assigned = {each.argval for each in instructions(code) if each.opname == "STORE_DEREF"}
    positional = code.co_varnames[: code.co_argcount]
    values = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    values |= function.__kwdefaults__ or {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name not in assigned:
            try:
                values[name] = cell.cell_contents
            except ValueError:  # it has no value yet
                continue
    return _only_fixed(values)
