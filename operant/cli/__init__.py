"""The ``operant`` command. Each public module here is one subcommand, with ``configure`` and ``run``."""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

import operant
from operant.cli._options import INTERRUPTED, print_error
from operant.evaluation.internal import printable

__all__ = ["main"]


class _CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, which would bury the message."""
        self.exit(2, f"{self.prog}: error: {printable(message)}\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status: 0, 1 if it found a fault, or 2 for bad input."""
    parser = argparse.ArgumentParser(prog="operant", description=operant.__doc__)
    parser.add_argument("--version", action="version", version=f"operant {operant.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True, parser_class=_CommandParser)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            command = importlib.import_module(f"{__name__}.{module.name}")
            subparser = commands.add_parser(module.name, help=command.__doc__, description=command.__doc__)
            subparser.set_defaults(run=command.run, refuse=subparser.error)
            command.configure(subparser)
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        arguments.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        status = arguments.run(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # as in `operant list | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (operant.BatchError, OSError) as error:
        print_error(error)
        return 2
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
