"""Run every benchmark, beside whichever peers are installed. Run it on a quiet machine.

It ends with the targets that were missed. The exit status is 3 if there are any, or else 4 if a row was not measured.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

import page
from report import EXIT_MISSED, EXIT_NOT_MEASURED, build_info, summarize, vector_instructions

HERE = Path(__file__).parent
SUITES = [
    *("classic", "scaling", "rivals", "ahead", "planning", "standard", "orbital", "orbital_planning", "filters"),
    *("lattice", "kit", "contract", "learning", "hard_tasks", "training", "evaluation", "endurance"),
    *("portable", "start"),
]


def output_of(*arguments: str) -> tuple[list[str], int]:
    """A Python program's lines, shown as they come, and its exit status."""
    lines = []
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return lines, process.returncode


def record(suite: str, table: list[str]) -> None:
    """Each table names its own machine, since they can be written apart."""
    info = dict(re.findall(r"^(\w+)  +(.+)", build_info(), re.MULTILINE))
    machine = f"Measured on {info['CPU']} with {vector_instructions()}; {info['Compiler']}; Python {info['Python']}."
    page.record(suite, "\n".join([*table, "", machine]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--write", action="store_true", help="update results.md and docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}; the choices are {', '.join(SUITES)}")
    rows, failed = [], []
    for suite in arguments.suites or SUITES:
        lines, status = output_of(str(HERE / f"{suite}.py"))
        if status not in (0, EXIT_MISSED, EXIT_NOT_MEASURED):
            failed.append(f"{suite}.py")
            continue
        table = [line.rstrip() for line in lines if line.startswith("|")]
        rows += table
        if arguments.write:
            record(suite, table)
        print()
    print("Over all suites:")
    status = summarize(rows)
    if failed:
        print(f"{', '.join(failed)} failed, and wrote no table", file=sys.stderr)
    if arguments.write:
        page.main()
    sys.exit(1 if failed else status)


if __name__ == "__main__":
    main()
