"""Stores a lattice of library parts as JSON, and builds it again from names in fixed tables alone."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from operant.engine import ConfigError, TooLargeError
from operant.lattice import spaces
from operant.lattice._descriptions.lattice import Lattice
from operant.lattice._runtime.digest import LIBRARY
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator

# A file may not make its reader build more than this, nor work for long on one tick.
MAX_VALUES = 2**22
_MAX_CELL_HOPS = 2**28
_MAX_INITIAL_VALUES = 2**20
_MAX_SOURCES = 2**16
_MAX_PARTS = 256  # fields, and propagators

_PROPAGATORS = {kind.__name__: kind for kind in LIBRARY}
_SPACES: dict[str, Any] = {
    name: getattr(spaces, name) for name in ("Line1D", "Ring1D", "Square4", "Square8", "Hex2D", "Fcc12", "ProductSpace")
}


def _check_size(lattice: Lattice) -> None:
    space, values = lattice.space, lattice.space.cell_count * sum(field.components for field in lattice.fields)
    stages = lattice._all_propagators()
    hops = sum(
        max(min(stage.settings.get("radius", 1), sum(space.sizes)), len(stage.reads_previous) - 1) for stage in stages
    )
    if max(values, int(np.prod(space.sizes)) * len(space.sizes) // 2) > MAX_VALUES:
        raise ConfigError(f"it has {values:,} values on {len(space.sizes)} coordinates, and a log holds {MAX_VALUES:,}")
    if (visits := hops * space.cell_count) > _MAX_CELL_HOPS:
        raise ConfigError(f"a tick may visit cells at most {_MAX_CELL_HOPS:,} times, but needs {visits:,} visits")
    if sum(len(stage.settings.get("sources", ())) for stage in stages) > _MAX_SOURCES:
        raise ConfigError(f"it has more than {_MAX_SOURCES:,} sources")


def lattice_to_json(lattice: Lattice) -> dict[str, Any] | None:
    """``None`` if the lattice has code of its own, or is too large."""
    initials = [field.initial_in(lattice.space) for field in lattice.fields]
    if sum(initial.size for initial in initials if initial is not None) > _MAX_INITIAL_VALUES:
        return None
    data = lattice._describe()
    for field, initial in zip(data["fields"], initials, strict=True):
        field["initial"] = None if initial is None else base64.b64encode(initial.astype("<f4").tobytes()).decode()
    try:
        lattice_from_json(data)
    except TooLargeError:
        raise
    except ConfigError:
        return None
    return data


def _space(data: dict[str, Any]) -> spaces.Space:
    arguments = {key: value for key, value in data.items() if key != "type"}
    if "components" in arguments:
        arguments["components"] = [_space(part) for part in arguments["components"][: spaces.MAX_COORDINATES + 1]]
    return _SPACES[data["type"]](**arguments)


def _field(data: dict[str, Any]) -> Field:
    if data["initial"] is None:
        return Field(**data)
    values = np.frombuffer(base64.b64decode(data["initial"], validate=True), "<f4")
    initial: Any = values[0] if values.size == 1 else values.reshape(-1, data["components"])
    return Field(**data | {"initial": initial})


def _propagator(data: dict[str, Any]) -> Propagator:
    return _PROPAGATORS[data["type"]](**data["settings"])


def lattice_from_json(data: Any) -> Lattice:
    """The lattice that ``lattice_to_json`` described. For anything else it raises ``ConfigError``."""
    try:
        fields, stages, on_reset = data["fields"], data["propagators"], data.get("on_reset", [])
        if max(len(fields), len(stages) + len(on_reset)) > _MAX_PARTS:
            raise ConfigError(f"it has more than {_MAX_PARTS} fields or propagators")
        lattice = Lattice(
            _space(data["space"]),
            [_field(field) for field in fields],
            [_propagator(stage) for stage in stages],
            data["dt"],
            data["queue_capacity"],
            on_reset=[_propagator(stage) for stage in on_reset],
        )
    except ConfigError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ConfigError(f"it is malformed ({type(error).__name__}: {error!s:.200})") from None
    _check_size(lattice)
    return lattice
