"""Standard output and error while a command runs: no text drives the terminal, and no failure to write is lost."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from operant._utils.terminal import TerminalCodes, printable

_BEYOND_PLAIN = re.compile(r"[^\t\n -~]+")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]")
_STAND_INS = {"±": "+/-", "…": "...", "×": "x", "−": "-", "–": "-"}


class OutputError(OSError):
    """Standard output takes no more, so the command may as well stop."""


def _writing_package() -> str:
    """The package of the code that called this module, or ``sys`` if the interpreter itself did."""
    frame = sys._getframe()
    while frame.f_globals is globals():
        if frame.f_back is None:
            return "sys"
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class GuardedStream:
    """Stands in for ``sys.stdout`` or ``sys.stderr``.

    Control characters are escaped in what Operant writes, and in what the standard library writes for it: argparse's
    errors, warnings, logs and tracebacks. What other code prints is passed on, with its colours and bars.

    Attributes
    ----------
    error : OSError or None
        Why it failed. Everything that was written since is dropped.
    """

    def __init__(self, stream: TextIO | None, descriptor: int, *, essential: bool) -> None:
        self.error: OSError | None = None
        self._essential, self._is_closed = essential, stream is None or getattr(stream, "closed", False)
        if stream is None or self._is_closed:
            _occupy(descriptor)
            stream = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115
        self._stream, self._name = stream, "stdout" if descriptor == 1 else "stderr"

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """As cloudpickle sends a standard stream to another process."""
        return getattr, (sys, self._name)

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        package, shown = _writing_package(), text
        if (package == "operant" or package in sys.stdlib_module_names) and not isinstance(text, TerminalCodes):
            shown = _BEYOND_PLAIN.sub(lambda found: printable(found[0]), text)
        if self._is_closed and text:
            self.error = OSError(errno.EBADF, "it is closed")
        if self.error is None:
            with self._noting_failure():
                self._stream.write(_BEYOND_ASCII.sub(self._encodable, shown))
        self._stop_the_command(package)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        self.drain()
        self._stop_the_command(_writing_package())

    def drain(self) -> None:
        """Flush, and never raise."""
        if self.error is None:
            # If the user's code has closed or detached it, that has flushed it too.
            with self._noting_failure(), contextlib.suppress(ValueError):
                self._stream.flush()

    def _stop_the_command(self, package: str) -> None:
        """Only the command's own output stops it. A lost ``print`` of the user's must not cost the run."""
        if self.error is not None and self._essential and package == "operant":
            raise OutputError(*self.error.args)

    def _encodable(self, found: re.Match[str]) -> str:
        letter = found[0]
        try:
            letter.encode(getattr(self._stream, "encoding", None) or "utf-8")
        except UnicodeError:
            return _STAND_INS.get(letter) or ascii(letter)[1:-1]
        return letter

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except ValueError:  # the user's code has closed it
            self.error = OSError(errno.EBADF, "it is closed")
        except OSError as error:
            self.error = error
            with contextlib.suppress(OSError, AttributeError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())  # or Python would try its buffer again at exit


def _occupy(descriptor: int) -> None:
    """Left closed, it would go to the next file that is opened, and with it whatever compiled code prints."""
    try:
        os.fstat(descriptor)
    except OSError:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        if nowhere != descriptor:
            os.dup2(nowhere, descriptor)
            os.close(nowhere)
        os.set_inheritable(descriptor, True)
