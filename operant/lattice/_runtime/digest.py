"""A lattice as plain data, and digests of all in it that affects results."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import types
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from operant.lattice._propagators.python import PythonPropagator
from operant.lattice._runtime.wiring import field_id
from operant.lattice.spaces import Space

if TYPE_CHECKING:
    from operant.lattice._descriptions.lattice import Lattice
    from operant.lattice.propagator import Propagator

_CONSTANTS: tuple[type, ...] = (bool, int, float, str, bytes, tuple, np.generic, np.ndarray, types.FunctionType)
_DEEPEST = 8


def digest(data: Any) -> str:
    """64 bits, in hexadecimal, of bytes or of anything that JSON can hold."""
    encoded = data if isinstance(data, bytes) else json.dumps(data, sort_keys=True).encode()
    return hashlib.blake2b(encoded, digest_size=8).hexdigest()


def _plain(value: Any, with_code: bool, depth: int = 0) -> Any:
    """A stand-in that JSON can hold and that is the same in every process. Other objects count by type alone."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return [value.dtype.str, value.shape, digest(value.tobytes())]
    if isinstance(value, bytes):
        return digest(value)
    parts: Any = ()
    if isinstance(value, list | tuple) and depth < _DEEPEST:
        return [_plain(item, with_code, depth + 1) for item in value]
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif with_code:
        parts = _code_of(value)
    return [type(value).__name__, *(_plain(part, with_code, depth + 1) for part in parts if depth < _DEEPEST)]


def _code_of(value: Any) -> Sequence[Any]:
    """A function's instructions, and the constants, arrays and functions that it refers to."""
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, *value.co_consts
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


def _space(space: Space) -> dict[str, Any]:
    arguments = {field.name: getattr(space, field.name) for field in dataclasses.fields(space)}  # type: ignore[arg-type]
    if "components" in arguments:
        arguments["components"] = [_space(part) for part in arguments["components"]]
    return {"type": type(space).__name__, **arguments}


def _propagator(propagator: Propagator, lattice: Lattice, with_code: bool) -> dict[str, Any]:
    kind, settings = type(propagator), {str(key): value for key, value in propagator.settings.items()}
    if kind.__module__ in ("operant.lattice._propagators.spatial", "operant.lattice._propagators.pointwise"):
        for key, value in settings.items():
            if key.endswith("field") and value is not None:
                settings[key] = field_id(lattice.fields, value, propagator.name)
        return {"type": kind.__name__, "settings": settings}
    # The name of a module that operant.load compiled holds a digest of its source.
    name = f"{kind.__module__}.{kind.__qualname__}" if with_code else f"custom {kind.__name__}"
    if with_code and kind is PythonPropagator:
        name = "operant.lattice._python.PythonPropagator"  # as stored logs spell it
    return {"type": name, "settings": {key: _plain(value, with_code) for key, value in settings.items()}}


def describe(lattice: Lattice, with_code: bool = True) -> dict[str, Any]:
    """Data for JSON. Initial values appear as digests."""
    fields = []
    for field in lattice.fields:
        initial = field.initial_in(lattice.space)
        declared = {name: getattr(field, name) for name in ("name", "mutability", "components", "categories")}
        fields.append(declared | {"initial": None if initial is None else digest(initial.astype("<f4").tobytes())})
    return {
        "space": _space(lattice.space),
        "fields": fields,
        "propagators": [_propagator(propagator, lattice, with_code) for propagator in lattice.propagators],
        "dt": lattice.dt,
        "queue_capacity": lattice.queue_capacity,
    }


def batch_digest(lattices: Sequence[Lattice], order: NDArray[np.intc]) -> NDArray[np.uint8]:
    """Of the distinct lattices and which world has which. It leaves out code, which a snapshot may outlive."""
    each = [digest(describe(lattice, with_code=False)) for lattice in lattices]
    return np.frombuffer(digest([each[k] for k in order] if len(set(each)) > 1 else each[0]).encode(), np.uint8)
