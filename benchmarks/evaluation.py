"""`operant.run` beside a plain Gymnasium loop with the same policy. Run it on a quiet machine."""

from __future__ import annotations

import itertools
import time
import timeit
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from report import main, probe_memory, ratio_row, row

import operant
from operant import RunOptions
from operant.cli._timing import Runner, rates


def balance(observations: Any) -> Any:
    return (observations[:, 2] + observations[:, 3] > 0).astype(np.int64)


def topple(observations: Any) -> Any:
    """Lasts about 40 steps, so that resets matter."""
    return (observations[:, 2] > 0).astype(np.int64)


def repeated(play: Callable[[], int]) -> Runner:
    """A runner from a function that returns the steps it took."""

    def run(seconds: float) -> tuple[int, float]:
        steps, began = 0, time.perf_counter()
        while not steps or time.perf_counter() - began < seconds:
            steps += play()
        return steps, time.perf_counter() - began

    return run


def plain_loop(policy: Callable[[Any], Any]) -> Runner:
    env, seeds = gym.make("CartPole-v1"), itertools.count()

    def episode() -> int:
        observation, _ = env.reset(seed=next(seeds))
        steps, total, done = 0, 0.0, False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(policy(observation[None])[0])
            steps, total, done = steps + 1, total + float(reward), terminated or truncated
        return steps

    return repeated(episode)


def whole_runs(model: Any, env: Any, options: RunOptions, **arguments: Any) -> Runner:
    """Building the worlds and the result is timed too."""
    return repeated(lambda: operant.run(model, env, options, progress=False, **arguments).total_steps)


def native(seconds: float) -> None:
    options = RunOptions(episodes=10_000)
    rate = rates({"ours": whole_runs(balance, "CartPole-v1", options), "loop": plain_loop(balance)}, seconds)
    result = operant.run(balance, "CartPole-v1", options)
    case = (
        f"10,000 CartPole episodes, mean length {result.mean_reward:.0f}, in {result.total_steps / rate['ours']:.2f} s"
    )
    ratio_row(case, rate["ours"], rate["loop"], "plain loop", 100)


def emulated(seconds: float) -> None:
    for policy, episodes, kind in (balance, 100, "long"), (topple, 1000, "short"):
        ours = whole_runs(policy, lambda: gym.make("CartPole-v1"), RunOptions(episodes=episodes))
        rate = rates({"ours": ours, "loop": plain_loop(policy)}, seconds)
        ratio_row(f"Gymnasium's CartPole, {episodes:,} {kind} episodes", rate["ours"], rate["loop"], "plain loop", 1)


class Slow(operant.Model):
    """Lets Acrobot hang for all its 500 steps, and calls ``work`` for each prediction."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work = work

    def predict_chunk_batch(self, observations: Any, execution_horizon: Any) -> Any:
        self.work()
        return np.broadcast_to(1, (len(observations), execution_horizon))


def waiting(seconds: float) -> Callable[[], object]:
    return lambda: time.sleep(seconds)


def computing(seconds: float) -> Callable[[], object]:
    """One NumPy call that keeps one core busy for about this long."""
    values = np.linspace(1, 2, 4096)

    def work(repeats: int) -> Callable[[], object]:
        out = np.lib.stride_tricks.as_strided(np.empty(4096), (repeats, 4096), (0, 8))
        return lambda: np.sin(values, out=out)

    each = timeit.timeit(work(100), number=5) / 500
    return work(max(1, round(seconds / each)))


def prefetch(seconds: float) -> None:
    """Each round matches the prediction to the chunk afresh, since a machine's speed drifts."""
    worlds, horizon = 16_384, 20

    def play(work: Callable[[], object], lead: int) -> operant.RunResult:
        options = RunOptions(episodes=worlds, execution_horizon=horizon, prefetch_lead=lead)
        return operant.run(Slow(work), "Acrobot-v1", options, num_envs=worlds, threads=1, progress=False)

    def one_round(make_work: Callable[[float], Callable[[], object]]) -> list[float]:
        bare = play(lambda: None, 0)
        calls = bare.telemetry["predict"]
        chunk = bare.duration_s / calls.count - calls.mean_ms / 1e3
        work = make_work(max(0, chunk - calls.mean_ms / 1e3))
        return [chunk, *(bare.total_steps / play(work, lead).duration_s for lead in (horizon - 1, 0))]

    for kind, make_work in ("waits, as for an accelerator", waiting), ("computes", computing):
        rounds = sorted((one_round(make_work) for _ in range(3 + int(6 * seconds))), key=lambda one: one[1] / one[2])
        chunk, ahead, plain = rounds[len(rounds) // 2]
        case = f"Prefetch, {1e3 * chunk:.1f} ms to predict and to play a chunk, a model that {kind}"
        ratio_row(case, ahead, plain, "no prefetch", 1.6)


PEAK = """
import operant
def peak_after(episodes, steps):
    options = operant.RunOptions(episodes=episodes, max_episode_steps=steps)
    operant.run(lambda rows: rows[:, 2] + rows[:, 3] > 0, "CartPole-v1", options, progress=False)
    return peak()
print(peak_after(4096, 5), peak_after(1_000_000, 5), peak_after(1_000_000, 500))
"""


def memory(seconds: float) -> None:
    base, short, long = probe_memory(PEAK)
    each = [f"{(peak - base) / 1e6:.0f} bytes each" for peak in (long, short)]
    ratio = (long - base) / (short - base)
    case = "A million episodes of up to 500 steps, peak memory"
    row(case, each[0], f"{each[1]} (5 steps)", f"{ratio:.2f}×", "at most 1.1×", ratio <= 1.1)


if __name__ == "__main__":
    main(__doc__, native, emulated, prefetch, memory)
