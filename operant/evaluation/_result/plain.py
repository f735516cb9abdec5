"""Any Python value as data that JSON, CSV and pickles all hold, and that is the same in every process."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
import inspect
import os
from collections import deque
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant._utils.fingerprint import fingerprint, settings_of

Plain: TypeAlias = Any  # None, a bool, an int, a float, a str, or a list or a dict by str of these

MAX_ITEMS = 4096  # in one array
MAX_DEPTH = 16
_MAX_PARTS = 50_000  # in one value, whose parts may be shared so often that they could never be written out
_MAX_INTEGER_BITS = 2000  # Python may refuse to print or read more than 640 digits


def plain(value: object) -> Plain:
    """A copy of data. Any other object becomes its name and settings, and a large array its shape and a digest."""
    if value is None or type(value) in (bool, float, str):
        return value
    return _Copier().copy(value)


def name_of(thing: object) -> str:
    """The name of a function, a class or an object's class, without the function in which it was defined."""
    if isinstance(thing, functools.partial):
        return name_of(thing.func)
    named = thing if isinstance(thing, type | np.ufunc) or inspect.isroutine(thing) else type(thing)
    return str(getattr(named, "__qualname__", named.__name__)).rpartition("<locals>.")[2]


def shortest(array: NDArray[Any]) -> NDArray[Any]:
    """Narrow floats as the shortest decimals that stand for them, so that a float32's 9.8 reads 9.8."""
    return array.astype(str).astype(np.float64) if array.dtype.kind == "f" and array.itemsize < 8 else array


class _Copier:
    def __init__(self) -> None:
        self._open: list[int] = []  # the ids of the values that are being copied, outermost first
        self._parts = 0

    def copy(self, value: object) -> Plain:
        self._parts += 1
        if value is None or type(value) in (bool, float, str):
            return value
        if id(value) in self._open or len(self._open) >= MAX_DEPTH:
            return "..."
        self._open.append(id(value))
        try:
            return self._convert(value)
        except Exception:  # a user's object may raise anything, and is not worth the run
            return f"<{type(value).__name__}>"
        finally:
            self._open.pop()

    def _convert(self, value: Any) -> Plain:
        if isinstance(value, enum.Enum):
            return self.copy(value.value)
        if isinstance(value, int):
            return int(value) if value.bit_length() <= _MAX_INTEGER_BITS else hex(value)
        if isinstance(value, float):
            return float(value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, np.ndarray | np.generic):
            return self._array(np.asarray(value))
        if isinstance(value, os.PathLike):
            return self.copy(os.fspath(value))
        if isinstance(value, Mapping | list | tuple | deque | set | frozenset):
            return self._container(value)
        if isinstance(value, functools.partial):
            return {"function": name_of(value), "args": self.copy(value.args), **self.copy(value.keywords)}
        if inspect.isfunction(value) and (value.__name__ == "<lambda>" or value.__closure__):
            return f"{name_of(value)} {fingerprint(value)[:8]}"  # its name does not say what it does
        if isinstance(value, type | np.ufunc) or inspect.isroutine(value):
            return name_of(value)
        if hasattr(type(value), "__array__"):
            return self._array(np.asarray(value))
        if (settings := settings_of(value)) or dataclasses.is_dataclass(value):
            return {"class": name_of(value), **self._container(settings)}
        text = repr(value)
        return f"<{name_of(value)}>" if " at 0x" in text or len(text) > MAX_ITEMS else text

    def _container(self, value: Any) -> Plain:
        if self._parts + len(value) > _MAX_PARTS:
            return f"<{name_of(value)} of {len(value):,} items>"
        if isinstance(value, Mapping):
            copied: dict[str, Plain] = {}
            for key, item in value.items():
                copied[unused_name(str(self.copy(key)), copied)] = self.copy(item)
            return copied
        items = [self.copy(item) for item in value]
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items

    def _array(self, array: NDArray[Any]) -> Plain:
        if array.size > MAX_ITEMS or self._parts > _MAX_PARTS:
            digest = "" if array.dtype.hasobject else " " + hashlib.blake2b(array.tobytes(), digest_size=4).hexdigest()
            return f"<{array.dtype} array of shape {array.shape}{digest}>"
        self._parts += array.size
        if array.dtype.kind in "biu":
            return array.tolist()
        if array.dtype.kind == "f":
            return array.astype(np.float64).tolist()
        return self.copy(array.tolist() if array.dtype.kind in "OUV" else array.astype(str).tolist())


def unused_name(name: str, taken: Mapping[str, object]) -> str:
    """Keys such as 1 and "1" have the same text, so the later one is marked."""
    while name in taken:
        name += "'"
    return name
