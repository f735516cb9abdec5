"""The orbital ``MPPIPolicy`` beside orbitalgym 0.1.0's. Run it on a quiet machine.

orbitalgym needs Python 3.12. If it is not installed here, set ORBITALGYM_PYTHON to an interpreter that has it.
It is compiled and warmed first, and gets the faster of its two precisions. The two libraries take turns on the same
single core. In each call, one guard improves the last call's plan from a flat state, against a bandit that coasts.
Rates are simulated steps of the game a second, with sampling and averaging included.
"""

from __future__ import annotations

import functools

from orbital import EITHER, GAMES, beside_orbitalgym
from report import main
from timing import Runner, looped, warmed
from workload import Workload

from operant.orbital import MPPIPolicy, OrbitalGymEnv, POMDPAdapter, ZeroControl, make_game

CALLS = 10
SIZES = (256, 10, 1), (256, 10, 6), (1024, 30, 1)  # samples, horizon and action_repeat; the first are the defaults


def planning(game: str, samples: int, horizon: int, action_repeat: int) -> Runner:
    model = POMDPAdapter(OrbitalGymEnv(make_game(game)), action_repeat)
    policy, s = MPPIPolicy(model, "guard", ZeroControl(), samples, horizon), model.initialstate(0)

    def play() -> None:
        plan = None
        for seed in range(CALLS):
            plan = policy(plan, s, seed, 0.0)[1]

    return warmed(looped(play, CALLS * samples * horizon * action_repeat))


def title(game: str, samples: int, horizon: int, action_repeat: int) -> str:
    repeating = f", each repeated {action_repeat} times" if action_repeat > 1 else ""
    return f"{GAMES[game]}, `MPPIPolicy`, {samples:,} samples of {horizon} actions{repeating}"


CASES = [(game, *sizes) for sizes in SIZES for game in GAMES]
WORKLOADS = [Workload(title(*case), functools.partial(planning, *case)) for case in CASES]


def mppi(seconds: float) -> None:
    for case, ours in zip(CASES, WORKLOADS, strict=True):
        beside_orbitalgym(ours, ["orbital_planning_peer.py", *case], "`jit(MPPIPolicy)`", EITHER, 5, seconds)


if __name__ == "__main__":
    main(__doc__, mppi)
