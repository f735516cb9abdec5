"""How long it takes to start: the install, the import, a first environment and the command."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from report import main, row, unmeasured_row
from timing import FIRST_RELEASE
from workload import cost, probe

TIMED = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
IMPORT = cost("`import operant`", lambda: probe(TIMED.format("operant"))[0], "seconds")
MOST = 1.5  # times Gymnasium's import
ROOT = Path(__file__).resolve().parent.parent
INSTALL = '"$0" -m venv .venv && .venv/bin/pip install -e .'  # the README's


def median_times(seconds: float, *commands: list[str]) -> list[tuple[float, float]]:
    """For each of Python's command lines, the seconds that its process takes and any that it prints.

    The commands take turns. An uncounted first round caches their bytecode, whatever the environment says.
    """

    def run(arguments: list[str]) -> tuple[float, float]:
        began = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-P", *arguments], env=environment)
        return time.perf_counter() - began, float(output) if output[:1].isdigit() else 0.0

    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        _, *rounds = ([run(command) for command in commands] for _ in range(1 + max(3, round(7 * seconds))))
    return [
        (statistics.median(whole for whole, _ in times), statistics.median(printed for _, printed in times))
        for times in zip(*rounds, strict=True)
    ]


def compare(case: str, ours: float, peer: float, peer_name: str, most: float | None = None) -> None:
    cells = case, f"{ours:.3g} s", f"{peer:.3g} s ({peer_name})", f"{ours / peer:.2f}× the time"
    if most is None:
        row(*cells)
    else:
        row(*cells, f"at most {most}×", ours <= most * peer)


def install_time(commit: str) -> float:
    with tempfile.TemporaryDirectory() as clone:
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=clone, check=True)
        began = time.perf_counter()
        subprocess.run(["sh", "-c", INSTALL, sys.executable], cwd=clone, check=True, capture_output=True)
        return time.perf_counter() - began


def installing(seconds: float) -> None:
    """The last commit and the first release take turns, each in a fresh clone."""
    case = "The README's install"
    found = subprocess.run(["git", "rev-parse", "HEAD", f"{FIRST_RELEASE}^0"], cwd=ROOT, capture_output=True, text=True)
    if found.returncode:
        unmeasured_row(case, "This checkout lacks the first release's commit", "at most 1×")
        return
    rounds = [list(map(install_time, found.stdout.split())) for _ in range(max(1, round(seconds)))]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    compare(case, ours, theirs, "Operant 0.1", 1)


def importing(seconds: float) -> None:
    ours, theirs = median_times(seconds, *(["-c", TIMED.format(name)] for name in ("operant", "gymnasium")))
    compare(IMPORT.name, ours[1], theirs[1], "`import gymnasium`", MOST)
    compare("The same, as a whole process", ours[0], theirs[0], "`import gymnasium`", MOST)


def first_use(seconds: float) -> None:
    makes = (["-c", f"import {name}; {name}.make('CartPole-v1')"] for name in ("operant", "gymnasium"))
    (ours, _), (theirs, _), (command, _) = median_times(seconds, *makes, ["-m", "operant", "--help"])
    compare("A process that makes `CartPole-v1`", ours, theirs, "Gymnasium")
    row("`operant --help`", f"{command:.3f} s")


WORKLOADS = [IMPORT]

if __name__ == "__main__":
    main(__doc__, installing, importing, first_use)
