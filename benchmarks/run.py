"""Run every benchmark, beside whichever peers are installed. Run it on a quiet machine."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/performance.md"
SUITES = ["classic", "scaling", "orbital", "lattice", "kit", "training", "evaluation", "endurance"]


def output_of(*arguments: str) -> tuple[list[str], int]:
    """A Python program's lines, shown as they come, and its exit status."""
    lines = []
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return lines, process.returncode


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
    missed = False
    for suite in arguments.suites or SUITES:
        lines, status = output_of(str(HERE / f"{suite}.py"))
        if status not in (0, 3):
            sys.exit(f"{suite}.py failed, so its table is left as it was")
        missed |= bool(status)
        if arguments.write:
            # The first line of `operant info` has the path of this checkout.
            replace_section("machine", "```text\n" + "".join(lines[1 : lines.index("\n")]) + "```\n")
            replace_section(suite, "".join(line for line in lines if line.startswith("|")))
    sys.exit(3 if missed else 0)


if __name__ == "__main__":
    main()
