"""What the engine raises."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import gymnasium.error

from operant._utils.validation import unknown as unknown


class BatchError(Exception):
    """The base class of the engine's errors."""


class ConfigError(BatchError, ValueError):
    """The worlds cannot be built from this environment and these arguments. It is also a ``ValueError``."""


class TooLargeError(ConfigError, MemoryError):
    """The worlds, or a call's results, do not fit in memory. It is also a ``ConfigError`` and a ``MemoryError``."""


class UnknownArgumentError(ConfigError, TypeError):
    """The environment has no argument of this name. It is also a ``ConfigError`` and a ``TypeError``."""

    @classmethod
    def of(cls, name: str, explanation: str) -> UnknownArgumentError:
        """Return the error for the argument ``name``, with ``explanation`` at the end of its message.

        The message says "unexpected keyword argument", as Python's does. Libraries such as TorchRL look for those
        words before they try again without the argument.
        """
        return cls(f"the environment got an unexpected keyword argument {name!r:.200}: {explanation}")


class ObserveError(BatchError, ValueError):
    """An ``ObsSpec``, or what a kernel gave to ``observes``, is not valid. It is also a ``ValueError``."""


class ArgumentError(BatchError, ValueError):
    """An action, count, index, seed, buffer or snapshot was refused, and nothing has changed.

    It is also a ``ValueError``.
    """


class BusyError(BatchError, RuntimeError):
    """Another call is still running on this engine. It is also a ``RuntimeError``.

    Give each thread its own environment, and do not call an environment from its own callbacks.
    """


class ClosedError(BatchError, gymnasium.error.ClosedEnvironmentError, RuntimeError):
    """A batch was used after ``close``. It is also a ``RuntimeError`` and Gymnasium's ``ClosedEnvironmentError``."""


class ResetNeededError(BatchError, gymnasium.error.ResetNeeded, RuntimeError):
    """A step came before the first ``reset``, or after an episode's end with autoreset disabled.

    It is also a ``RuntimeError`` and Gymnasium's ``ResetNeeded``.
    """


class StepError(BatchError, RuntimeError):
    """Some worlds failed in a step or a reset, and all the others have moved on. It is also a ``RuntimeError``.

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
