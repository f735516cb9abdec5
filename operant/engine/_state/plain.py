"""Plain Python data as JSON text, so that a snapshot can hold it without holding code."""

from __future__ import annotations

import json
from collections import deque
from typing import Any

import numpy as np

_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_ARRAY_KINDS = "biufcSU"


def _tagged(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _CONTAINERS.values():
        return [kind.__name__, *map(_tagged, value)]
    if kind is dict:
        return ["dict", *([_tagged(key), _tagged(item)] for key, item in value.items())]
    if kind is deque:
        return ["deque", value.maxlen, *map(_tagged, value)]
    if kind is bytes:
        return ["bytes", value.hex()]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in _ARRAY_KINDS:
        return ["array" if kind is np.ndarray else "scalar", value.dtype.str, value.shape, value.tobytes().hex()]
    raise TypeError(f"a {kind.__name__} is not plain data")


def _untagged(stored: Any) -> Any:
    if not isinstance(stored, list | dict):
        return stored
    tag, *parts = stored
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](map(_untagged, parts))
    if tag == "dict":
        return {_untagged(key): _untagged(item) for key, item in parts}
    if tag == "deque":
        return deque(map(_untagged, parts[1:]), parts[0])
    if tag == "bytes":
        return bytes.fromhex(*parts)
    dtype, shape, data = parts
    if tag not in ("array", "scalar") or np.dtype(dtype).kind not in _ARRAY_KINDS:
        raise ValueError(f"unknown type {tag!r:.40} {dtype!r:.40}")
    array = np.frombuffer(bytes.fromhex(data), dtype).reshape(shape).copy()
    return array if tag == "array" else array[()]


def encode(value: object) -> bytes:
    """The text of ``value``, which is empty if it is not plain data."""
    try:
        return json.dumps(_tagged(value), separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError):
        return b""


def decode(text: bytes) -> object:
    """What ``encode`` was given. Damaged text raises ``ValueError``."""
    try:
        return _untagged(json.loads(text))
    except (TypeError, LookupError, OverflowError, SyntaxError, RecursionError) as error:
        raise ValueError(str(error)) from error
