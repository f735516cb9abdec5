"""Operant's side of a row, which its suite times beside a peer and against.py times beside another checkout."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gymnasium import Space
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space
from timing import Runner, stepping


@dataclass(frozen=True)
class Workload:
    """Each suite lists its own in ``WORKLOADS``. They use only the public API, so that any checkout can run them."""

    name: str
    build: Callable[[], Runner]
    one_core: bool = True  # else it may use them all
    busy: bool = False  # whether other processes keep every core busy meanwhile
    needs: str = ""  # an optional library, without which it cannot run
    unit: str = "steps"  # a second. For "seconds" and "bytes" the runner returns 1 and what one go costs.


def cost(name: str, measure: Callable[[], float], unit: str) -> Workload:
    """A workload whose figure is an amount that ``measure`` returns, where less is better."""
    return Workload(name, lambda: lambda seconds: (1, measure()), one_core=False, unit=unit)


def threads_name(threads: int | None) -> str:
    return {None: "default threads", 1: "one thread", 2: "two threads"}.get(threads, f"{threads} threads")


def random_actions(single_space: Space[Any], num_envs: int, count: int = 16) -> list[Any]:
    """Batches to cycle through, so that drawing them is not timed. Large ones are fewer."""
    space = batch_space(single_space, num_envs)
    space.seed(0)
    return [space.sample() for _ in range(7 if num_envs > 100_000 else count)]


def random_play(envs: VectorEnv[Any, Any, Any]) -> Runner:
    actions = random_actions(envs.single_action_space, envs.num_envs)
    envs.reset(seed=0)
    return stepping(envs.step, actions, envs.num_envs)


_PEAK = """
import resource, sys
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
"""


def probe(code: str) -> list[float]:
    """The numbers that ``code`` prints in a fresh process, where ``peak()`` is its peak resident bytes so far."""
    # The shell in between keeps it from inheriting our peak, and -P from importing the current folder's checkout.
    command = ["sh", "-c", '"$0" -P -c "$1"; exit', sys.executable, _PEAK + code]
    return [float(word) for word in subprocess.check_output(command, text=True).split()]
