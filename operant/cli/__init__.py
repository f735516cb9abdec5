"""The ``operant`` command. Each public module here is one subcommand, with ``configure`` and ``run``."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import operant
from operant._utils.terminal import printable
from operant.cli._messages import DEBUG, make_warnings_plain, print_error
from operant.cli._stopping import BROKEN_PIPE, INTERRUPTED, TERMINATED, on_sigterm
from operant.cli._streams import GuardedStream, OutputError

__all__ = ["main"]

# They last as long as the process, for what is printed on its way out.
_guards_of_the_process = contextlib.ExitStack()


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a command as Ctrl-C does."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.color = False  # from Python 3.14; its codes would be shown as text


class _CommandParser(_Parser):
    """Imports its subcommand only if that is the one chosen."""

    def __init__(self, command: str, **settings: Any) -> None:
        super().__init__(**settings)
        self._command = command

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        command = importlib.import_module(f"{__name__}.{self._command}")
        self.set_defaults(run=command.run, refuse=self.error)
        command.configure(self)
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        """Without the usage, which would bury the message."""
        self.exit(2, f"{self.prog}: error: {printable(message)}\n")


def _docstring(file: Path) -> str:
    return file.read_text(encoding="utf-8").split('"""')[1]


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    epilog = f"`operant COMMAND --help` lists a command's options. Set {DEBUG}=1 to see the calls that led to an error."
    parser = _Parser(prog="operant", description=operant.__doc__, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"operant {operant.__version__}")
    commands = parser.add_subparsers(prog="operant", metavar="COMMAND", required=True, parser_class=_CommandParser)
    for file in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        summary = _docstring(file)
        commands.add_parser(file.stem, command=file.stem, help=summary, description=summary)
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        arguments.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def _terminate() -> NoReturn:
    raise _Terminated


def _run(argv: Sequence[str] | None) -> int:
    try:
        with on_sigterm(_terminate):
            arguments = _parse(argv)
            return arguments.run(arguments) or 0
    except KeyboardInterrupt as stop:
        return TERMINATED if isinstance(stop, _Terminated) else INTERRUPTED
    except OutputError:
        return 0  # the stream knows why
    except SystemExit:
        raise
    except BaseException as error:
        print_error(error)
        return 2


def _output_status(stdout: GuardedStream) -> int:
    stdout.drain()
    if stdout.error is None:
        return 0
    if isinstance(stdout.error, BrokenPipeError):  # as in `operant list | head -1`
        return BROKEN_PIPE
    print_error(f"cannot write to standard output: {stdout.error.strerror or stdout.error}")
    return 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run the ``operant`` command from Python.

    Parameters
    ----------
    argv : list of str, optional
        The words after ``operant``, such as ``["train", "CartPole-v1"]``. Without it, they come from ``sys.argv``, and
        the command's handling of standard output, standard error and warnings stays in place until the process ends.

    Returns
    -------
    int
        The exit status.

    Raises
    ------
    SystemExit
        After ``--help`` or ``--version``, or if the arguments cannot be parsed.

    Examples
    --------
    >>> from operant.cli import main
    >>> main(["new", "maze"])
    Wrote maze.pyx, with the class Maze. ...
    0
    """
    stdout, stderr = GuardedStream(sys.stdout, 1, essential=True), GuardedStream(sys.stderr, 2, essential=False)
    with contextlib.ExitStack() as guards_of_the_call:
        guards = _guards_of_the_process if argv is None else guards_of_the_call
        guards.enter_context(contextlib.redirect_stdout(stdout))
        guards.enter_context(contextlib.redirect_stderr(stderr))
        make_warnings_plain(guards)
        guards_of_the_call.callback(stderr.drain)
        try:
            status = _run(argv)
        except SystemExit as leaving:  # as after --help
            if (failed := _output_status(stdout)) and not leaving.code:
                return failed
            raise
        failed = _output_status(stdout)
        return status or failed
