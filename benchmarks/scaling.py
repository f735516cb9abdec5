"""CartPole's rate against the batch size, beside Gymnasium and EnvPool. No other suite gives a rate for a batch of it.

Operant on one thread and Gymnasium's NumPy vector environment share one core. Both return float32 observations,
rewards and both flags, and reset. Operant computes in float32 and Gymnasium in float64. Operant resets within the step
and also returns the last observation, while Gymnasium's reset is counted as a step.
"""

from __future__ import annotations

import gymnasium as gym
from classic import HAS_ENVPOOL, batch, envpool_runner
from report import main, max_threads, ratio_row, readable, row, vector_instructions
from timing import one_core, rates
from workload import random_play

SIZES = [4**k for k in range(11)]
MAX_FOR_ENVPOOL = 16_384  # it takes minutes to build more

ONE, DEFAULT, GYMNASIUM = "Operant, one thread", "Operant, default threads", "Gymnasium's NumPy vector"


def measure(n: int, seconds: float, rounds: int) -> dict[str, float]:
    runners = {
        DEFAULT: batch("CartPole-v1", n, None).build(),
        ONE: one_core()(batch("CartPole-v1", n, 1).build()),
        GYMNASIUM: one_core()(random_play(gym.make_vec("CartPole-v1", n, "vector_entry_point"))),
    }
    if HAS_ENVPOOL and n <= MAX_FOR_ENVPOOL:
        runners["EnvPool"] = envpool_runner("CartPole-v1", n, n, min(n, max_threads()))
    return rates(runners, seconds, rounds)


def cartpole(seconds: float) -> None:
    vectors = vector_instructions()
    targets = {64: 70, 4096: 35 if vectors == "AVX-512" else 23}
    measured = {}
    for n in SIZES:
        rate = measured[n] = measure(n, seconds, 15) if n in targets else measure(n, seconds / 2, 5)
        case = f"A batch of {n:,}, one core, {vectors}"
        ratio_row(case, rate[ONE], rate[GYMNASIUM], GYMNASIUM, targets.get(n))
    for n, rate in measured.items():
        case = f"A batch of {n:,}, default threads"
        if n <= MAX_FOR_ENVPOOL:
            ratio_row(case, rate[DEFAULT], rate.get("EnvPool"), "EnvPool")
        else:
            row(case, readable(rate[DEFAULT]))


WORKLOADS = [batch("CartPole-v1", n, threads) for threads in (1, None) for n in SIZES]

if __name__ == "__main__":
    main(__doc__, cartpole)
