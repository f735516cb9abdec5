"""What it costs to write a kernel outside the tree: lines, speed and time to compile."""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from report import main, ratio_row, row

import operant
from operant.cli._timing import rates, vector_runner

CARTPOLE = Path(operant.__file__).parent / "classic/cartpole.pyx"
TIMED_LOAD = "import operant, time; t = time.perf_counter(); operant.load('maze.pyx'); print(time.perf_counter() - t)"


def lines(seconds: float) -> None:
    code = re.sub(r'(?s)""".*?"""', "", CARTPOLE.read_text())
    count = sum(1 for line in code.splitlines() if line.partition("#")[0].strip())
    row("CartPole's file, without its docstring", f"{count} lines of code", "", "", "70", count <= 70)


def outside(seconds: float) -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "cartpole.pyx")
        copy.write_text(CARTPOLE.read_text().replace('register("CartPole-v1"', 'register("Copy-v1"'))
        operant.load(copy)
    runners = {name: vector_runner(operant.make(name, 4096, threads=1)) for name in ("Copy-v1", "CartPole-v1")}
    rate = rates(runners, seconds, rounds=25)
    ratio_row("A loaded copy of CartPole, 4,096 worlds", rate["Copy-v1"], rate["CartPole-v1"], "built in", 0.95)


def _compile_times() -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: str) -> str:
            environment = os.environ | {"OPERANT_CACHE_DIR": f"{folder}/cache"}
            command = [sys.executable, *arguments]
            return subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True).stdout.decode()

        Path(folder, "empty.pyx").write_text("cdef float[::1] view\n")
        began = time.perf_counter()
        python("-m", "Cython.Build.Cythonize", "-3", "--inplace", "empty.pyx")
        empty = time.perf_counter() - began
        python("-m", "operant", "new", "maze")
        return empty, float(python("-c", TIMED_LOAD)), float(python("-c", TIMED_LOAD))


def loading(seconds: float) -> None:
    empty, first, cached = map(statistics.median, zip(*(_compile_times() for _ in range(3)), strict=True))
    peer = f"{empty:.2f} s (`cythonize` of an empty memoryview module)"
    for case, taken, most in ("A first `load` of the template", first, 2), ("A cached `load`", cached, 0.1):
        row(case, f"{taken:.3g} s", peer, f"{taken / empty:.2g}× the time", f"at most {most}×", taken <= most * empty)


if __name__ == "__main__":
    main(__doc__, lines, outside, loading)
