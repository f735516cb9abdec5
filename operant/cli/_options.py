"""What the subcommands share."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import operant
from operant.kit import load_kernel
from operant.kit.internal import names_a_file
from operant.vector.internal import make_either

ENV_HELP = "an id, FILE.pyx or FILE.pyx:Class"


def count(limit: int) -> Callable[[str], int]:
    """A parser of an integer from 1 to ``limit``, whose digits may be grouped."""

    def parse(text: str) -> int:
        digits = text.replace(",", "").replace("_", "")
        if not digits.isdecimal() or len(digits) > 30 or not 1 <= int(digits) <= limit:
            raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {limit:,}, but is {text!r}")
        return int(digits)

    return parse


def seconds(limit: int) -> Callable[[str], float]:
    """A parser of a time above 0 and up to ``limit``."""

    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < float(text) <= limit:
                return float(text)
        raise argparse.ArgumentTypeError(f"must be above 0 and at most {limit} seconds, but is {text!r:.80}")

    return parse


def check_folder(path: Path) -> None:
    """Refuse a file to be written whose folder is missing."""
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"the folder {str(path.parent)!r} does not exist")


def environment(text: str) -> str | type[operant.Kernel]:
    """The id itself, or the kernel of a .pyx file."""
    return load_kernel(text) if names_a_file(text) else text


def make_any(env: Any, num_envs: int = 1, **arguments: Any) -> operant.VectorEnv:
    """``make_either``, also for the name of a .pyx file."""
    return make_either(environment(env) if isinstance(env, str) else env, num_envs, **arguments)


def print_row(cells: Sequence[object], widths: Sequence[int]) -> None:
    """One line of a table. A negative width aligns its column to the left."""
    padded = (str(cell).ljust(-width).rjust(width) for cell, width in zip(cells, widths, strict=True))
    print("  ".join(padded).rstrip(), flush=True)
