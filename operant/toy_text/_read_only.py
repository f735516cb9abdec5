"""Containers that refuse edits, for data that describes the dynamics and cannot change them."""

from __future__ import annotations

from typing import NoReturn, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")
V = TypeVar("V")
Scalar = TypeVar("Scalar", bound=np.generic)


def _refuse(self: object, *args: object, **kwargs: object) -> NoReturn:
    raise TypeError(
        "P is read-only, since editing it would not change the environment. "
        "copy.deepcopy(P) gives plain dicts and lists."
    )


class ReadOnlyDict(dict[K, V]):
    """Its copies and pickles are plain dicts."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return dict, (), None, None, iter(self.items())


class ReadOnlyList(list[V]):
    """Its copies and pickles are plain lists."""

    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return list, (), None, iter(self)


def read_only_array(values: NDArray[Scalar]) -> NDArray[Scalar]:
    """A copy that is backed by ``bytes``, so that it cannot be made writable again."""
    return np.frombuffer(values.tobytes(), values.dtype).reshape(values.shape)
