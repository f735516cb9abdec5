"""Measures steps a second, the same way for Operant and for its peers."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import gymnasium
import numpy as np

from operant._utils import spaces

Key = TypeVar("Key")

# Runs for about this many seconds, and returns the steps it took and the seconds they needed.
Runner = Callable[[float], tuple[int, float]]


def random_actions(space: gymnasium.Space[Any], num_envs: int) -> list[Any]:
    """Batches of uniform actions, drawn before the clock starts."""
    seeds = np.arange(num_envs, dtype=np.uint64)
    return [spaces.random_actions(space, seeds + k * num_envs) for k in range(16 if num_envs <= 100_000 else 7)]


def looped(play: Callable[[], object], steps: int) -> Runner:
    """A runner that repeats ``play``, which takes ``steps`` steps."""

    def run(seconds: float) -> tuple[int, float]:
        calls, began = 0, time.perf_counter()
        while True:
            play()
            calls += 1
            if (elapsed := time.perf_counter() - began) >= seconds:
                return calls * steps, elapsed

    return run


def stepping(step: Callable[[Any], object], actions: Sequence[Any], num_envs: int) -> Runner:
    """A runner that calls ``step`` and, like a learner, holds each result while the next is made."""
    held: object = None

    def play() -> None:
        nonlocal held
        for batch in actions:
            held = step(batch)

    return looped(play, len(actions) * num_envs)


def vector_runner(envs: gymnasium.vector.VectorEnv[Any, Any, Any]) -> Runner:
    envs.reset(seed=0)
    return stepping(envs.step, random_actions(envs.single_action_space, envs.num_envs), envs.num_envs)


def rates(runners: Mapping[Key, Runner], seconds: float, rounds: int = 5) -> dict[Key, float]:
    """Each runner's median rate. They take turns, so that a change in the machine's speed hits them all."""
    found: dict[Key, list[float]] = {key: [] for key in runners}
    for _ in range(1 + rounds):
        for key, runner in runners.items():
            steps, elapsed = runner(seconds / rounds)
            found[key].append(steps / elapsed)
    return {key: statistics.median(values[1:]) for key, values in found.items()}  # the first warms up


def readable(rate: float) -> str:
    for size, unit in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if rate >= 0.9995 * size:
            return f"{rate / size:.3g} {unit}"
    return f"{rate:.0f}"
