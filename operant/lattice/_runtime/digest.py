"""A lattice's parts as plain data, and digests of such data.

Stored replay logs and snapshots hold these digests, so no name or structure that goes into one may change.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from operant._utils.bytecode import constants_of
from operant._utils.validation import check_nesting
from operant.engine import ConfigError
from operant.lattice._propagators import pointwise, spatial
from operant.lattice._propagators.python import PythonPropagator
from operant.lattice._runtime.wiring import field_id
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator
from operant.lattice.spaces import Space

# The propagators that their settings describe completely.
LIBRARY: tuple[type[Propagator], ...] = (
    pointwise.AgentEmission,
    pointwise.IdentityCopy,
    pointwise.NoiseInjection,
    pointwise.ResourceField,
    pointwise.Scatter,
    spatial.FlowField,
    spatial.GradientCompute,
    spatial.MorphologicalOp,
    spatial.ScalarDiffusion,
    spatial.WavePropagation,
)

_CONSTANTS: tuple[type, ...] = (bool, int, float, str, bytes, tuple, np.generic, np.ndarray, types.FunctionType)
_MAX_DEPTH = 8


def digest(data: Any) -> str:
    """64 bits, in hexadecimal, of bytes or of anything that JSON can hold."""
    encoded = data if isinstance(data, bytes) else json.dumps(data, sort_keys=True).encode()
    return hashlib.blake2b(encoded, digest_size=8).hexdigest()


def _plain(root: Any, name: str, with_code: bool) -> Any:
    """A stand-in that JSON can hold and that is the same in every process. Other objects count by type alone."""
    seen: dict[tuple[int, int], tuple[Any, Any]] = {}  # by id and depth; it holds each value, so that no id is reused

    def visit(value: Any, depth: int) -> Any:
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if (id(value), depth) not in seen:
            seen[id(value), depth] = value, convert(value, depth)
        return seen[id(value), depth][1]

    def convert(value: Any, depth: int) -> Any:
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return [value.dtype.str, value.shape, digest(value.tobytes())]
        if isinstance(value, bytes):
            return digest(value)
        if depth == _MAX_DEPTH:
            return [type(value).__name__]
        if isinstance(value, list | tuple):
            return [visit(item, depth + 1) for item in value]
        parts: Sequence[Any] = ()
        if isinstance(value, Mapping):
            parts = list(value.items())
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
        elif with_code:
            parts = _code_of(value)
        return [type(value).__name__, *(visit(part, depth + 1) for part in parts)]

    plain = visit(root, 0)
    check_nesting(plain, name, ConfigError)  # JSON spells out each repeat
    return plain


def _code_of(value: Any) -> Sequence[Any]:
    """A function's instructions, and the constants, arrays and functions that it refers to."""
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, *constants_of(value)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if not isinstance(value, types.FunctionType):
        return [type(value).__call__] if isinstance(type(value).__call__, types.FunctionType) else []
    names: list[str] = []
    codes = [value.__code__]
    for code in codes:
        names += code.co_names
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
    outer = [value.__globals__.get(name) for name in dict.fromkeys(names)]
    outer += [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
    foreign = (v for v in outer if isinstance(v, types.FunctionType) and v.__module__ != value.__module__)
    skipped = {id(value), *map(id, foreign)}
    used = [v for v in outer if isinstance(v, _CONSTANTS) and id(v) not in skipped]
    return value.__code__, value.__defaults__, value.__kwdefaults__, *used


def describe_space(space: Space) -> dict[str, Any]:
    arguments = {field.name: getattr(space, field.name) for field in dataclasses.fields(space)}  # type: ignore[arg-type]
    if "components" in arguments:
        arguments["components"] = [describe_space(part) for part in arguments["components"]]
    return {"type": type(space).__name__, **arguments}


def describe_field(field: Field, space: Space) -> dict[str, Any]:
    """Its initial values appear as a digest."""
    initial = field.initial_in(space)
    declared = {name: getattr(field, name) for name in ("name", "mutability", "components", "categories")}
    return declared | {"initial": None if initial is None else digest(initial.astype("<f4").tobytes())}


def describe_propagator(propagator: Propagator, fields: Sequence[Field], with_code: bool) -> dict[str, Any]:
    kind, settings = type(propagator), {str(key): value for key, value in propagator.settings.items()}
    if kind in LIBRARY:
        for key, value in settings.items():
            if key.endswith("field") and value is not None:
                settings[key] = field_id(fields, value, propagator.name)
            elif key in ("walls", "within", "avoid"):
                settings[key] = [field_id(fields, each, propagator.name) for each in value]
            elif key == "emissions":
                settings[key] = [(field_id(fields, each, propagator.name), rate) for each, rate in value]
        return {"type": kind.__name__, "settings": settings}
    if not with_code:
        name = f"custom {kind.__name__}"
    elif kind is PythonPropagator:
        name = "operant.lattice._python.PythonPropagator"  # as stored logs spell it
    else:
        name = f"{kind.__module__}.{kind.__qualname__}"  # from operant.load, the module's name has its source's digest
    plain = {key: _plain(value, f"{propagator.name}'s argument {key}", with_code) for key, value in settings.items()}
    return {"type": name, "settings": plain}


def custom_settings(propagators: Sequence[Propagator]) -> list[dict[Any, Any]]:
    """Of the propagators that may hold functions and other objects, which a digest without code cannot tell apart."""
    return [propagator.settings for propagator in propagators if type(propagator) not in LIBRARY]
