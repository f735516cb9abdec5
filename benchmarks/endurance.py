"""Long runs, which must leave memory, threads and file handles flat. It needs Linux's /proc."""

from __future__ import annotations

import gc
import os
import signal
import threading
import time
from pathlib import Path

from report import main, row
from workload import random_actions

import operant

MAX_GROWTH = 4  # MiB, which allows for the allocator's own slack


def usage() -> tuple[float, int, int]:
    """Resident MiB, threads and open files."""
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    return resident, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


def growth_row(case: str, before: tuple[float, int, int]) -> None:
    memory, threads, files = (after - first for first, after in zip(before, usage(), strict=True))
    flat = memory <= MAX_GROWTH and threads <= 0 and files <= 0
    row(case, f"{memory:+.1f} MiB, {threads:+} threads, {files:+} files", target=f"flat, to {MAX_GROWTH} MiB", met=flat)


def steps(seconds: float) -> None:
    envs = operant.make("CartPole-v1", 8192, seed=0, threads=2)
    envs.reset()
    actions = random_actions(envs.single_action_space, envs.num_envs)
    calls = -(-(10**10) // envs.num_envs)
    for call in range(calls):
        envs.step(actions[call % len(actions)])
        if call == 1000:
            before = usage()
    growth_row("Ten billion CartPole steps", before)
    count, _, mean_length = envs.episode_stats()
    lost = calls * envs.num_envs - round(count * mean_length) - int(envs.engine.kernel.ticks().sum())
    row(f"Steps missing from their {count:,} episodes", f"{lost:,}", target="0", met=lost == 0)


def make_any(name: str, num_envs: int = 1, threads: int | None = None) -> operant.VectorEnv:
    try:
        return operant.make(name, num_envs, threads=threads)
    except ValueError:  # it has no form for one agent
        return operant.make_multi(name, num_envs, threads=threads)


def cycles(seconds: float) -> None:
    names = operant.list_envs()
    actions = {name: random_actions(make_any(name).single_action_space, 64)[0] for name in names}
    for cycle in range(-200, 10_000):
        if cycle == 0:
            before = usage()
        name = names[cycle % len(names)]
        envs = make_any(name, 64, threads=2)
        envs.reset()
        envs.step(actions[name])
        envs.close()
    growth_row("10,000 cycles of make, step and close, over every environment", before)


def interrupts(seconds: float) -> None:
    envs = operant.make("CartPole-v1", 10_000_000, seed=0)
    envs.reset()
    actions, waits = envs.action_space.sample(), []
    for k in range(10):
        delay = 0.1 + k / 200
        began = time.perf_counter()
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            while True:
                envs.step(actions)
        except KeyboardInterrupt:
            waits.append(time.perf_counter() - began - delay)
    longest = max(waits)
    row("Longest wait after Ctrl-C, ten million CartPoles", f"{longest:.2f} s", target="under 1 s", met=longest < 1)


if __name__ == "__main__":
    main(__doc__, steps, cycles, interrupts)
