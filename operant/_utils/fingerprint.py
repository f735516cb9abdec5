"""Digests that tell whether two settings mean the same, in any process and on any version of Python.

Snapshots store them, so what counts towards a digest must not change.
"""

from __future__ import annotations

import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import numbers
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_MAX_DEPTH = 32
_MAX_LISTED = 4096  # an array up to this size counts as the same as a list
_CONSTANT_OPERATIONS = ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST")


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
    if value is None or isinstance(value, float | complex | str | bytes | range):
        return ascii(value), []
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return f"array {value.shape} {hashlib.blake2b(value.astype('<f8').tobytes()).hexdigest()}", []
    if isinstance(value, list | tuple):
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
    """Whether this looks like a setting, and not like a container that a callback fills."""
    if isinstance(value, tuple):
        return all(map(is_fixed, value))
    return (
        value is None
        or isinstance(value, numbers.Number | np.generic | str | bytes | enum.Enum | types.FunctionType)
        or _is_frozen(value)
    )


def _only_fixed(values: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if is_fixed(value)}


def _is_frozen(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value)) and value.__dataclass_params__.frozen


def settings_of(value: Any) -> dict[str, object]:
    """A frozen dataclass's fields, or else those fixed attributes that are named after the constructor's arguments."""
    if _is_frozen(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.compare}
    constructor = type(value).__init__
    names = inspect.signature(constructor).parameters if inspect.isfunction(constructor) else ()
    attributes = getattr(value, "__dict__", {})
    return _only_fixed({name: attributes[key] for name in names for key in (name, f"_{name}") if key in attributes})


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def code_summary(code: types.CodeType) -> list[object]:
    """The names, constants and operators in some code. Unlike its bytes, they seldom vary between Pythons."""
    names: set[object] = set()
    constants: set[object] = set()
    operators = []
    for instruction in _instructions(code):
        if instruction.opcode in dis.hasname:
            names.add(instruction.argval)
        elif instruction.opname in _CONSTANT_OPERATIONS and isinstance(instruction.argval, int | float | str):
            constants.add(instruction.argval)
        elif instruction.opname == "COMPARE_OP":
            operators.append(instruction.argval)
        elif instruction.opname in ("UNARY_NEGATIVE", "BINARY_OP") and instruction.argrepr != "[]":
            operators.append(instruction.argrepr)
    return [names, constants, sorted(operators)]


def _captured(function: types.FunctionType) -> dict[str, object]:
    """A function's fixed defaults and closure, less the variables that it assigns to."""
    code = function.__code__
    assigned = {each.argval for each in _instructions(code) if each.opname == "STORE_DEREF"}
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
