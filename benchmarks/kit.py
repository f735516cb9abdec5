"""What it costs to write a kernel outside the tree: lines, speed, and time to compile."""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from classic import batch
from report import main, relative_row, row
from timing import Runner, one_core, rates
from workload import Workload, cost

import operant

CARTPOLE = Path(operant.__file__).parent / "classic/cartpole.pyx"
TIMED_LOAD = "import operant, time; t = time.perf_counter(); operant.load('maze.pyx'); print(time.perf_counter() - t)"


def lines(seconds: float) -> None:
    code = re.sub(r'(?s)""".*?"""', "", CARTPOLE.read_text())
    count = sum(1 for line in code.splitlines() if line.partition("#")[0].strip())
    row("CartPole's file, without its docstring", f"{count} lines of code", target="at most 70", met=count <= 70)


def loaded_copy() -> Runner:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "cartpole.pyx")
        copy.write_text(CARTPOLE.read_text().replace('register("CartPole-v1"', 'register("Copy-v1"'))
        operant.load(copy)
    return batch("Copy-v1", 4096, 1).build()


COPY = Workload("A loaded copy of CartPole, 4,096 worlds", loaded_copy)


@one_core()
def outside(seconds: float) -> None:
    rate = rates({"copy": COPY.build(), "built in": batch("CartPole-v1", 4096, 1).build()}, seconds, rounds=25)
    relative_row(COPY.name, rate["copy"] / rate["built in"], "The built-in one", 0.95)


@contextlib.contextmanager
def scratch_python(empty_cache: bool) -> Iterator[Callable[..., str]]:
    """A function that runs Python in a new folder, which holds an empty module and the template."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"CCACHE_DISABLE": "1"}
        if empty_cache:
            environment["OPERANT_CACHE_DIR"] = f"{folder}/cache"

        def python(*arguments: str) -> str:
            command = [sys.executable, *arguments]
            return subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True).stdout.decode()

        Path(folder, "empty.pyx").write_text("cdef float[::1] view\n")
        python("-m", "operant", "new", "maze")
        yield python


def cythonize_time() -> float:
    with scratch_python(empty_cache=True) as python:
        began = time.perf_counter()
        python("-m", "Cython.Build.Cythonize", "-3", "--inplace", "empty.pyx")
        return time.perf_counter() - began


def first_load_time() -> float:
    with scratch_python(empty_cache=True) as python:
        return float(python("-c", TIMED_LOAD))


def cached_load_time() -> float:
    with scratch_python(empty_cache=False) as python:
        python("-c", TIMED_LOAD)
        return float(python("-c", TIMED_LOAD))


FIRST_LOAD = cost("A first `load` of the template", first_load_time, "seconds")
CACHED_LOAD = cost("A cached `load`", cached_load_time, "seconds")


def loading(seconds: float) -> None:
    rounds = [(cythonize_time(), first_load_time(), cached_load_time()) for _ in range(3)]
    empty, first, cached = map(statistics.median, zip(*rounds, strict=True))
    peer = f"{empty:.2f} s (`cythonize` of an empty memoryview module)"
    for case, taken, most in (FIRST_LOAD.name, first, 2), (CACHED_LOAD.name, cached, 0.1):
        row(case, f"{taken:.3g} s", peer, f"{taken / empty:.2g}× the time", f"at most {most}×", taken <= most * empty)


WORKLOADS = [COPY, FIRST_LOAD, CACHED_LOAD]

if __name__ == "__main__":
    main(__doc__, lines, outside, loading)
