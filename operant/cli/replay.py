"""Play a lattice world's replay log again, and name the first tick that differs."""

from __future__ import annotations

import argparse
import runpy

from operant import ArgumentError
from operant._utils.terminal import printable
from operant._utils.validation import unknown
from operant.cli._loading import loading
from operant.lattice import Lattice, verify_replay


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a log that operant.lattice.ReplayWriter wrote")
    parser.add_argument(
        "--lattice",
        metavar="SCRIPT.py:NAME",
        help="run this script and use its Lattice called NAME, for a log that does not contain its lattice",
    )


def _load(text: str) -> Lattice:
    path, _, name = text.rpartition(":")
    if not path:
        raise ArgumentError(f"--lattice takes SCRIPT.py:NAME, but got {text!r}")
    with loading(f"--lattice {text}"):
        defined = runpy.run_path(path)
    found = {key: value for key, value in defined.items() if isinstance(value, Lattice)}
    if name not in found:
        raise ArgumentError(f"{path} has an {unknown('Lattice', name, found)}")
    return found[name]


def run(arguments: argparse.Namespace) -> int:
    report = verify_replay(arguments.file, None if arguments.lattice is None else _load(arguments.lattice))
    print(f"{printable(arguments.file)}: {report}")
    return 0 if report.ok else 1
