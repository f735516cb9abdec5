"""Ways to step one batch, of which each side of rivals.py gets its fastest. Peers' interpreters import this too."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from timing import Runner, looped, rates, stepping

STEPS = 50  # batches of actions, and the length of a scan
WATCHED_STEPS = 200  # Pendulum's time limit, so that each of its worlds ends once
REPORT_INTERVAL = 64  # steps between a PufferEnv's episode statistics


@dataclass(frozen=True)
class Case:
    task: str
    worlds: int
    cores: int
    call: str  # "puffer", "step", "rollout" or "simulate"

    def actions(self) -> np.ndarray:
        """The same for both sides, by time and world."""
        rng = np.random.default_rng(0)
        if self.task == "Pendulum-v1":
            return rng.uniform(-2, 2, (STEPS, self.worlds, 1)).astype(np.float32)
        return rng.integers(2, size=(STEPS, self.worlds))


@dataclass(frozen=True)
class Form:
    name: str
    step: Callable[[Any], Sequence[Any]]  # returns observations, rewards, terminated and truncated, and maybe more
    inputs: Sequence[Any]  # to cycle through
    steps_per_call: int
    workers: Sequence[int] = ()  # process ids

    def signal_workers(self, number: int) -> None:
        for worker in self.workers:
            os.kill(worker, number)

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        """Workers that spin while they wait would take a core from the other side, so they run only within this."""
        self.signal_workers(signal.SIGCONT)
        try:
            yield
        finally:
            self.signal_workers(signal.SIGSTOP)

    def runner(self) -> Runner:
        if not self.workers:
            return stepping(self.step, self.inputs, self.steps_per_call)
        inputs = itertools.cycle(self.inputs)  # a call may wait for a time slice, so a turn can end after any
        return self.awake()(looped(lambda: self.step(next(inputs)), self.steps_per_call))


@dataclass(frozen=True)
class Findings:
    """What a form was seen to do."""

    name: str
    reward: float  # a step
    endings: float  # a step
    processes: int
    threads: int | None  # that worked, in all its processes, where the system tells
    cores: float | None  # CPU seconds a second


def thread_seconds(processes: Sequence[int]) -> dict[Path, float]:
    """The CPU time of each thread so far. It is empty except on Linux."""
    seconds = {}
    for process in processes:
        for path in Path(f"/proc/{process}/task").glob("*/stat"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                user, system = path.read_text().rpartition(")")[2].split()[11:13]
                seconds[path] = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return seconds


def examine(form: Form, worlds: int) -> Findings:
    """Read the outputs of the calls that will be timed, and then count the threads that make them."""
    calls = WATCHED_STEPS * worlds // form.steps_per_call
    reward = endings = 0.0
    with form.awake():
        for each in itertools.islice(itertools.cycle(form.inputs), calls):
            observations, rewards, terminated, truncated = map(np.asarray, form.step(each)[:4])
            if not observations.reshape(-1, observations.shape[-1])[-32:].std(axis=0).all():
                raise RuntimeError(f"{form.name} should observe worlds that differ, but gave {observations}")
            reward += float(rewards.sum())
            endings += int(np.count_nonzero(terminated | truncated))

    processes = [os.getpid(), *form.workers]
    began, before = time.perf_counter(), thread_seconds(processes)
    form.runner()(0.25)
    spent = [seconds - before.get(thread, 0) for thread, seconds in thread_seconds(processes).items()]
    elapsed = time.perf_counter() - began
    threads = sum(seconds > sum(spent) / 20 for seconds in spent) if spent else None
    steps = calls * form.steps_per_call
    cores = sum(spent) / elapsed if spent else None
    return Findings(form.name, reward / steps, endings / steps, len(processes), threads, cores)


def fastest(forms: Sequence[Form], worlds: int) -> tuple[Runner, Findings]:
    best = forms[0]
    if len(forms) > 1:
        rate = rates({k: form.runner() for k, form in enumerate(forms)}, 0.09, rounds=3)
        best = forms[max(rate, key=rate.__getitem__)]
    return best.runner(), examine(best, worlds)


@contextlib.contextmanager
def remote_forms(python: str, script: str, cores: int) -> Iterator[Callable[[Case], tuple[Runner, Findings]]]:
    """As ``timing.remote``, for one case after another, since importing a peer takes longer than timing it."""
    command = [python, "-E", str(Path(__file__).with_name(script)), str(cores)]
    quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2"}  # XLA prints only its errors
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=quiet) as child:

        def ask(request: object) -> Any:
            print(json.dumps(request), file=child.stdin, flush=True)
            for line in child.stdout:
                if line.startswith("answer "):
                    return json.loads(line.removeprefix("answer "))
            raise RuntimeError(f"{script} failed on {request}")

        yield lambda case: (ask, Findings(**ask(asdict(case))))


def serve_forms(forms_of: Callable[[Case, contextlib.ExitStack], Sequence[Form]]) -> None:
    """The other end of ``remote_forms``. A request is a case, or the seconds of a turn at the latest one."""
    with contextlib.ExitStack() as cleanup:
        for request in map(json.loads, sys.stdin):
            if isinstance(request, dict):
                cleanup.close()
                case = Case(**request)
                runner, findings = fastest(forms_of(case, cleanup), case.worlds)
                answer = asdict(findings)
            else:
                answer = runner(request)
            print("answer", json.dumps(answer), flush=True)
