"""Time this checkout against another, such as the last release, and mark each row that is over 3% worse.

Both must be built in place for this interpreter. Only Operant's side of each suite's rows is timed, by this
checkout's benchmarks. A machine's speed drifts, so a process for each checkout stays alive and the two take short
turns, the idle one suspended. Speed also varies between processes, with their memory layout, so fresh pairs repeat
that, and the spread between pairs gives the uncertainty. Time that is left goes to rows that are still in doubt.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import json
import math
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from report import readable, row, summarize, unmeasured_row
from run import SUITES
from timing import busy_cores, installed, one_core

THIS = Path(__file__).resolve().parent.parent
LIMIT = 1.03  # this checkout's time or memory over the other's
TURN = 0.02  # seconds
ROW_TIME = 0.4  # seconds of turns, for one row in one pair of processes
MIN_PAIRS, MAX_PAIRS = 4, 40
MIN_PAIRS_FOR_MEMORY = 2  # it hardly varies, and is slow to measure
STUDENT_T = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.2, 2.18, 2.16, 2.14, 2.13, 2.12, 2.1]  # 95%


def work(suite: str) -> None:
    """A worker's life: say which Operant it has, and then answer each request with a line."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what a library prints is no answer
    workloads = {each.name: each for each in getattr(importlib.import_module(suite), "WORKLOADS", [])}
    print(json.dumps(importlib.import_module("operant").__file__), file=answers)
    runner, padding = None, []
    for line in sys.stdin:
        request, answer = json.loads(line), None
        if request == "list":
            answer = [
                {key: value for key, value in vars(each).items() if key != "build"} for each in workloads.values()
            ]
        elif "build" in request:
            runner = None
            gc.collect()
            # Otherwise every process of a checkout would align its arrays alike, and luck would pass for speed.
            padding += [bytearray(random.randrange(1024, 65_536)) for _ in range(8)]
            runner = workloads[request["build"]].build()
        else:
            steps, amount = runner(request["seconds"])
            answer = amount / steps
        print(json.dumps(answer), file=answers)


class WorkerFailed(Exception):
    pass


class Worker:
    """A process that runs one suite's workloads in one checkout. Between requests it cannot run, and so cannot spin."""

    def __init__(self, checkout: Path, suite: str, cache: Path) -> None:
        self.checkout = checkout
        self.process = subprocess.Popen(
            [sys.executable, "-c", f"import against; against.work({suite!r})"],
            cwd=THIS / "benchmarks",
            env=os.environ | {"PYTHONPATH": str(checkout), "OPERANT_CACHE_DIR": str(cache)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,  # so that its own workers are suspended with it
        )

    def wait_until_ready(self) -> None:
        package = Path(self._answer()).parent
        if package != self.checkout / "operant":
            sys.exit(f"Operant should come from {self.checkout}, but came from {package}")

    def ask(self, request: Any) -> Any:
        self._signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        self._signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self._signal(signal.SIGKILL)
            self.process.wait()

    def _answer(self) -> Any:
        line = self.process.stdout.readline()
        if not line:
            raise WorkerFailed(f"It failed in {self.checkout}")
        self._signal(signal.SIGSTOP)
        return json.loads(line)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


@contextlib.contextmanager
def workers(checkouts: Sequence[Path], suite: str, caches: Path) -> Iterator[list[Worker]]:
    with contextlib.ExitStack() as stack:
        started = [
            stack.enter_context(contextlib.closing(Worker(checkout, suite, caches / str(k))))
            for k, checkout in enumerate(checkouts)
        ]
        for worker in started:
            worker.wait_until_ready()
        yield started


@dataclass
class Comparison:
    """One ``Workload``, and what each pair of processes found. A cost is seconds or bytes for one step or one go."""

    suite: str
    name: str
    one_core: bool
    busy: bool
    needs: str
    unit: str
    problem: str = ""  # why it cannot be measured
    costs: list[tuple[float, float]] = field(default_factory=list)  # in this checkout and the other
    log_ratios: list[float] = field(default_factory=list)
    seconds: float = 0  # spent on it so far

    @property
    def ratio(self) -> float:
        return math.exp(statistics.fmean(self.log_ratios))

    @property
    def uncertainty(self) -> float:
        """Half the width of the ratio's 95% interval, as a share of it."""
        pairs = len(self.log_ratios)
        return STUDENT_T[min(pairs - 2, len(STUDENT_T) - 1)] * statistics.stdev(self.log_ratios) / math.sqrt(pairs)

    @property
    def in_doubt(self) -> bool:
        return abs(math.log(self.ratio / LIMIT)) < self.uncertainty

    @property
    def seconds_per_pair(self) -> float:
        return self.seconds / len(self.costs)

    @property
    def has_too_few_pairs(self) -> bool:
        return len(self.log_ratios) < (MIN_PAIRS_FOR_MEMORY if self.unit == "bytes" else MIN_PAIRS)

    def measure(self, pair: list[Worker]) -> None:
        """Add one pair's median ratio. Who goes first alternates, between turns and between pairs."""
        began = time.perf_counter()
        order = pair[::-1] if len(self.costs) % 2 else pair
        for worker in order:
            worker.ask({"build": self.name})
        turns = []
        with busy_cores() if self.busy else contextlib.nullcontext():
            if self.unit == "steps":
                for worker in order:
                    worker.ask({"seconds": TURN})  # warms up
            deadline = time.perf_counter() + ROW_TIME
            while not turns or time.perf_counter() < deadline:
                cost = {worker: worker.ask({"seconds": TURN}) for worker in order}
                turns.append([cost[worker] for worker in pair])
                order = order[::-1]
        if not all(0 < cost < math.inf for turn in turns for cost in turn):
            raise WorkerFailed(f"It gave {turns[0][0]} here and {turns[0][1]} there")
        self.costs.append(tuple(map(statistics.median, zip(*turns, strict=True))))
        self.log_ratios.append(statistics.median(math.log(ours / theirs) for ours, theirs in turns))
        self.seconds += time.perf_counter() - began

    def report(self) -> None:
        case, target = f"{self.suite}: {self.name}", f"at most {LIMIT}×"
        if self.problem:
            unmeasured_row(case, self.problem, target)
            return
        ours, theirs = (self._shown(statistics.median(costs)) for costs in zip(*self.costs, strict=True))
        result = f"{self.ratio:.3f}× ± {self.ratio * self.uncertainty:.3f} ({len(self.costs)} pairs)"
        row(case, ours, theirs, f"{result}, in doubt" if self.in_doubt else result, target, self.ratio <= LIMIT)

    def _shown(self, cost: float) -> str:
        if self.unit == "steps":
            return readable(1 / cost)
        return f"{cost:.3g} s" if self.unit == "seconds" else f"{readable(cost)} bytes"


def select(words: Sequence[str], caches: Path) -> list[Comparison]:
    """The rows of the suites that ``words`` name, and those whose name holds one of the other words."""
    parts = [word.lower() for word in words if word not in SUITES]
    found: dict[str, Comparison] = {}
    unmatched = set(parts)
    for suite in SUITES:
        whole = not words or suite in words
        if whole or parts:
            with workers([THIS], suite, caches) as (worker,):
                for listed in worker.ask("list"):
                    matching = {part for part in parts if part in f"{suite}: {listed['name']}".lower()}
                    unmatched -= matching
                    if whole or matching:
                        found.setdefault(listed["name"], Comparison(suite, **listed))
    if unmatched or not found:
        sys.exit(f"No timed row matches {sorted(unmatched or words)}. The suites are {', '.join(SUITES)}.")
    for each in found.values():
        if each.needs and not installed(each.needs):
            each.problem = f"{each.needs} is not installed"
    return list(found.values())


def one_round(comparisons: list[Comparison], other: Path, caches: Path) -> None:
    """Give each comparison one more pair of processes. Those of one suite and core limit share a pair."""
    for group in dict.fromkeys((each.suite, each.one_core) for each in comparisons):
        suite, pinned = group
        waiting = [each for each in comparisons if (each.suite, each.one_core) == group]
        while waiting:
            current = waiting[0]
            try:
                with one_core() if pinned else contextlib.nullcontext(), workers([THIS, other], suite, caches) as pair:
                    while waiting:
                        current = waiting[0]
                        current.measure(pair)
                        waiting.pop(0)
            except WorkerFailed as failure:
                current.problem = str(failure)
                waiting.remove(current)


def next_round(comparisons: list[Comparison], seconds_left: float) -> list[Comparison]:
    """Those with too few pairs, and then those in doubt, as long as they fit into the time that is left."""
    sound = [each for each in comparisons if not each.problem]
    if wanting := [each for each in sound if each.has_too_few_pairs]:
        return wanting
    chosen = []
    for each in sorted(sound, key=lambda each: each.seconds_per_pair):
        if each.in_doubt and len(each.costs) < MAX_PAIRS:
            seconds_left -= 2 * each.seconds_per_pair  # as much again for starting processes
            if seconds_left > 0:
                chosen.append(each)
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, metavar="OTHER_CHECKOUT")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a suite, or part of a row's name (default: all)")
    parser.add_argument("--minutes", type=float, default=8, help="after which no doubt is pursued (default: 8)")
    arguments = parser.parse_intermixed_args()
    other, deadline = arguments.other.resolve(), time.perf_counter() + 60 * arguments.minutes
    if not (other / "operant/__init__.py").is_file():
        parser.error(f"OTHER_CHECKOUT must be a checkout of Operant, but {other} has no operant/__init__.py")
    with tempfile.TemporaryDirectory() as folder:
        try:
            comparisons = select(arguments.rows, Path(folder))
        except WorkerFailed:
            sys.exit(f"The suites cannot be imported with {THIS}. Is it built in place for {sys.executable}?")
        with contextlib.suppress(KeyboardInterrupt):  # report what there is
            while chosen := next_round(comparisons, deadline - time.perf_counter()):
                print(f"A fresh pair of processes for {len(chosen)} of {len(comparisons)} rows", file=sys.stderr)
                one_round(chosen, other, Path(folder))
    for each in comparisons:
        if len(each.log_ratios) < 2 and not each.problem:
            each.problem = "The run was interrupted"
    print(f"{THIS} against {other}. A ratio is of time or memory, so above 1 is worse; ± is its 95% interval.\n")
    print("| Case | This | Other | Ratio | Target |\n|---|---|---|---|---|")
    for each in comparisons:
        each.report()
    if doubtful := sum(each.in_doubt for each in comparisons if not each.problem):
        print(f"\nIn doubt ({doubtful}): the interval holds {LIMIT}. Name such a row to give it more time.")
    sys.exit(summarize())


if __name__ == "__main__":
    main()
