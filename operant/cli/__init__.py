"""The ``operant`` command. Each public module here is one subcommand, with ``configure`` and ``run``."""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

import operant

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status: 0, 1 if it found a fault, or 2 for bad input."""
    parser = argparse.ArgumentParser(prog="operant", description=operant.__doc__)
    parser.add_argument("--version", action="version", version=f"operant {operant.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            command = importlib.import_module(f"{__name__}.{module.name}")
            subparser = commands.add_parser(module.name, help=command.__doc__, description=command.__doc__)
            subparser.set_defaults(run=command.run)
            command.configure(subparser)
    arguments = parser.parse_args(argv)
    try:
        status = arguments.run(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # as in `operant list | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (operant.BatchError, OSError) as error:
        print(f"operant: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
