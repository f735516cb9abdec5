"""What a task's ``reward_fn`` and ``terminated_fn`` get, and what becomes of their answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.validation import check_elements, real_array
from operant.engine import ArgumentError

Callback = Callable[[Mapping[str, NDArray[np.float32]], NDArray[np.int32]], ArrayLike]


def read_only_copy(array: NDArray[Any]) -> NDArray[Any]:
    copy = array.copy()
    copy.flags.writeable = False
    return copy


class FieldCopies(dict[str, NDArray[Any]]):
    """A dict that replaces each live array by a copy before handing it out, so an unread field costs nothing."""

    def __init__(self, live: Mapping[str, NDArray[Any]]) -> None:
        super().__init__(live)
        self._live = live

    def _copy(self, name: str) -> None:
        if name in self._live and super().get(name) is self._live[name]:
            self[name] = read_only_copy(self._live[name])

    def copy_all(self) -> None:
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
        self.copy_all()
        return super().popitem()

    def items(self) -> Any:
        self.copy_all()
        return super().items()

    def values(self) -> Any:
        self.copy_all()
        return super().values()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def add_rewards(rewards: NDArray[np.float32], answer: ArrayLike, live: NDArray[np.bool_]) -> None:
    rewards = rewards.reshape(len(live), -1)
    extra = _as_answer(answer, "reward_fn", live.shape, rewards.shape)
    by_agent = extra.reshape(len(live), -1)
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.add(rewards, by_agent, out=np.empty_like(rewards))
    if not np.isfinite(total).all():
        _check_finite(extra, "reward_fn", live)
        total[~live] = rewards[~live]
        # A reward that a field has already made NaN or infinite is not the function's doing.
        fits = np.isfinite(total) | ~np.isfinite(rewards)
        wanted = "small enough for the reward to fit float32"
        check_elements(fits, np.broadcast_to(by_agent, fits.shape), "reward_fn(...)", wanted, ArgumentError)
    rewards[...] = total


def add_terminations(terminated: NDArray[np.bool_], answer: ArrayLike, live: NDArray[np.bool_]) -> None:
    ends = _as_answer(answer, "terminated_fn", live.shape)
    if ends.dtype.kind == "f":
        _check_finite(ends, "terminated_fn", live)
    terminated |= ends != 0


def _as_answer(value: ArrayLike, name: str, *shapes: tuple[int, ...]) -> NDArray[Any]:
    array = real_array(value, f"what {name} returns", ArgumentError)
    if array.shape not in shapes:
        raise ArgumentError(f"{name} must return shape {' or '.join(map(str, shapes))}, but returned {array.shape}")
    return array


def _check_finite(answer: NDArray[Any], name: str, live: NDArray[np.bool_]) -> None:
    finite = np.isfinite(answer)
    finite[~live] = True
    check_elements(finite, answer, f"{name}(...)", "finite", ArgumentError)
