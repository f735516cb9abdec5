"""Prints each benchmark's result beside its target, as rows of a Markdown table."""

from __future__ import annotations

import argparse
import subprocess
import sys
from collections.abc import Callable

from operant.cli import main as operant_command
from operant.cli._timing import readable

missed: list[str] = []

_PEAK = """
import resource, sys
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
"""


def probe_memory(code: str) -> list[float]:
    """The numbers that ``code`` prints in a fresh process, where ``peak()`` is its peak resident bytes so far."""
    # The shell in between keeps it from inheriting our peak.
    command = ["sh", "-c", '"$0" -c "$1"; exit', sys.executable, _PEAK + code]
    return [float(word) for word in subprocess.check_output(command, text=True).split()]


def row(case: str, ours: str, peer: str, result: str, target: str = "", met: bool = True) -> None:
    if not met:
        missed.append(case)
    print(f"| {case} | {ours} | {peer} | {result} | {target}{'' if met else ', **missed**'} |", flush=True)


def ratio_row(case: str, ours: float, peer: float, peer_name: str, target: float) -> None:
    """A row for two rates, of which ours should be ``target`` times the other."""
    ratio = ours / peer
    shown = f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"
    row(case, readable(ours), f"{readable(peer)} ({peer_name})", shown, f"{target:g}×", ratio >= target)


def main(description: str | None, *cases: Callable[[float], None]) -> None:
    """Run the cases named on the command line, or all. The exit status is 3 if a target was missed."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(by_name)}")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each rate (default: 2)")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(by_name):
        parser.error(f"unknown cases {sorted(unknown)}; the choices are {', '.join(by_name)}")
    operant_command(["info"])
    print("\n| Case | Operant | Beside | Result | Target |\n|---|---|---|---|---|")
    for name in arguments.cases or by_name:
        by_name[name](arguments.seconds)
    sys.exit(3 if missed else 0)
