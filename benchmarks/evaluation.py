"""`operant.run` beside a plain Gymnasium loop with the same policy. Run it on a quiet machine."""

from __future__ import annotations

import itertools
import time
import timeit
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from report import main, ratio_row, row
from timing import Runner, rates, repeated
from workload import Workload, cost, probe

import operant
from operant import RunOptions


def balance(observations: Any) -> Any:
    return (observations[:, 2] + observations[:, 3] > 0).astype(np.int64)


def topple(observations: Any) -> Any:
    """Lasts about 40 steps, so that resets matter."""
    return (observations[:, 2] > 0).astype(np.int64)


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


def whole_runs(name: str, model: Any, env: Any, options: RunOptions, **arguments: Any) -> Workload:
    """Building the worlds and the result is timed too."""

    def play() -> int:
        return operant.run(model, env, options, progress=False, **arguments).total_steps

    return Workload(name, lambda: repeated(play), one_core=False)


MANY = RunOptions(episodes=10_000)
NATIVE = whole_runs("10,000 CartPole episodes", balance, "CartPole-v1", MANY)


def native(seconds: float) -> None:
    rate = rates({"ours": NATIVE.build(), "loop": plain_loop(balance)}, seconds)
    result = operant.run(balance, "CartPole-v1", MANY)
    case = f"{NATIVE.name}, mean length {result.mean_reward:.0f}, in {result.total_steps / rate['ours']:.2f} s"
    ratio_row(f"{case}, default threads", rate["ours"], rate["loop"], "plain loop", 100)


EMULATED = {
    policy: whole_runs(
        f"Gymnasium's CartPole, {episodes:,} {kind} episodes",
        policy,
        lambda: gym.make("CartPole-v1"),
        RunOptions(episodes=episodes),
    )
    for policy, episodes, kind in ((balance, 100, "long"), (topple, 1000, "short"))
}


def emulated(seconds: float) -> None:
    for policy, ours in EMULATED.items():
        rate = rates({"ours": ours.build(), "loop": plain_loop(policy)}, seconds)
        ratio_row(ours.name, rate["ours"], rate["loop"], "plain loop", 1)


class Slow(operant.Model):
    """Lets Acrobot hang for all its 500 steps, and calls ``work`` for each prediction."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work = work

    def predict_chunk_batch(self, observations: Any, execution_horizon: Any) -> Any:
        self.work()
        return np.broadcast_to(1, (len(observations), execution_horizon))


def waiting(seconds: float) -> Callable[[], object]:
    return lambda: time.sleep(seconds)


def sines(repeats: int) -> Callable[[], object]:
    """One NumPy call that keeps one core busy."""
    values = np.linspace(1, 2, 4096)
    out = np.lib.stride_tricks.as_strided(np.empty(4096), (repeats, 4096), (0, 8))
    return lambda: np.sin(values, out=out)


def computing(seconds: float) -> Callable[[], object]:
    each = timeit.timeit(sines(100), number=5) / 500
    return sines(max(1, round(seconds / each)))


def play_chunks(work: Callable[[], object], ahead: bool) -> operant.RunResult:
    worlds, horizon = 16_384, 20
    options = RunOptions(episodes=worlds, execution_horizon=horizon, prefetch_lead=horizon - 1 if ahead else 0)
    return operant.run(Slow(work), "Acrobot-v1", options, num_envs=worlds, threads=1, progress=False)


def fixed_work(kind: str, work: Callable[[], object], ahead: bool) -> Workload:
    """Two checkouts must be given the same work, so here it is not matched to the chunk."""
    name = f"{'Prefetch' if ahead else 'No prefetch'}, a model that {kind}"
    return Workload(name, lambda: repeated(lambda: play_chunks(work, ahead).total_steps), one_core=False)


def prefetch(seconds: float) -> None:
    """Each round matches the prediction to the chunk afresh, since a machine's speed drifts."""

    def one_round(make_work: Callable[[float], Callable[[], object]]) -> list[float]:
        bare = play_chunks(lambda: None, ahead=False)
        calls = bare.telemetry["predict"]
        chunk = bare.duration_s / calls.count - calls.mean_ms / 1e3
        work = make_work(max(0, chunk - calls.mean_ms / 1e3))
        return [chunk, *(bare.total_steps / play_chunks(work, ahead).duration_s for ahead in (True, False))]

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
print(peak_after(4096, 5), peak_after(1_000_000, {steps}))
"""


def bytes_per_episode(steps: int) -> float:
    base, peak = probe(PEAK.format(steps=steps))
    return (peak - base) / 1e6


MEMORY = cost("A million episodes of up to 500 steps, peak memory", lambda: bytes_per_episode(500), "bytes")


def memory(seconds: float) -> None:
    short, long = bytes_per_episode(5), bytes_per_episode(500)
    beside = f"{short:.0f} bytes each (5 steps)"
    row(MEMORY.name, f"{long:.0f} bytes each", beside, f"{long / short:.2f}×", "at most 1.1×", long <= 1.1 * short)


WORKLOADS = [
    NATIVE,
    *EMULATED.values(),
    fixed_work("waits", waiting(0.003), ahead=True),
    fixed_work("computes", sines(100), ahead=True),
    fixed_work("waits", waiting(0.003), ahead=False),
    MEMORY,
]


if __name__ == "__main__":
    main(__doc__, native, emulated, prefetch, memory)
