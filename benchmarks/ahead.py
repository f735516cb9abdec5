"""CartPole under random actions when tiles run ahead, beside ``step``. Run it on a quiet machine.

Each step writes the same outputs either way. Running ahead also draws the actions, which ``step`` is given.
"""

from __future__ import annotations

from classic import batch
from report import main, ratio_row, relative_row
from timing import Runner, looped, one_core, rates

import operant
from operant.engine.internal import Mode, Outputs, RandomActions, scheduler_of

STEPS = 128  # in a call, as in a learner's rollout
SMALL, LARGE = 4096, 1_000_000


def running_ahead(num_envs: int, threads: int | None) -> Runner:
    scheduler = scheduler_of(operant.BatchedEngine.from_env("CartPole-v1", num_envs, seed=0, threads=threads))
    layout = scheduler.layout
    plans = {agent: observation.plan(layout.fields) for agent, observation in layout.observations.items()}
    source, outputs = RandomActions(layout), Outputs(layout, plans, steps=STEPS)

    def play() -> None:
        with scheduler:
            scheduler.run_ahead(source, outputs, Mode.SAME_STEP)

    return looped(play, STEPS * num_envs)


def sizes(seconds: float) -> None:
    runners = {("ahead", n): running_ahead(n, 1) for n in (SMALL, LARGE)}
    runners |= {("step", n): batch("CartPole-v1", n, 1).build() for n in (SMALL, LARGE)}
    with one_core():
        rate = rates(runners, 2 * seconds, 7)
    for n in SMALL, LARGE:
        relative_row(f"Running ahead, {n:,} worlds, one core", rate["ahead", n] / rate["step", n], "`step`")
    ratio_row("Running ahead, a million worlds", rate["ahead", LARGE], rate["ahead", SMALL], "4,096 worlds", 0.7)
    relative_row("`step`, a million worlds", rate["step", LARGE] / rate["step", SMALL], "4,096 worlds")


def threads(seconds: float) -> None:
    for n in SMALL, LARGE:
        rate = rates({count: running_ahead(n, count) for count in (1, 2, None)}, 2 * seconds, 7)
        relative_row(f"Running ahead, {n:,} worlds, two threads", rate[2] / rate[1], "one thread", 1.5)
        best = max(rate[1], rate[2])
        relative_row(f"Running ahead, {n:,} worlds, default threads", rate[None] / best, "the better of those", 0.9)


if __name__ == "__main__":
    main(__doc__, sizes, threads)
