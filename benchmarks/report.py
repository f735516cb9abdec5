"""Prints each benchmark's result beside its target, as rows of a Markdown table, and then the targets not met."""

from __future__ import annotations

import argparse
import functools
import re
import subprocess
import sys
from collections.abc import Callable, Iterable

MISSED, NOT_MEASURED = "**missed**", "**not measured**"
EXIT_MISSED, EXIT_NOT_MEASURED = 3, 4
HEADER = "| Case | Operant | Beside | Result | Target |\n|---|---|---|---|---|"

_rows: list[str] = []


@functools.cache
def build_info() -> str:
    return subprocess.check_output([sys.executable, "-P", "-m", "operant", "info"], text=True)


def vector_instructions() -> str:
    """The widest that Operant was compiled to use."""
    target = re.search(r"^Target .*\((.+)\)", build_info(), re.MULTILINE)[1]
    return {"AVX512F": "AVX-512"}.get(target, target)


def max_threads() -> int:
    return int(re.search(r"^Threads\D+(\d+)", build_info(), re.MULTILINE)[1])


def readable(rate: float) -> str:
    rounded = float(f"{rate:.3g}")
    for power, prefix in (9, "G"), (6, "M"), (3, "k"):
        if rounded >= 10**power:
            return f"{rounded / 10**power:g} {prefix}"
    return f"{rounded:g}"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def _print_row(*cells: str) -> None:
    _rows.append(f"| {' | '.join(cells)} |")
    print(_rows[-1], flush=True)


def cells_of(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("|")[1:-1]]


def printed_rows() -> list[str]:
    return list(_rows)


def row(case: str, ours: str, peer: str = "", result: str = "", target: str = "", met: bool | None = None) -> None:
    """A row with a target must say whether it was met."""
    if bool(target) != (met is not None):
        raise TypeError(f"a target and its check go together, but {case!r} has {target=} and {met=}")
    _print_row(case, ours, peer, result, f"{target}, {MISSED}" if target and not met else target)


def unmeasured_row(case: str, reason: str, target: str = "", ours: str = "") -> None:
    _print_row(case, ours, reason, "", f"{target}, {NOT_MEASURED}" if target else NOT_MEASURED)


def _ratio_cells(ratio: float, target: float | None) -> tuple[str, str, bool | None]:
    return (times(ratio), "", None) if target is None else (times(ratio), f"{target:,g}×", ratio >= target)


def ratio_row(case: str, ours: float, peer: float | None, peer_name: str, target: float | None = None) -> None:
    """A row for two rates, of which ours should be ``target`` times the other. A missing peer's rate is None."""
    if peer is None:
        unmeasured_row(case, f"{peer_name} is not installed", f"{target:,g}×" if target else "", readable(ours))
    else:
        row(case, readable(ours), f"{readable(peer)} ({peer_name})", *_ratio_cells(ours / peer, target))


def time_row(case: str, ours: float, peer: float, peer_name: str, target: float) -> None:
    """A row for two times in seconds, of which the peer's should be ``target`` times ours."""
    row(case, f"{ours:.3g} s", f"{peer:.3g} s ({peer_name})", *_ratio_cells(peer / ours, target))


def relative_row(case: str, ratio: float, other: str, target: float | None = None) -> None:
    """A ratio alone, where another row gives the rate. The machine drifts, so a second figure would differ."""
    row(case, "", other, *_ratio_cells(ratio, target))


def summarize(rows: Iterable[str] = _rows) -> int:
    """List the rows that missed their target or were not measured, and return the exit status for them."""
    table = [cells_of(line) for line in rows]
    missed = [cells for cells in table if cells[-1].endswith(MISSED)]
    unmeasured = [cells for cells in table if cells[-1].endswith(NOT_MEASURED)]
    if unmeasured:
        print(f"\nNot measured ({len(unmeasured)}):")
    for case, _, reason, _, _ in unmeasured:
        print(f"- {case}: {reason}")
    print(f"\nMissed ({len(missed)}):" if missed else "\nNo target that was measured was missed.")
    for case, ours, _, result, target in missed:
        print(f"- {case}: {result or ours}; the target is {target.removesuffix(f', {MISSED}')}")
    if missed:
        return EXIT_MISSED
    return EXIT_NOT_MEASURED if unmeasured else 0


def main(description: str | None, *cases: Callable[[float], None]) -> None:
    """Run the cases named on the command line, or all. The exit status is that of ``summarize``."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(by_name)}")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each rate (default: 2)")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(by_name):
        parser.error(f"unknown cases {sorted(unknown)}; the choices are {', '.join(by_name)}")
    print(build_info())
    print(HEADER)
    for name in arguments.cases or by_name:
        by_name[name](arguments.seconds)
    sys.exit(summarize())
