"""Plain data as strict JSON, which has no NaN and no infinities.

Such a float becomes ``{"$": "NaN"}``, and a key that starts with ``$`` gets a second one.
"""

from __future__ import annotations

import math

from operant.evaluation._result.plain import Plain

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_MAX_DEPTH = 64


def spelled(value: object) -> object:
    """A float that is not finite as its name, and anything else as it is."""
    return _NOT_FINITE[str(value)] if isinstance(value, float) and not math.isfinite(value) else value


def tagged(value: Plain) -> Plain:
    if isinstance(value, dict):
        return {f"${key}" if key.startswith("$") else key: tagged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [tagged(item) for item in value]
    return {"$": spelled(value)} if isinstance(value, float) and not math.isfinite(value) else value


def boxed(value: Plain) -> Plain:
    """For a cell, in which ``null`` means no value, and in which a spreadsheet would respell a number or a flag."""
    return tagged(value) if isinstance(value, str | list | dict) else {"$": spelled(value)}


def untagged(stored: Plain, depth: int = 0) -> Plain:
    """What ``tagged`` or ``boxed`` was given."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"a value is nested more than {_MAX_DEPTH} deep")
    if isinstance(stored, list):
        return [untagged(item, depth + 1) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if list(stored) == ["$"]:
        return float(stored["$"]) if isinstance(stored["$"], str) else untagged(stored["$"], depth + 1)
    return {key.removeprefix("$"): untagged(item, depth + 1) for key, item in stored.items()}
