"""What the subcommands share."""

from __future__ import annotations

import argparse
import ast
import contextlib
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import operant
from operant._utils.files import check_writable
from operant._utils.terminal import printable
from operant.cli._messages import describe, print_warning
from operant.engine.internal import Entry, EnvLike, look_up
from operant.kit import load_kernel
from operant.kit.internal import names_a_file
from operant.vector.internal import make_either

MAX_SEEDS = 1000  # to train at once


def count(limit: int) -> Callable[[str], int]:
    """A parser of an integer from 1 to ``limit``, whose digits may be grouped."""

    def parse(text: str) -> int:
        digits = text.replace(",", "").replace("_", "")
        if not digits.isdecimal() or len(digits) > 30 or not 1 <= int(digits) <= limit:
            raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {limit:,}, but is {text!r}")
        return int(digits)

    return parse


def integer(text: str) -> int:
    if not re.fullmatch(r"-?(\d{1,30}|\d{1,3}([,_]\d{3}){1,9})", text):
        raise argparse.ArgumentTypeError(f"must be a whole number, but is {text!r:.80}")
    return int(text.replace(",", ""))


def seconds(limit: int) -> Callable[[str], float]:
    """A parser of a time above 0 and up to ``limit``."""

    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < float(text) <= limit:
                return float(text)
        raise argparse.ArgumentTypeError(f"must be above 0 and at most {limit} seconds, but is {text!r:.80}")

    return parse


def seed_list(text: str) -> range | list[int]:
    try:
        if ":" in text:
            return range(*map(int, text.split(":")))
        return [int(seed) for seed in text.replace(",", " ").split()]
    except (TypeError, ValueError):
        raise argparse.ArgumentTypeError(f"must look like 3,1,4 or 100:200, but is {text!r:.80}") from None


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"must look like NAME=VALUE, but is {text!r:.80}")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return name, {"true": True, "false": False}.get(value, value)


class _AddParameter(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        name, value = values
        given = getattr(namespace, self.dest)
        if name in dict(given):
            print_warning(f"{flag} gives {name} more than once, and only the last value, {value!r:.80}, has effect")
        setattr(namespace, self.dest, [*given, values])


def add_pairs(add_argument: Callable[..., object], short: str, long: str, text: str) -> None:
    """Add a flag that may be repeated, and gives a list of names and values."""
    add_argument(short, long, type=_parameter, action=_AddParameter, default=[], metavar="NAME=VALUE", help=text)


def add_params(add_argument: Callable[..., object]) -> None:
    text = "an argument of the environment, as a Python literal or else as text; may be repeated"
    add_pairs(add_argument, "-p", "--param", text)


def add_threads(add_argument: Callable[..., object]) -> None:
    text = "the number of threads, which never changes a result (default: chosen by timing as it runs)"
    add_argument("-t", "--threads", type=count(4096), metavar="N", help=text)


def with_params(env: EnvLike, params: Mapping[str, Any]) -> Entry:
    """The environment with these arguments, which then cannot clash with those of the command itself."""
    entry, own = look_up(env), dict(params)
    limit = own.pop("max_episode_steps", entry.max_episode_steps)
    return replace(entry, params={**entry.params, **own}, max_episode_steps=limit)


@contextlib.contextmanager
def refusing() -> Iterator[None]:
    """Report whatever the user's own code raises, while their environment is built, as bad input."""
    try:
        yield
    except (operant.BatchError, OSError):
        raise
    except Exception as error:
        raise operant.ConfigError(describe(error)) from error


def check_output(path: Path) -> None:
    """Refuse a file that could not be written, before any work is done for it."""
    try:
        check_writable(path)
    except (FileNotFoundError, NotADirectoryError):
        raise argparse.ArgumentTypeError(f"the folder {str(path.parent)!r} does not exist") from None
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot write {str(path)!r}: {error.strerror}") from None


def shell_path(path: str | os.PathLike[str]) -> str:
    """A path or an id as one word of a command to paste, which no shell, terminal or option parser acts on."""
    text = os.fspath(path)
    text = f"./{text}" if text.startswith("-") else text
    with contextlib.suppress(UnicodeError):
        text.encode(getattr(sys.stdout, "encoding", None) or "utf-8")
        if text.isprintable():
            return shlex.quote(text)
    return "$'" + re.sub(rb"[^\w./:]", lambda found: b"\\x%02x" % ord(found[0]), os.fsencode(text)).decode() + "'"


def environment(text: str) -> str | type[operant.Kernel]:
    """The id itself, or the kernel of a .pyx file."""
    return load_kernel(text) if names_a_file(text) else text


def make_any(env: Any, num_envs: int = 1, **arguments: Any) -> operant.VectorEnv:
    """``make_either``, also for the name of a .pyx file."""
    return make_either(environment(env) if isinstance(env, str) else env, num_envs, **arguments)


def print_row(cells: Sequence[object], widths: Sequence[int]) -> None:
    """One line of a table. A negative width aligns its column to the left."""
    padded = (printable(str(cell)).ljust(-width).rjust(width) for cell, width in zip(cells, widths, strict=True))
    print("  ".join(padded).rstrip(), flush=True)
