"""Run every benchmark, beside whichever peers are installed. Run it on a quiet machine.

It ends with the targets that were missed. The exit status is 3 if there are any, or else 4 if a row was not measured.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

from report import EXIT_MISSED, EXIT_NOT_MEASURED, build_info, summarize, vector_instructions

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/performance.md"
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


def machine() -> str:
    """Each table names its own, since they can be written apart."""
    info = dict(re.findall(r"^(\w+)  +(.+)", build_info(), re.MULTILINE))
    return f"Measured on {info['CPU']} with {vector_instructions()}; {info['Compiler']}; Python {info['Python']}."


def replace_section(name: str, text: str) -> None:
    page = PAGE.read_text(encoding="utf-8")
    page = re.sub(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", lambda found: f"{found[1]}\n{text}\n{found[2]}", page)
    PAGE.write_text(page, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suites {sorted(unknown)}; the choices are {', '.join(SUITES)}")
    rows, failed = [], []
    for suite in arguments.suites or SUITES:
        lines, status = output_of(str(HERE / f"{suite}.py"), *(["--draw"] if arguments.write else []))
        if status not in (0, EXIT_MISSED, EXIT_NOT_MEASURED):
            failed.append(f"{suite}.py")
            continue
        table = [line for line in lines if line.startswith("|")]
        rows += table
        if arguments.write:
            replace_section(suite, f"{''.join(table)}\n{machine()}\n")
        print()
    print("Over all suites:")
    status = summarize(rows)
    sys.exit(f"{', '.join(failed)} failed, and wrote no table" if failed else status)


if __name__ == "__main__":
    main()
