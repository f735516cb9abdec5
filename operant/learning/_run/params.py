"""An environment's arguments in a form that a file can hold, and that holds no code."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from operant._utils.fingerprint import fingerprint
from operant.engine import ConfigError
from operant.engine.internal import decode_plain, encode_plain

_MAX_SHOWN = 500  # characters


@dataclass(frozen=True)
class StoredParam:
    """One argument, as it was when the run began.

    Attributes
    ----------
    text : bytes
        The exact value, or nothing if it is not plain data.
    digest : str
        Tells whether another value means the same.
    shown : JSON data
        For people to read.
    """

    text: bytes
    digest: str
    shown: Any

    @classmethod
    def of(cls, value: object) -> StoredParam:
        return cls(encode_plain(value), fingerprint(value), _shown(value))


def _shown(value: object) -> Any:
    """A short value as JSON data, and any other by its name or type, since a repr may hold an address."""
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    try:
        text = json.dumps(value, allow_nan=False, default=_listed)
    except (TypeError, ValueError, RecursionError):
        text = ""
    if 0 < len(text) <= _MAX_SHOWN:
        return json.loads(text)
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def _listed(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not JSON data")


def resumed_params(stored: Mapping[str, StoredParam], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that a run began with. Those in ``given`` must agree with them."""
    for name, value in given.items():
        if name not in stored:
            raise ConfigError(f"the environment's argument {name!r} is given, but the run began without it")
        if fingerprint(value) != stored[name].digest:
            raise ConfigError(
                f"the environment's argument {name!r} is {_shown(value)!r:.80}, which differs from the "
                f"{stored[name].shown!r:.80} that the run began with"
            )
    return {name: given[name] if name in given else _value(name, param) for name, param in stored.items()}


def _value(name: str, param: StoredParam) -> object:
    if not param.text:
        raise ConfigError(
            f"the environment's argument {name!r} was not stored, since it is not plain data, so it must be given again"
        )
    try:
        return decode_plain(param.text)
    except ValueError as cause:
        raise ConfigError(f"the environment's argument {name!r} cannot be read: {cause}") from None
