"""The array that an attribute gives, so that ``env.state[2] = 0.1`` reaches the world."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray


class _Link(NamedTuple):
    values: NDArray[Any]  # the array's memory, writable
    read: Callable[[], NDArray[Any]]
    write: Callable[[NDArray[Any]], None]


class LiveArray(np.ndarray[Any, Any]):
    """A copy of an attribute, whose item assignments and in-place operators are passed on.

    It is read-only to every other way of writing, so none is ignored. As in Gymnasium, it keeps its values when the
    attribute changes, and is from then on the caller's alone.
    """

    _link: _Link | None = None

    @classmethod
    def of(
        cls, values: NDArray[Any], read: Callable[[], NDArray[Any]], write: Callable[[NDArray[Any]], None]
    ) -> LiveArray:
        own = np.array(values)
        array = own.view(cls)
        array.flags.writeable, array._link = False, _Link(own, read, write)
        return array

    def __array_finalize__(self, source: object) -> None:
        if isinstance(source, LiveArray) and not self.flags.writeable:  # a view, and not a copy
            self._link = source._link

    @contextlib.contextmanager
    def _editing(self) -> Iterator[NDArray[Any]]:
        plain, link = np.asarray(self), self._link
        if link is None:
            yield plain
            return
        plain.flags.writeable, before = True, link.values.copy()
        try:
            yield plain
            if np.array_equal(link.read(), before, equal_nan=before.dtype.kind == "f"):
                link.write(link.values)
                if np.shape(stored := link.read()) == before.shape:
                    link.values[...] = stored  # as the world has rounded it
        except BaseException:
            link.values[...] = before
            raise

    def __setitem__(self, key: Any, value: Any) -> None:
        with self._editing() as plain:
            plain[key] = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        given = options.get("out", ())
        with contextlib.ExitStack() as edits:
            if given:
                options["out"] = tuple(
                    edits.enter_context(out._editing()) if isinstance(out, LiveArray) else out for out in given
                )
            if method == "at" and isinstance(inputs[0], LiveArray):  # NumPy writes even to a read-only array
                inputs = edits.enter_context(inputs[0]._editing()), *inputs[1:]
            inputs = tuple(np.asarray(each) if isinstance(each, LiveArray) else each for each in inputs)
            if isinstance(options.get("where"), LiveArray):
                options["where"] = np.asarray(options["where"])
            result = getattr(ufunc, method)(*inputs, **options)
        return given[0] if len(given) == 1 else result

    def __deepcopy__(self, memo: object) -> NDArray[Any]:  # type: ignore[override]
        return np.array(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return np.array(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
