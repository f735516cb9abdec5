"""What the subcommands share."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Sequence
from typing import Any

import operant
from operant.kit._load import load_kernel, names_a_file
from operant.vector._multi import make_either

ENV_HELP = "an id, FILE.pyx or FILE.pyx:Class"


def count(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        digits = text.replace(",", "").replace("_", "")
        if not digits.isdecimal() or len(digits) > 30 or not 1 <= int(digits) <= most:
            raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {most:,}, but is {text!r}")
        return int(digits)

    return parse


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value <= 3600:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most 3600 seconds, but is {text!r}")
    return value


def environment(text: str) -> Any:
    """The id itself, or the kernel of a .pyx file."""
    return load_kernel(text) if names_a_file(text) else text


def make_any(env: Any, num_envs: int = 1, **arguments: Any) -> operant.VectorEnv:
    """``make_either``, also for the name of a .pyx file."""
    return make_either(environment(env) if isinstance(env, str) else env, num_envs, **arguments)


def print_row(cells: Sequence[object], widths: Sequence[int]) -> None:
    """One line of a table. A negative width aligns its column to the left."""
    padded = (str(cell).ljust(-width).rjust(width) for cell, width in zip(cells, widths, strict=True))
    print("  ".join(padded).rstrip(), flush=True)
