"""Classic control beside Gymnasium and EnvPool (`pip install -e ".[bench]"`). Run it on a quiet machine.

CartPole's own rates are in scaling.py.
"""

from __future__ import annotations

import contextlib
import copy

import gymnasium as gym
from report import main, max_threads, ratio_row, relative_row, row
from timing import Runner, busy_cores, installed, looped, one_core, rates, stepping
from workload import Workload, cost, probe, random_actions, random_play, threads_name

import operant

TASKS = "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1"
TUNED_SIZES = 64, 1024, 4096, 65_536, 1_000_000
HAS_ENVPOOL = installed("envpool")


def batch(task: str, num_envs: int, threads: int | None, busy: bool = False) -> Workload:
    name = f"{task.partition('-')[0]}, {num_envs:,} worlds, {threads_name(threads)}"
    return Workload(
        f"{name}, every core busy" if busy else name,
        lambda: random_play(operant.make(task, num_envs, threads=threads)),
        one_core=threads == 1,
        busy=busy,
    )


def envpool_runner(task: str, num_envs: int, batch_size: int, threads: int) -> Runner:
    import envpool

    pool = envpool.make_gymnasium(task, num_envs=num_envs, batch_size=batch_size, num_threads=threads)
    actions = random_actions(pool.action_space, batch_size)
    if batch_size == num_envs:
        pool.reset()
        return stepping(pool.step, actions, num_envs)
    pool.async_reset()
    return stepping(lambda batch: pool.send(batch, pool.recv()[-1]["env_id"]), actions, batch_size)


def best_envpool(task: str, seconds: float) -> tuple[int, int, int]:
    """EnvPool may use every core, and whichever batch size and mode suits it best."""
    setups = [
        (num_envs, batch_size, threads)
        for num_envs in (256, 1024, 4096)
        for batch_size in (num_envs, num_envs // 2)
        for threads in sorted({1, max_threads()})
    ]
    return max(setups, key=lambda setup: rates({0: envpool_runner(task, *setup)}, seconds, 3)[0])


def beside_envpool(ours: Runner, task: str, seconds: float, rounds: int = 5) -> tuple[float, float | None, str]:
    """Our rate, EnvPool's in its best setup if it is installed, and the name of that setup."""
    runners, peer_name = {"ours": ours}, "EnvPool"
    if HAS_ENVPOOL:
        best = best_envpool(task, seconds / 8)
        runners["peer"] = envpool_runner(task, *best)
        peer_name = "EnvPool: {} worlds, batch {}, threads {}".format(*best)
    rate = rates(runners, seconds, rounds)
    return rate["ours"], rate.get("peer"), peer_name


OTHERS = {task: batch(task, 4096, 1) for task in TASKS[1:]}


def others(seconds: float) -> None:
    for task, ours in OTHERS.items():
        ratio_row(ours.name, *beside_envpool(ours.build(), task, seconds), 40)


def single_runner(env_id: str) -> Runner:
    env = gym.make(env_id).unwrapped
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(200)]

    def play() -> None:
        for action in actions:
            if env.step(action)[2]:
                env.reset()
        env.reset()  # in place of the time limit

    return looped(play, len(actions))


def unwrapped(task: str) -> Workload:
    return Workload(f"{task.partition('-')[0]} from `gym.make`, unwrapped", lambda: single_runner(f"operant/{task}"))


@one_core()
def single(seconds: float) -> None:
    for task in TASKS:
        ours = unwrapped(task)
        rate = rates({"ours": ours.build(), "peer": single_runner(task)}, seconds)
        ratio_row(ours.name, rate["ours"], rate["peer"], "Gymnasium", 5)


def copy_runner(env_id: str, steps: int) -> Runner:
    """Each copy is kept for a while, as in a search tree."""
    env = gym.make(env_id)
    env.reset(seed=0)
    env.step(0)

    def branch() -> None:
        for other in [copy.deepcopy(env) for _ in range(50)]:
            for _ in range(steps):
                other.step(1)

    return looped(branch, 50)


def copying(steps: int) -> Workload:
    name = "Copies of `gym.make`'s CartPole" + (", each stepped once" if steps else "")
    return Workload(name, lambda: copy_runner("operant/CartPole-v1", steps))


@one_core()
def copies(seconds: float) -> None:
    for steps in 0, 1:
        rate = rates({"ours": copying(steps).build(), "peer": copy_runner("CartPole-v1", steps)}, seconds)
        ratio_row(copying(steps).name, rate["ours"], rate["peer"], "Gymnasium", 1)


TWO_THREADS = batch("CartPole-v1", 65_536, 2)


def threads(seconds: float) -> None:
    rate = rates({1: batch("CartPole-v1", 65_536, 1).build(), 2: TWO_THREADS.build()}, seconds)
    relative_row(TWO_THREADS.name, rate[2] / rate[1], "One thread", 1.5)


def default_threads(seconds: float) -> None:
    counts = dict.fromkeys((None, 1, 2, max_threads()))
    for busy in False, True:
        with busy_cores() if busy else contextlib.nullcontext():
            for n in TUNED_SIZES:
                ours = {count: batch("CartPole-v1", n, count, busy) for count in counts}
                rate = rates({count: each.build() for count, each in ours.items()}, 2 * seconds, rounds=9)
                default = rate.pop(None)
                best = max(rate, key=rate.__getitem__)
                relative_row(ours[None].name, default / rate[best], f"`threads={best}`, the best fixed count", 0.9)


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
MEMORY = cost("A million CartPoles, peak memory", lambda: probe(MEMORY_PROBE)[0], "bytes")


def memory(seconds: float) -> None:
    each, objects = probe(MEMORY_PROBE)
    row(MEMORY.name, f"{each:.0f} bytes each", target="at most 256", met=each <= 256)
    row("A million CartPoles, Python objects", f"{objects:,.0f} in all", target="under 10,000", met=objects < 10_000)


WORKLOADS = [
    *OTHERS.values(),
    *map(unwrapped, TASKS),
    *map(copying, (0, 1)),
    TWO_THREADS,
    *(batch("CartPole-v1", n, None, busy) for busy in (False, True) for n in TUNED_SIZES),
    MEMORY,
]

if __name__ == "__main__":
    main(__doc__, others, single, copies, threads, default_threads, memory)
