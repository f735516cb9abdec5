"""What the engine raises."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium.error

from operant._utils.validation import unknown as unknown


class BatchError(Exception):
    """The base of the engine's errors."""


class ConfigError(BatchError, ValueError):
    """The worlds cannot be built, or given these parameters."""


class TooLargeError(ConfigError, MemoryError):
    """The batch does not fit in this machine's memory."""


class UnknownArgumentError(ConfigError, TypeError):
    """The environment has no such argument."""

    @classmethod
    def of(cls, name: str, explanation: str) -> UnknownArgumentError:
        """It has Python's words, which libraries such as TorchRL look for before they try without the argument."""
        return cls(f"the environment got an unexpected keyword argument {name!r:.200}: {explanation}")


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


def too_large(what: str) -> TooLargeError:
    return TooLargeError(f"there is not enough memory for {what}. Use a smaller batch or smaller worlds.")


@contextlib.contextmanager
def refuse_too_large(what: str) -> Iterator[None]:
    """Turn a ``MemoryError`` into a ``TooLargeError`` that names ``what`` did not fit."""
    try:
        yield
    except TooLargeError:
        raise
    except MemoryError as cause:
        raise too_large(what) from cause
