"""The orbital ``MPPIPolicy`` beside orbitalgym 0.1.0's. Run it on a quiet machine.

orbitalgym needs Python 3.12. If it is not installed here, set ORBITALGYM_PYTHON to an interpreter that has it.
It is compiled and warmed first, and gets the faster of its two precisions. The two libraries take turns on the same
single core. In each call, one guard improves the last call's plan from a flat state, against a bandit that coasts.
Rates are simulated steps of the game a second, with sampling and averaging included.
"""

from __future__ import annotations

import contextlib
import functools

from orbital import EITHER, GAMES, PEER_PYTHON
from report import main, ratio_row, vector_instructions
from timing import Runner, has_module, looped, one_core, rates, remote, warmed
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


@one_core()
def mppi(seconds: float) -> None:
    for case, ours in zip(CASES, WORKLOADS, strict=True):
        label, runners = f"{ours.name}, one core, {vector_instructions()}", {"ours": ours.build()}
        if not has_module(PEER_PYTHON, "orbitalgym"):
            ratio_row(label, rates(runners, seconds)["ours"], None, "orbitalgym", 5)
            continue
        with contextlib.ExitStack() as peers:
            for precision in EITHER:
                peer = remote(PEER_PYTHON, "orbital_planning_peer.py", *case, precision)
                runners[precision] = peers.enter_context(peer)
            rate = rates(runners, seconds)
        best = max(EITHER, key=rate.__getitem__)
        ratio_row(label, rate["ours"], rate[best], f"orbitalgym's `jit(MPPIPolicy)`, {best}", 5)


if __name__ == "__main__":
    main(__doc__, mppi)
