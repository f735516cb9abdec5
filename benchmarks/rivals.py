"""Operant beside PufferLib's C CartPole and gymnax, on one core and on two. Run it on a quiet machine.

`sh scripts/install-pufferlib.sh --cartpole` installs the one, and `pip install "gymnax>=1.1"` the other. If they are in
other interpreters, name those in PUFFER_PYTHON and JAX_PYTHON. `puffer_env` needs PufferLib in this one too, with or
without its CartPole.
"""

from __future__ import annotations

import collections
import contextlib
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from forms import REPORT_INTERVAL, STEPS, Case, Findings, Form, fastest, remote_forms
from report import main, max_threads, readable, row, times, unmeasured_row
from timing import installed, on_cores, one_core, rates
from training import load

import operant

CARTPOLE, PENDULUM = "CartPole-v1", "Pendulum-v1"
SIZES = 64, 4096, 65_536
CALLS = {
    "puffer": "`puffer_env`",
    "step": "`step`",
    "rollout": f"a rollout of {STEPS} steps",
    "simulate": f"`simulate` of {STEPS} steps",
}
TOLERANCE = 0.15  # of rewards and endings a step. With 64 worlds, chance alone moves them by a few percent.


@dataclass(frozen=True)
class Rival:
    name: str
    python: str
    script: str
    probe: str  # code that fails if it is missing, without the seconds that importing it takes

    def is_installed(self) -> bool:
        return subprocess.run([self.python, "-I", "-c", self.probe], capture_output=True).returncode == 0


PUFFERLIB = Rival(
    "PufferLib's C CartPole",
    os.environ.get("PUFFER_PYTHON") or sys.executable,
    "pufferlib_peer.py",
    "import importlib.util as u, pathlib\n"
    "next(pathlib.Path(u.find_spec('pufferlib').origin).parent.glob('ocean/cartpole/binding.*.so'))",
)
GYMNAX = Rival(
    "gymnax",
    os.environ.get("JAX_PYTHON") or sys.executable,
    "gymnax_peer.py",
    "import importlib.metadata as m\nassert [*map(int, m.version('gymnax').split('.')[:2])] >= [1, 1]",
)


def started(case: Case, threads: int, **arguments: Any) -> operant.VectorEnv:
    envs = operant.make(case.task, case.worlds, seed=0, threads=threads, **arguments)
    envs.reset()
    return envs


def puffer(case: Case, threads: int) -> Form:
    load("pufferlib")
    settings = {"max_episode_steps": 200, "log_interval": REPORT_INTERVAL}  # the peer's
    env = operant.puffer_env(case.task, case.worlds, threads=threads, **settings)
    env.reset()
    return Form("", env.step, list(case.actions()), case.worlds)


def stepwise(case: Case, threads: int) -> Form:
    return Form("", started(case, threads).step, list(case.actions()), case.worlds)


def keeping(case: Case, threads: int) -> Form:
    """A rollout as a list of results."""
    envs, kept = started(case, threads), collections.deque(maxlen=STEPS)

    def step(actions: Any) -> Any:
        kept.append(envs.step(actions))
        return kept[-1]

    return Form("results kept", step, list(case.actions()), case.worlds)


def storing(case: Case, threads: int) -> Form:
    """A rollout in arrays by time and world."""
    envs, actions = started(case, threads, copy=False), case.actions()
    *outputs, info = envs.step(actions[0])
    arrays = [np.stack([output] * STEPS) for output in (*outputs, info["final_obs"])]

    def step(given: tuple[Any, ...]) -> Any:
        batch, observations, rewards, terminated, truncated, finals = given
        observations[:], rewards[:], terminated[:], truncated[:], info = envs.step(batch)
        finals[:] = info["final_obs"]
        return given[1:]

    return Form("results copied", step, list(zip(actions, *arrays, strict=True)), case.worlds)


def simulating(case: Case, threads: int) -> Form:
    envs = started(case, threads, max_episode_steps=-1)

    def play(actions: Any) -> Any:
        result = envs.simulate(actions)
        return result.observations, result.returns, result.terminated, result.truncated

    return Form("", play, [case.actions()], STEPS * case.worlds)


OUR_FORMS = {"puffer": [puffer], "step": [stepwise], "rollout": [keeping, storing], "simulate": [simulating]}


def title(case: Case) -> str:
    cores = "one core" if case.cores == 1 else "two cores"
    return f"{case.task.partition('-')[0]}, {case.worlds:,} worlds, {CALLS[case.call]}, {cores}"


def cell(rate: float, found: Findings, library: str = "") -> str:
    names = ", ".join(filter(None, (library, found.name)))
    counts = f"processes {found.processes}, threads {found.threads or 'not counted'}"
    return f"{readable(rate)} ({names}; {counts})" if names else f"{readable(rate)} ({counts})"


def difference(case: Case, ours: Findings, theirs: Findings) -> str:
    """Why the two rates cannot be compared, if so."""
    for what, own, other in ("reward", ours.reward, theirs.reward), ("endings", ours.endings, theirs.endings):
        if not math.isclose(own, other, rel_tol=TOLERANCE):
            return f"{what} a step {own:.3g} and {other:.3g}"
    if max(ours.cores or 0, theirs.cores or 0) > case.cores + 0.25:
        return f"cores used {ours.cores:.1f} and {theirs.cores:.1f}"
    return ""


def compare(rival: Rival, cores: int, cases: Sequence[Case], seconds: float) -> None:
    if cores > max_threads():
        for case in cases:
            unmeasured_row(title(case), "Operant has only one thread here")
        return
    with one_core() if cores == 1 else on_cores(cores), contextlib.ExitStack() as child:
        peer = child.enter_context(remote_forms(rival.python, rival.script, cores)) if rival.is_installed() else None
        for case in cases:
            if case.call == "puffer" and not installed("pufferlib"):
                unmeasured_row(title(case), "PufferLib is not installed beside Operant")
                continue
            theirs = peer(case) if peer else None  # first, so that the peer is idle while we choose our form
            forms = [form(case, threads) for form in OUR_FORMS[case.call] for threads in sorted({1, cores})]
            runner, ours = fastest(forms, case.worlds)
            if theirs is None:
                rate = rates({0: runner}, seconds / 4)[0]
                unmeasured_row(title(case), f"{rival.name} is not installed", ours=cell(rate, ours))
                continue
            own, other = rates({"ours": runner, "theirs": theirs[0]}, seconds / 4, rounds=7).values()
            reason = difference(case, ours, theirs[1])
            result = f"No ratio: {reason}" if reason else times(own / other)
            row(title(case), cell(own, ours), cell(other, theirs[1], rival.name), result)


def pufferlib(seconds: float) -> None:
    for cores in 1, 2:
        compare(PUFFERLIB, cores, [Case(CARTPOLE, worlds, cores, "puffer") for worlds in SIZES], seconds)


def gymnax(seconds: float) -> None:
    cartpoles = [Case(CARTPOLE, worlds, 1, call) for worlds in SIZES[:2] for call in ("step", "rollout")]
    pendulums = [Case(PENDULUM, 4096, 1, call) for call in ("step", "rollout", "simulate")]
    compare(GYMNAX, 1, cartpoles + pendulums, seconds)
    compare(GYMNAX, 2, [Case(CARTPOLE, worlds, 2, "rollout") for worlds in SIZES], seconds)


if __name__ == "__main__":
    main(__doc__, pufferlib, gymnax)
