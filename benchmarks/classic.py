"""Classic control beside Gymnasium and EnvPool (`pip install -e ".[bench]"`). Run it on a quiet machine."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from report import main, probe_memory, ratio_row, row

import operant
from operant._guard import TOOLCHAIN
from operant._utils.machine import usable_cpus
from operant.cli._timing import Runner, looped, random_actions, rates, readable, stepping, vector_runner

TASKS = "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1"


def ours(task: str, num_envs: int, threads: int | None) -> Runner:
    return vector_runner(operant.make(task, num_envs, threads=threads))


def cartpole(seconds: float) -> None:
    for n, target in (4096, 20 if "AVX512F" in TOOLCHAIN["instruction_sets"] else 14), (64, 60):
        peer = vector_runner(gym.make_vec("CartPole-v1", n, vectorization_mode="vector_entry_point"))
        rate = rates({"ours": ours("CartPole-v1", n, 1), "peer": peer}, seconds, rounds=15)
        ratio_row(f"CartPole, {n:,} worlds, one thread", rate["ours"], rate["peer"], "`CartPoleVectorEnv`", target)


def envpool_runner(task: str, num_envs: int, batch_size: int, threads: int) -> Runner:
    import envpool

    pool = envpool.make_gymnasium(task, num_envs=num_envs, batch_size=batch_size, num_threads=threads)
    actions = random_actions(pool.action_space, batch_size)
    if batch_size == num_envs:
        pool.reset()
        return stepping(pool.step, actions, num_envs)
    pool.async_reset()
    return stepping(lambda batch: pool.send(batch, pool.recv()[-1]["env_id"]), actions, batch_size)


def others(seconds: float) -> None:
    """EnvPool may use every core, and whichever batch size and mode suits it best."""
    if not importlib.util.find_spec("envpool"):
        for task in TASKS[1:]:
            rate = rates({0: ours(task, 4096, 1)}, seconds)[0]
            row(f"{task.partition('-')[0]}, 4,096 worlds, one thread", readable(rate), "EnvPool is not installed", "")
        return
    for task in TASKS[1:]:
        setups = [
            (num_envs, batch_size, threads)
            for num_envs in (256, 1024, 4096)
            for batch_size in (num_envs, num_envs // 2)
            for threads in sorted({1, usable_cpus()})
        ]
        best = max(setups, key=lambda setup: rates({0: envpool_runner(task, *setup)}, seconds / 8, 3)[0])
        rate = rates({"ours": ours(task, 4096, 1), "peer": envpool_runner(task, *best)}, seconds)
        name = "EnvPool: {} worlds, batch {}, threads {}".format(*best)
        ratio_row(f"{task.partition('-')[0]}, 4,096 worlds, one thread", rate["ours"], rate["peer"], name, 40)


def single_runner(env: gym.Env[Any, Any]) -> Runner:
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(200)]

    def play() -> None:
        for action in actions:
            if env.step(action)[2]:
                env.reset()
        env.reset()  # in place of the time limit

    return looped(play, len(actions))


def single(seconds: float) -> None:
    for task in TASKS:
        rate = rates({name: single_runner(gym.make(name).unwrapped) for name in (f"operant/{task}", task)}, seconds)
        case = f"{task.partition('-')[0]} from `gym.make`, unwrapped"
        ratio_row(case, rate[f"operant/{task}"], rate[task], "Gymnasium", 5)


def threads(seconds: float) -> None:
    rate = rates({count: ours("CartPole-v1", 65_536, count) for count in (1, 2)}, seconds)
    ratio_row("CartPole, 65,536 worlds, two threads", rate[2], rate[1], "one thread", 1.5)


@contextlib.contextmanager
def busy_cores(count: int) -> Iterator[None]:
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def default_threads(seconds: float) -> None:
    for load, spinners in ("idle", 0), ("every core busy", os.cpu_count() or 1):
        with busy_cores(spinners):
            for n in 64, 1024, 4096, 65_536, 1_000_000:
                counts = dict.fromkeys((None, 1, 2, usable_cpus()))
                rate = rates({count: ours("CartPole-v1", n, count) for count in counts}, 2 * seconds, rounds=9)
                default = rate.pop(None)
                best = max(rate, key=rate.__getitem__)
                ratio_row(f"`threads=None`, {n:,} worlds, {load}", default, rate[best], f"`threads={best}`", 0.9)


MEMORY_PROBE = """
import sys, numpy as np, operant
actions = np.ones(1_000_000, np.int64)
operant.make("CartPole-v1").reset()
bytes_before, blocks_before = peak(), sys.getallocatedblocks()
envs = operant.make("CartPole-v1", 1_000_000, seed=0)
result = envs.reset()
for _ in range(30):
    result = envs.step(actions)
print((peak() - bytes_before) / 1e6, sys.getallocatedblocks() - blocks_before)
"""


def memory(seconds: float) -> None:
    each, objects = probe_memory(MEMORY_PROBE)
    row("A million CartPoles, peak memory", f"{each:.0f} bytes each", "", "", "256", each <= 256)
    row(
        "A million CartPoles, Python objects",
        f"{objects:,.0f} in all",
        "",
        "",
        "none per world",
        objects < 1e4,
    )


if __name__ == "__main__":
    main(__doc__, cartpole, others, single, threads, default_threads, memory)
