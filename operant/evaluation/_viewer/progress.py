"""A progress bar for runs that take a while."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from datetime import timedelta

from operant._utils.terminal import TerminalCodes

_DELAY_S, _PERIOD_S = 1.0, 0.1


def draw(codes: str) -> None:
    """Write to standard error. Any text of the user's in ``codes`` must have been made printable."""
    sys.stderr.write(TerminalCodes(codes))
    sys.stderr.flush()


def on_terminal() -> bool:
    with contextlib.suppress(AttributeError, ValueError):
        return sys.stderr.isatty()
    return False


def terminal_size() -> tuple[int, int]:
    """The columns and lines of standard error."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        columns, lines = os.get_terminal_size(sys.stderr.fileno())
        return columns or 80, lines or 24
    return 80, 24


class ProgressBar:
    """One line on standard error, which appears after a second and is wiped at the end."""

    def __init__(self, total: int) -> None:
        self._total, self._began, self._shown = total, time.monotonic(), False
        self._due = self._began + _DELAY_S

    def show(self, done: int) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due, self._shown = now + _PERIOD_S, True
        filled = 24 * done // self._total
        line = f"[{'#' * filled:.<24}] {done:,} of {self._total:,} episodes"
        if done:
            line += f", {timedelta(seconds=round((now - self._began) * (self._total / done - 1)))} left"
        self._write(line[: terminal_size()[0] - 1])

    def _write(self, line: str) -> None:
        with contextlib.suppress(AttributeError, OSError, ValueError):  # a lost terminal must not cost the run
            draw(f"\r{line}\x1b[K")

    def close(self) -> None:
        if self._shown:
            self._write("")
