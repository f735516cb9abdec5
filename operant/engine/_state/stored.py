"""Reads a snapshot, which may be damaged or of anything at all, one checked entry at a time."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from operant.engine.errors import ArgumentError

T = TypeVar("T", int, float, str)


class Stored:
    """Entries are loaded only when they are asked for, and it remembers which were."""

    def __init__(self, entries: Mapping[Any, Any]) -> None:
        self._entries = entries
        self._keys = dict.fromkeys(entries)
        self._unread = set(self._keys)
        self.is_current = True  # false once it has been upgraded

    @classmethod
    def of(cls, state: object) -> Stored:
        if not isinstance(state, Mapping) or "version" not in list(state):
            raise ArgumentError(f"a snapshot is the dict that get_state() returns, but this is {state!r:.80}")
        return cls(state)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def add(self, entries: dict[str, Any]) -> None:
        """Supply what an older version lacks."""
        self._entries = ChainMap(entries, self._entries)  # type: ignore[arg-type]
        self._keys |= dict.fromkeys(entries)
        self.is_current = False

    def read(self, key: str) -> Any:
        if key not in self._keys:
            raise ArgumentError(f"the snapshot lacks {key!r}")
        self._unread.discard(key)
        try:
            return self._entries[key]
        except Exception as error:  # np.load reads an entry only now, and a damaged one raises almost anything
            raise ArgumentError(f"the snapshot's {key} cannot be read: {error}") from error

    def scalar(self, key: str, kind: type[T]) -> T:
        value = self.read(key)
        if isinstance(value, np.ndarray | np.generic) and not value.shape:
            value = value.tolist()
        if type(value) is not kind:
            raise ArgumentError(f"the snapshot's {key} must be one {kind.__name__}, but is {value!r:.80}")
        return value

    def get(self, key: str, kind: type[T]) -> T | None:
        return self.scalar(key, kind) if key in self._keys else None

    def expect(self, key: str, ours: T) -> None:
        if (theirs := self.scalar(key, type(ours))) != ours:
            raise ArgumentError(f"the snapshot's {key} is {theirs!r:.80}, but this engine's is {ours!r}.")

    def array(self, key: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        """A copy, in this machine's byte order."""
        value = self.read(key)
        if not isinstance(value, np.ndarray):
            raise ArgumentError(f"the snapshot's {key} must be an array, but is {value!r:.80}")
        if value.shape != shape or not np.can_cast(value.dtype, dtype, "equiv"):
            raise ArgumentError(
                f"the snapshot's {key} must be {dtype} with shape {shape}, "
                f"but is {value.dtype} with shape {value.shape}"
            )
        return np.array(value, dtype)

    def names(self, prefix: str) -> list[str]:
        return [key.removeprefix(prefix) for key in self._keys if isinstance(key, str) and key.startswith(prefix)]

    def skip(self, *prefixes: str) -> None:
        self._unread -= {prefix + name for prefix in prefixes for name in self.names(prefix)}

    def refuse_unread(self) -> None:
        if self._unread:
            raise ArgumentError(f"the snapshot has the unknown entry {min(self._unread, key=str)!r}")
