"""The orbital games, two guards against one bandit, beside orbitalgym 0.1.0. Run it on a quiet machine.

orbitalgym needs Python 3.12. If it is not installed here, set ORBITALGYM_PYTHON to an interpreter that has it.
It is compiled and warmed first. The two libraries take turns on the same single core, and return the same outputs.
Operant always computes in float64. orbitalgym gets the faster of its two precisions, unless the outputs are float64
for a whole batch.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from report import main, ratio_row, readable, relative_row, row, vector_instructions
from timing import Runner, has_module, looped, one_core, rates, remote, stepping, warmed
from workload import Workload, cost, probe

import operant
from operant.orbital import Actions, BySide, GymnasiumAdapter, OrbitalGymEnv, make_game, policies, tree_map
from operant.orbital.rollout import rollout

PEER_PYTHON = os.environ.get("ORBITALGYM_PYTHON") or sys.executable
GAMES = {"pursuit_evasion": "Pursuit-evasion", "lady_bandit_guard": "Lady-bandit-guard"}
WORLDS = 4096
EITHER, FLOAT64 = ("float64", "float32"), ("float64",)


def for_each_game(name: str, runner_of: Any, one_core: bool = True) -> dict[str, Workload]:
    return {
        game: Workload(f"{title}, {name}", functools.partial(runner_of, game), one_core)
        for game, title in GAMES.items()
    }


@one_core()
def beside_orbitalgym(
    ours: Workload, peer: Sequence[object], form: str, precisions: Sequence[str], target: float | None, seconds: float
) -> None:
    """A row beside the script and arguments in ``peer``, which gets the fastest of the precisions."""
    label, runners = f"{ours.name}, one core, {vector_instructions()}", {"ours": ours.build()}
    if not has_module(PEER_PYTHON, "orbitalgym"):
        ratio_row(label, rates(runners, seconds)["ours"], None, "orbitalgym", target)
        return
    with contextlib.ExitStack() as peers:
        for precision in precisions:
            runners[precision] = peers.enter_context(remote(PEER_PYTHON, *peer, precision))
        rate = rates(runners, seconds)
    best = max(precisions, key=rate.__getitem__)
    ratio_row(label, rate["ours"], rate[best], f"orbitalgym's {form}, {best}", target)


def compare(
    workloads: dict[str, Workload],
    case: str,
    form: str,
    precisions: Sequence[str],
    target: float | None,
    seconds: float,
) -> None:
    """A row for each game, beside the function ``case`` of orbital_peer.py."""
    for game, ours in workloads.items():
        beside_orbitalgym(ours, ["orbital_peer.py", case, game], form, precisions, target, seconds)


def burns(*shape: int) -> list[np.ndarray]:
    return list(0.1 * np.random.default_rng(0).standard_normal((4, *shape), np.float32))


def every_vehicle(game: str) -> Runner:
    envs = operant.make_multi(make_game(game, n_guards=2), WORLDS, seed=0, threads=1)
    envs.reset()
    actions = [dict(zip(envs.agents, dv, strict=True)) for dv in burns(3, WORLDS, 3)]
    return stepping(envs.step, actions, WORLDS)


TRAINING = for_each_game("`make_multi`, 4,096 worlds", every_vehicle)


def training(seconds: float) -> None:
    """Every vehicle acts and gets a float32 observation and reward, and flags. Episodes restart."""
    compare(TRAINING, "training", "`jit(vmap(step))`", EITHER, 10, seconds)


def functional(game: str, worlds: int | None = None) -> Runner:
    env = OrbitalGymEnv(make_game(game, n_guards=2))
    batch = (worlds,) if worlds else ()
    start = env.reset(range(worlds) if worlds else 0)[0]
    dv = BySide(*(burns(*batch, vehicles, 3)[0].astype(float) for vehicles in (2, 1)))
    actions = Actions(dv.map(env.guard_command_cls))
    steps = 10 if worlds else 50

    def play() -> None:
        state = start
        for _ in range(steps):
            state = env.step(0, state, actions).state

    return looped(play, steps * (worlds or 1))


PLANNING = for_each_game("`OrbitalGymEnv.step`, 4,096 worlds", functools.partial(functional, worlds=WORLDS))
SINGLE = for_each_game("`OrbitalGymEnv.step`, one world", functional)


def planning(seconds: float) -> None:
    """The caller holds the state, and gets the next one with both sides' outputs, all in float64."""
    compare(PLANNING, "planning", "`jit(vmap(step))`", FLOAT64, None, seconds)


def single(seconds: float) -> None:
    compare(SINGLE, "single", "`jit(step)`", EITHER, 1, seconds)


def episodes_of(game: str) -> Callable[[], object]:
    env, players = OrbitalGymEnv(make_game(game, n_guards=2)), BySide(policies.ZeroControl(), policies.ZeroControl())
    return lambda: rollout(env, players, None, range(WORLDS), 200)


def whole_episodes(game: str) -> Runner:
    return warmed(looped(episodes_of(game), 200 * WORLDS))


ROLLOUTS = for_each_game("`rollout` of 4,096 seeds and 200 steps", whole_episodes)


def rollouts(seconds: float) -> None:
    compare(ROLLOUTS, "rollouts", "`jit(vmap(rollout))`", FLOAT64, 3, seconds)


def filling(game: str) -> Runner:
    arrays: list[tuple[tuple[int, ...], np.dtype[Any]]] = []
    tree_map(lambda array: arrays.append((array.shape, array.dtype)), episodes_of(game)())

    def allocate_and_fill() -> None:
        for array in [np.empty(shape, dtype) for shape, dtype in arrays]:
            array.fill(1)

    return warmed(looped(allocate_and_fill, 200 * WORLDS))


@one_core()
def output(seconds: float) -> None:
    """A whole call, beside making fresh arrays like those it returns, none of which share memory, and filling each."""
    for game, target in ("pursuit_evasion", 1.5), ("lady_bandit_guard", None):
        rate = rates({"ours": whole_episodes(game), "fill": filling(game)}, seconds)
        ours, fill = (200 * WORLDS / rate[name] for name in ("ours", "fill"))
        label = f"{ROLLOUTS[game].name}, one core, {vector_instructions()}, in time"
        cells = label, f"{1e3 * ours:.0f} ms", f"{1e3 * fill:.0f} ms (allocating and filling its output)"
        check = () if target is None else (f"at most {target}×", ours <= target * fill)
        row(*cells, f"{ours / fill:.2f}×", *check)


MEMORY_PROBE = """
from operant.orbital import *
from operant.orbital.policies import ZeroControl
from operant.orbital.rollout import rollout
env, players, sizes = OrbitalGymEnv(make_pursuit_evasion(n_guards=2)), BySide(ZeroControl(), ZeroControl()), []
tree_map(lambda array: sizes.append(array.nbytes), rollout(env, players, None, range(4096), 200))
print(peak(), sum(sizes))
"""
MEMORY = cost("`rollout`, peak memory", lambda: probe(MEMORY_PROBE)[0], "bytes")


def memory(seconds: float) -> None:
    """The whole peak of a fresh process."""
    peak, size = probe(MEMORY_PROBE)
    beside = f"{size / 1e6:,.0f} MB (the trajectory)"
    row(MEMORY.name, f"{peak / 1e6:,.0f} MB", beside, f"{peak / size:.2f}×", "under 1.3×", peak < 1.3 * size)


def adapter() -> Runner:
    env, actions = GymnasiumAdapter(make_game("pursuit_evasion", n_guards=2)), 50 * burns(6)

    def play() -> None:
        env.reset()
        for action in actions:
            if env.step(action)[2]:
                env.reset()

    return looped(play, len(actions))


ADAPTER = Workload("Pursuit-evasion, one environment through Gymnasium", adapter)


def gymnasium(seconds: float) -> None:
    compare({"pursuit_evasion": ADAPTER}, "adapter", "adapter", EITHER, 1000, seconds)


def guards_only(game: str, threads: int | None = None, **arguments: object) -> Runner:
    envs = operant.make(make_game(game, n_guards=2, **arguments), WORLDS, seed=0, threads=threads)
    envs.reset()
    return stepping(envs.step, burns(WORLDS, 6), WORLDS)


EVERY_CORE = [
    *for_each_game("`make` for the guards, 4,096 worlds, default threads", guards_only, one_core=False).values(),
    *for_each_game("`rollout` of 4,096 seeds and 200 steps, default threads", whole_episodes, one_core=False).values(),
]


def every_core(seconds: float) -> None:
    for ours in EVERY_CORE:
        row(ours.name, readable(rates({0: ours.build()}, seconds)[0]))


def against_each_opponent() -> list[Workload]:
    """Nobody is captured, so that every opponent's episodes are equally long. The first opponent does nothing."""
    common = {"max_dv_mps": 0.2, "dt": 10, "n_opponents": 2}
    orbit = {**common, "mean_motion": make_game("pursuit_evasion").mean_motion}
    scripted = [
        policies.ZeroControl(),
        policies.LeadInterceptPursuer(),
        policies.OrthogonalEvader(),
        policies.SunTrackerBlocker(),
        policies.PDFeedback(**common),
        policies.LQRFeedback(**orbit),
        policies.GlideslopeIntercept(**orbit, state_dim=6),
        policies.GlideslopeToLady(**orbit, state_dim=6, avoidance_gain_mps=0.1),
        policies.PhasedBandit(**orbit, state_dim=6, t_coast_s=100, standoff_m=300, t_hold_s=100),
        policies.JitteredPolicy(policies.LeadInterceptPursuer()),
    ]
    return [
        Workload(
            f"Against `{type(policy).__name__}`, 4,096 worlds, one thread",
            functools.partial(guards_only, "pursuit_evasion", 1, bandit_policy=policy, capture_distance_m=0),
        )
        for policy in scripted
    ]


OPPONENTS = against_each_opponent()


@one_core()
def opponents(seconds: float) -> None:
    rate = rates({ours.name: ours.build() for ours in OPPONENTS}, seconds / 2)
    coasting = rate.pop(OPPONENTS[0].name)
    row(OPPONENTS[0].name, readable(coasting))
    for name, ours in rate.items():
        relative_row(name, ours / coasting, "`ZeroControl`", 0.5)


WORKLOADS = [
    *(ours for by_game in (TRAINING, PLANNING, SINGLE, ROLLOUTS) for ours in by_game.values()),
    ADAPTER,
    *EVERY_CORE,
    *OPPONENTS,
    MEMORY,
]

if __name__ == "__main__":
    main(__doc__, training, planning, single, rollouts, output, gymnasium, every_core, opponents, memory)
