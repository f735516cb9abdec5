"""The fields that a task's callbacks get. They never change, yet a field that nobody can read is never copied."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from operant.engine.errors import refuse_too_large


@refuse_too_large("the copies that a task's callbacks get")
def read_only_copy(array: NDArray[Any]) -> NDArray[Any]:
    copy = array.copy()
    copy.flags.writeable = False
    return copy


class FieldCopies(dict[str, NDArray[Any]]):
    """A dict that replaces each live array by a copy before handing it out."""

    def __init__(self, live: Mapping[str, NDArray[Any]]) -> None:
        super().__init__(live)
        self._live = live

    def _copy(self, name: str) -> None:
        if name in self._live and super().get(name) is self._live[name]:
            self[name] = read_only_copy(self._live[name])

    def _copy_all(self) -> None:
        for name in self._live:
            self._copy(name)

    def __getitem__(self, name: str) -> NDArray[Any]:
        self._copy(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()  # with this overridden, dict(), copy(), | and ** read through __getitem__

    def get(self, name: str, default: Any = None) -> Any:
        self._copy(name)
        return super().get(name, default)

    def setdefault(self, name: str, default: Any = None) -> Any:
        self._copy(name)
        return super().setdefault(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self._copy(name)
        return super().pop(name, *default)

    def popitem(self) -> Any:
        self._copy_all()
        return super().popitem()

    def items(self) -> Any:
        self._copy_all()
        return super().items()

    def values(self) -> Any:
        self._copy_all()
        return super().values()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def call_with_copies(function: Callable[[FieldCopies], None], live: Mapping[str, NDArray[Any]]) -> None:
    """Call the function on these fields. If it keeps the dict, copy the rest before they can change."""
    fields = FieldCopies(live)
    reference = weakref.ref(fields)
    try:
        function(fields)
    finally:
        del fields
        if (kept := reference()) is not None:
            kept._copy_all()
