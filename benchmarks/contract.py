"""Untuned kernels beside the first release, and what wrappers and nested observations cost. All on one core."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from report import main, ratio_row, readable, row, unmeasured_row
from timing import Runner, one_core, rates, remote, stepping
from workload import Workload, random_actions, random_play

import operant

HERE = Path(__file__).parent
RELEASE = os.environ.get("OPERANT_RELEASE")  # a checkout of version 0.1, built in place
WORLDS, ROUNDS = 4096, 25
NATURAL = {
    "A board game in plain nested loops": (HERE / "kernels/four_in_a_row.pyx", 2),
    "`examples/treasure.pyx`": (HERE.parent / "examples/treasure.pyx", 1.5),
}


def playing(env: Any, **arguments: Any) -> Runner:
    return random_play(operant.make(env, WORLDS, threads=1, **arguments))


@one_core()
def natural(seconds: float) -> None:
    for case, (file, target) in NATURAL.items():
        ours = playing(operant.load_kernel(file))
        if RELEASE is None:
            rate = readable(rates({"ours": ours}, seconds)["ours"])
            unmeasured_row(case, "OPERANT_RELEASE is not set", f"{target}×", rate)
            continue
        with remote(sys.executable, "contract_peer.py", RELEASE, file, WORLDS) as released:
            rate = rates({"ours": ours, "released": released}, seconds, ROUNDS)
        ratio_row(case, rate["ours"], rate["released"], "Operant 0.1", target)


def share_rows(runners: dict[str, tuple[Runner, float | None]], whole: Runner, name: str, seconds: float) -> None:
    """A row for each runner, with its share of the rate of ``whole``, and its target if it has one."""
    rate = rates({name: whole} | {case: runner for case, (runner, _) in runners.items()}, seconds, ROUNDS)
    for case, (_, target) in runners.items():
        share = rate[case] / rate[name]
        goal = ("", None) if target is None else (f"{target:.0%}", share >= target)
        row(case, readable(rate[case]), f"{readable(rate[name])} ({name})", f"{share:.1%}", *goal)


def gymnasiums_normalizers() -> Runner:
    envs = operant.make("Pendulum-v1", WORLDS, threads=1, autoreset_mode="NextStep")
    wrappers = gymnasium.wrappers.vector
    return random_play(wrappers.NormalizeReward(wrappers.NormalizeObservation(envs)))


def setting_params() -> Runner:
    envs, rng = operant.make("CartPole-v1", WORLDS, threads=1), np.random.default_rng(0)
    envs.reset(seed=0)
    gravities = rng.uniform(5, 15, WORLDS)

    def step(actions: Any) -> None:
        envs.set_params(envs.step(actions)[4]["_final_obs"], gravity=gravities)

    return stepping(step, random_actions(envs.single_action_space, WORLDS), WORLDS)


@one_core()
def wrappers(seconds: float) -> None:
    wrap = operant.wrappers
    on_pendulum = {
        "`Normalize` on Pendulum": (playing(wrap.Normalize("Pendulum-v1")), 0.4),
        "Gymnasium's two normalizers in its place": (gymnasiums_normalizers(), None),
        "`FrameStack(4)` on Pendulum": (playing(wrap.FrameStack("Pendulum-v1", 4)), 0.4),
        "`ActionRepeat(4)` on Pendulum, in whole steps": (playing(wrap.ActionRepeat("Pendulum-v1", 4)), None),
    }
    share_rows(on_pendulum, playing("Pendulum-v1"), "bare", seconds)
    three = {"gravity": (5, 15), "half_length": (0.3, 0.7), "pole_mass": wrap.LogUniform(0.05, 0.5)}
    on_cartpole = {
        "`Randomize` on CartPole, of gravity": (playing(wrap.Randomize("CartPole-v1", gravity=(5, 15))), 0.6),
        "`set_params` at each step in its place": (setting_params(), None),
        "`Randomize` of three parameters, one log-uniform": (playing(wrap.Randomize("CartPole-v1", **three)), 0.6),
    }
    share_rows(on_cartpole, playing("CartPole-v1"), "bare", seconds)


@one_core()
def nested(seconds: float) -> None:
    rooms = operant.load_kernel(HERE / "kernels/rooms.pyx")
    case = {"A Dict of a 7×7×3 image and two Discrete values": (playing(rooms), 0.9)}
    share_rows(case, playing(rooms, nested=False), "the same bytes in one Box", seconds)


WORKLOADS = [
    Workload(case, lambda file=file: playing(operant.load_kernel(file))) for case, (file, _) in NATURAL.items()
]

if __name__ == "__main__":
    main(__doc__, natural, wrappers, nested)
