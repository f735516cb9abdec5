"""Copies, ``simulate`` and the planners, on one thread. Run it on a quiet machine.

If pytorch_mppi is not installed here, set MPPI_PYTHON to an interpreter that has it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys

import numpy as np
from report import main, ratio_row, readable, row, times
from timing import has_module, looped, one_core, rates, remote, stepping
from workload import random_actions

import operant
from operant.planning import MCTS, MPPI

PEER_PYTHON = os.environ.get("MPPI_PYTHON") or sys.executable
WORLDS, SAMPLES, HORIZON = 4096, 1024, 30


def started(env: str, count: int, **arguments: int) -> operant.VectorEnv:
    envs = operant.make(env, count, seed=0, threads=1, **arguments)
    envs.reset()
    return envs


@one_core()
def simulate(seconds: float) -> None:
    envs, twin = (started("Pendulum-v1", WORLDS, max_episode_steps=-1) for _ in range(2))
    actions = np.stack(random_actions(envs.single_action_space, WORLDS, HORIZON))
    runners = {
        "simulate": looped(lambda: envs.simulate(actions, gamma=0.99), HORIZON * WORLDS),
        "step": stepping(twin.step, list(actions), WORLDS),
    }
    rate = rates(runners, seconds, 7)
    ratio_row(
        f"`simulate`, Pendulum, {WORLDS:,} worlds of {HORIZON} steps", rate["simulate"], rate["step"], "`step`", 1.4
    )


@one_core()
def copies(seconds: float) -> None:
    source, targets, twin = (started("CartPole-v1", count) for count in (1, WORLDS, WORLDS))
    runners = {
        "": looped(lambda: targets.copy_worlds(source, src=0), 1),
        ", with a seed": looped(lambda: targets.copy_worlds(source, src=0, seed=1), 1),
        "step": stepping(twin.step, random_actions(twin.single_action_space, WORLDS), 1),
    }
    micros = {name: 1e6 / rate for name, rate in rates(runners, seconds, 7).items()}
    step = micros.pop("step")
    for name, time in micros.items():
        case, beside = f"`copy_worlds`, one CartPole into {WORLDS:,}{name}", f"{step:.3g} µs (a step)"
        row(case, f"{time:.3g} µs", beside, times(time / step), "At most 2×", time <= 2 * step)


@one_core()
def mppi(seconds: float) -> None:
    envs = started("Pendulum-v1", 1)
    planner = MPPI(envs, horizon=HORIZON, samples=SAMPLES, seed=0, threads=1)
    runners = {"ours": looped(lambda: envs.step(planner.plan(envs)), HORIZON * SAMPLES)}
    with contextlib.ExitStack() as peers:
        if has_module(PEER_PYTHON, "pytorch_mppi"):
            for form in "plain", "compiled":
                runners[form] = peers.enter_context(remote(PEER_PYTHON, "planning_peer.py", SAMPLES, HORIZON, form))
        rate = rates(runners, seconds)
    ours = rate.pop("ours")
    best = max(rate, key=rate.__getitem__, default=None)
    name = "pytorch_mppi" if best is None else f"pytorch_mppi, {best}"
    ratio_row(f"`MPPI`, Pendulum, {SAMPLES:,} samples of {HORIZON} steps", ours, rate.get(best), name, 15)
    if best == "compiled":
        ratio_row("The same, beside the peer as it is by default", ours, rate["plain"], "pytorch_mppi, plain", 15)


@one_core()
def mcts(seconds: float) -> None:
    runners = {}
    for count, worlds in (1, "one world"), (64, "each of 64 worlds"):
        engine = operant.BatchedEngine.from_env("ConnectFour-v3", count, seed=0, threads=1)
        planner = MCTS(engine, seed=0, threads=1)
        case = f"`MCTS`, Connect Four from the empty board, {planner.simulations:,} playouts for {worlds}"
        runners[case] = looped(functools.partial(planner.plan, engine), count * planner.simulations)
    for case, rate in rates(runners, seconds).items():
        row(case, f"{readable(rate)} playouts a second")


if __name__ == "__main__":
    main(__doc__, simulate, copies, mppi, mcts)
