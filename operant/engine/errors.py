"""What the engine raises."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any

import gymnasium.error


class BatchError(Exception):
    """The base of the engine's errors."""


class ConfigError(BatchError, ValueError):
    """The worlds cannot be built, or given these parameters."""


class TooLargeError(ConfigError, MemoryError):
    """The batch does not fit in this machine's memory."""


class ObserveError(BatchError, ValueError):
    """An observation spec cannot be compiled."""


class ArgumentError(BatchError, ValueError):
    """An action, count, index, seed, buffer or snapshot was refused. Nothing has changed."""


class BusyError(BatchError, RuntimeError):
    """Another call is still running on this engine."""


class ClosedError(BatchError, gymnasium.error.ClosedEnvironmentError, RuntimeError):
    """The environment was used after ``close``."""


class ResetNeededError(BatchError, gymnasium.error.ResetNeeded, RuntimeError):
    """A world must be reset before it is stepped."""


class StepError(BatchError, RuntimeError):
    """Some worlds failed. All the others have moved on.

    Attributes
    ----------
    worlds : tuple of int
        The worlds that failed. Their ticks have not advanced.
    result : object
        What the call would have returned, so that the other worlds' results are not lost.
    """

    worlds: tuple[int, ...] = ()
    result: Any = None


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """A message for a name that is not among ``known``, with the nearest one that is."""
    by_lower = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name)[:200].lower(), by_lower, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    choices = f"The choices are {', '.join(by_lower.values())}." if by_lower else "There are none."
    return f"unknown {what} {name!r:.200}.{hint} {choices}"
