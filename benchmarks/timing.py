"""The clock that every benchmark uses.

It needs only the standard library, so that peers and other checkouts are timed by the very same code.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

# Works for about this many seconds, and at least once. Returns the steps that it took and the seconds they needed.
Runner = Callable[[float], tuple[int, float]]

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}
FIRST_RELEASE = "c96ed09"  # the commit of Operant 0.1.0


def repeated(play: Callable[[], int]) -> Runner:
    """A runner from a function that returns the steps it took."""

    def run(seconds: float) -> tuple[int, float]:
        began = time.perf_counter()
        steps = play()
        while time.perf_counter() - began < seconds:
            steps += play()
        return steps, time.perf_counter() - began

    return run


def looped(play: Callable[[], object], steps: int) -> Runner:
    """A runner from a function that always takes ``steps`` steps."""

    def counted() -> int:
        play()
        return steps

    return repeated(counted)


def stepping(step: Callable[[Any], object], actions: Sequence[Any], steps_per_call: int) -> Runner:
    """Calls ``step`` with each of ``actions``. As in a learner, a result stays alive until the next one is there."""
    latest = [None]

    def play() -> int:
        for action in actions:
            latest[0] = step(action)
        return len(actions) * steps_per_call

    return repeated(play)


def warmed(runner: Runner) -> Runner:
    """One untimed call before each turn. A virtual machine may take back memory that lay idle during another's."""

    def run(seconds: float) -> tuple[int, float]:
        runner(0)
        return runner(seconds)

    return run


def rates(runners: Mapping[Hashable, Runner], seconds: float, rounds: int = 5) -> dict[Any, float]:
    """The median steps a second of each runner, over rounds in which they take turns, after one round to warm up."""

    def one_round() -> list[float]:
        turns = [runner(seconds / rounds) for runner in runners.values()]
        return [steps / elapsed for steps, elapsed in turns]

    one_round()
    by_runner = zip(*(one_round() for _ in range(rounds)), strict=True)
    return dict(zip(runners, map(statistics.median, by_runner), strict=True))


def _set_affinity(cores: set[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """On Linux, hold every thread of this process, and every process that it starts, to this many cores."""
    with contextlib.ExitStack() as restore:
        if sys.platform == "linux":
            cores = os.sched_getaffinity(0)
            restore.callback(_set_affinity, cores)
            _set_affinity(set(sorted(cores)[-count:]))
        yield


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Hold every thread of this process, and every process that it starts, to one thread limit and one core.

    It also decorates a function. Only Linux can choose the core; elsewhere the thread limits remain.
    """
    with mock.patch.dict(os.environ, ONE_THREAD), on_cores(1):
        yield


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    """Keep every core busy with another process."""
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"
    with contextlib.ExitStack() as spinners:
        for _ in range(os.cpu_count() or 1):
            spinners.callback(spinners.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        yield


def installed(library: str) -> bool:
    return importlib.util.find_spec(library) is not None


@functools.cache
def has_module(python: str, module: str) -> bool:
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module!r}))"
    return subprocess.run([python, "-I", "-c", probe]).returncode == 0


@contextlib.contextmanager
def remote(python: str, script: str, *arguments: object) -> Iterator[Runner]:
    """The runner that a script of this folder hands to ``serve``, in another interpreter."""
    command = [python, "-E", os.path.join(os.path.dirname(__file__), script), *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        if "ready\n" not in child.stdout:
            raise RuntimeError(f"{script} could not set up {arguments}")

        def run(seconds: float) -> tuple[int, float]:
            print(seconds, file=child.stdin, flush=True)
            steps, elapsed = child.stdout.readline().split()
            return int(steps), float(elapsed)

        yield run


def serve(runner: Runner) -> None:
    """The other end of ``remote``."""
    runner(0)  # a peer compiles on its first call
    print("ready", flush=True)
    for line in sys.stdin:
        print(*runner(float(line)), flush=True)
