"""How an emulated batch reports what went wrong, and saves the rest of an info that has a bad entry."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from operant._utils.modules import picklable
from operant._utils.trees import KeyPath
from operant.adapters._infos import Info
from operant.engine import BatchError, StepError

_ENTRY_DEPTH = 3  # enough for an agent's info and a dict within it


class WorkerError(BatchError, RuntimeError):
    """A worker process of an emulated batch has died, and the batch is now closed.

    It is both a ``BatchError`` and a ``RuntimeError``.

    Attributes
    ----------
    worlds : tuple of int
        The indices of the environments that were lost.
    result : object
        What the step or reset would have returned, or ``None``. It is valid for all the other environments.
    """

    worlds: tuple[int, ...] = ()
    result: Any = None


@picklable
class UnpicklableInfoError(StepError, TypeError):
    """Part of an info could not be sent from a worker. It is a ``TypeError``, as pickle's own error is."""


def reshape_result(error: BaseException, function: Callable[[Any], object]) -> None:
    """The worlds may have moved in a call that raised. If so, take in its result, and give it the caller's form."""
    result = getattr(error, "result", None)
    if isinstance(error, StepError | WorkerError | KeyboardInterrupt) and result is not None:
        error.result = function(result)  # type: ignore[union-attr]


def describe(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # its own __str__ has failed
        return type(error).__name__


def info_entries(info: Mapping[Any, Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """The values of an info and of the first few levels of dicts in it, each after its keys."""
    for key, value in info.items():
        if isinstance(value, dict) and value and len(path) + 1 < _ENTRY_DEPTH:
            yield from info_entries(value, (*path, key))
        else:
            yield (*path, key), value


def put_entry(info: Info, path: KeyPath, value: object) -> None:
    for key in path[:-1]:
        info = info.setdefault(key, {})
    info[path[-1]] = value
