"""The orbital games, two guards against one bandit, beside orbitalgym 0.1.0. Run it on a quiet machine.

orbitalgym needs Python 3.12. If it is not installed here, set ORBITALGYM_PYTHON to an interpreter that has it;
without it, only Operant is timed. It is compiled and warmed first, and gets the faster of its two precisions.
"""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from report import main, probe_memory, ratio_row, row

import operant
from operant.cli._timing import Runner, looped, rates, readable, stepping
from operant.orbital import Actions, BySide, GymnasiumAdapter, OrbitalGymEnv, make_game, policies
from operant.orbital.rollout import rollout

PEER_PYTHON = os.environ.get("ORBITALGYM_PYTHON") or sys.executable
GAMES = {"pursuit_evasion": "Pursuit-evasion", "lady_bandit_guard": "Lady-bandit-guard"}
WORLDS = 4096


@functools.cache
def has_peer() -> bool:
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('orbitalgym'))"
    return subprocess.run([PEER_PYTHON, "-c", probe]).returncode == 0


@contextlib.contextmanager
def peer(*case: str) -> Iterator[Runner]:
    command = [PEER_PYTHON, str(Path(__file__).with_name("orbital_peer.py")), *case]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        if "ready\n" not in child.stdout:
            raise RuntimeError(f"orbitalgym could not set up {case}")

        def run(seconds: float) -> tuple[int, float]:
            print(seconds, file=child.stdin, flush=True)
            steps, elapsed = child.stdout.readline().split()
            return int(steps), float(elapsed)

        yield run


def compare(
    ours: dict[str, Runner], case: tuple[str, str], name: str, target: float, seconds: float, only64: bool = False
) -> None:
    precisions = ["float64", "float32"][: 1 if only64 else 2] if has_peer() else []
    with contextlib.ExitStack() as peers:
        rate = rates(ours | {each: peers.enter_context(peer(*case, each)) for each in precisions}, seconds)
    for label in ours:
        if best := max(precisions, key=rate.__getitem__, default=None):
            ratio_row(label, rate[label], rate[best], f"orbitalgym's {name}, {best}", target)
        else:
            row(label, readable(rate[label]), "orbitalgym is not installed", "")


def burns(*shape: int) -> list[np.ndarray]:
    return list(0.1 * np.random.default_rng(0).standard_normal((4, *shape), np.float32))


def vector(game: str, **arguments: object) -> Runner:
    envs = operant.make(make_game(game, n_guards=2, **arguments), WORLDS, seed=0)
    envs.reset()
    return stepping(envs.step, burns(WORLDS, 6), WORLDS)


def batch(seconds: float) -> None:
    for game, title in GAMES.items():
        ours = {f"{title}, 4,096 worlds": vector(game)}
        compare(ours, ("batch", game), "`jit(vmap(step))`", 10, seconds)


def warmed(runner: Runner) -> Runner:
    """One untimed call before each turn. A virtual machine may take back memory that lay idle during the other's."""

    def run(seconds: float) -> tuple[int, float]:
        runner(0)
        return runner(seconds)

    return run


def rollouts(seconds: float) -> None:
    players = BySide(policies.ZeroControl(), policies.ZeroControl())
    for game, title in GAMES.items():
        play = functools.partial(rollout, OrbitalGymEnv(make_game(game, n_guards=2)), players, None, range(WORLDS), 200)
        ours = {f"{title}, `rollout` of 4,096 seeds and 200 steps": warmed(looped(play, 200 * WORLDS))}
        compare(ours, ("rollouts", game), "`jit(vmap(rollout))`", 3, seconds, only64=True)


MEMORY_PROBE = """
from operant.orbital import *
from operant.orbital.policies import ZeroControl
from operant.orbital.rollout import rollout
env, players, sizes = OrbitalGymEnv(make_pursuit_evasion(n_guards=2)), BySide(ZeroControl(), ZeroControl()), []
tree_map(lambda array: sizes.append(array.nbytes), rollout(env, players, None, range(4096), 200))
print(peak(), sum(sizes))
"""


def memory(seconds: float) -> None:
    """The whole peak of a fresh process."""
    peak, size = probe_memory(MEMORY_PROBE)
    beside = f"{size / 1e6:,.0f} MB (the trajectory)"
    row(
        "`rollout`, peak memory",
        f"{peak / 1e6:,.0f} MB",
        beside,
        f"{peak / size:.2f}×",
        "under 1.3×",
        peak < 1.3 * size,
    )


def functional(game: str) -> Runner:
    env = OrbitalGymEnv(make_game(game, n_guards=2))
    start, dv = env.reset(0)[0], burns(3, 3)[0].astype(float)
    actions = Actions(BySide(dv[:2], dv[2:]).map(env.guard_command_cls))

    def play() -> None:
        state = start
        for _ in range(50):
            state = env.step(0, state, actions).state

    return looped(play, 50)


def single(seconds: float) -> None:
    for game, title in GAMES.items():
        compare({f"{title}, one `OrbitalGymEnv.step`": functional(game)}, ("single", game), "`jit(step)`", 1, seconds)


def gymnasium(seconds: float) -> None:
    env, actions = GymnasiumAdapter(make_game("pursuit_evasion", n_guards=2)), 50 * burns(6)

    def play() -> None:
        env.reset()
        for action in actions:
            if env.step(action)[2]:
                env.reset()

    ours = {"Pursuit-evasion, one environment through Gymnasium": looped(play, len(actions))}
    compare(ours, ("adapter", "pursuit_evasion"), "adapter", 1000, seconds)


def opponents(seconds: float) -> None:
    """Nobody is captured, so that every opponent's episodes are equally long."""
    common = {"max_dv_mps": 0.2, "dt": 10, "n_opponents": 2}
    orbit = {**common, "mean_motion": make_game("pursuit_evasion").mean_motion}
    scripted = [
        policies.ZeroControl(),
        policies.LeadInterceptPursuer(),
        policies.OrthogonalEvader(),
        policies.SunTrackerBlocker(),
        policies.PDFeedback(**common),
        policies.LQRFeedback(**orbit),
        policies.GlideslopeIntercept(**orbit, state_dim=6),
        policies.GlideslopeToLady(**orbit, state_dim=6, avoidance_gain_mps=0.1),
        policies.PhasedBandit(**orbit, state_dim=6, t_coast_s=100, standoff_m=300, t_hold_s=100),
        policies.JitteredPolicy(policies.LeadInterceptPursuer()),
    ]
    runners = {type(p).__name__: vector("pursuit_evasion", bandit_policy=p, capture_distance_m=0) for p in scripted}
    rate = rates(runners, seconds / 2)
    coasting = rate.pop("ZeroControl")
    for name, ours in rate.items():
        ratio_row(f"Against `{name}`, 4,096 worlds", ours, coasting, "`ZeroControl`", 0.5)


if __name__ == "__main__":
    main(__doc__, batch, rollouts, memory, single, gymnasium, opponents)
