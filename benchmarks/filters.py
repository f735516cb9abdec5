"""The orbital filters, beside orbitalgym 0.1.0's, in particles or filters updated a second. Run it on a quiet machine.

orbitalgym is found as for orbital.py, and is compiled and warmed first. Two guards, each with GPS and a range sensor,
follow themselves and one bandit. Both libraries take turns on the same single core, and compute in float64.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

# Before NumPy starts its threads, which would spin against each other on the one core.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from orbital import PEER_PYTHON
from report import main, ratio_row, vector_instructions
from timing import Runner, has_module, looped, one_core, rates, remote
from workload import Workload

import operant
from operant import orbital

STEPS, FILTERS = 20, 6


def environment() -> orbital.OrbitalGymEnv:
    """The bandit starts in range of one guard and not of the other."""
    sensors = orbital.CompositeObservation(
        [orbital.OnboardGPSObservation(), orbital.RangeLimitedObservation(None, 800, 5)]
    )
    guards, bandit = orbital.RelativeEllipse(500, phase_rad=(0, np.pi)), orbital.RelativeEllipse(1000, phase_rad=0)
    starts = orbital.ICSpec(guards, bandit)
    return orbital.OrbitalGymEnv(
        orbital.make_pursuit_evasion(n_guards=2, guard_observation_fn=sensors, ic_sampler=starts)
    )


def tracking(env: orbital.OrbitalGymEnv, start: Any, update: Any, worlds: int, size: int) -> Runner:
    """Updates a belief with the readings of some steps, which are taken beforehand."""
    seeds = [np.arange(worlds) + step * worlds if worlds > 1 else step for step in range(STEPS + 1)]
    state, steps = env.reset(seeds[-1])[0], []
    first, idle = (
        start(state, "guard", seeds[-1]),
        orbital.Actions(env.config.n_vehicles.map(env.guard_command_cls.zeros)),
    )
    for seed in seeds[:-1]:
        result = env.step(seed, state, idle)
        state = result.state
        steps.append((result.outputs.guard.obs, result.info["applied_dv"].guard, "guard", seed))

    def play() -> None:
        belief = first
        for arguments in steps:
            belief = update(belief, *arguments)

    return looped(play, STEPS * worlds * FILTERS * size)


def process_noise() -> np.ndarray:
    return np.diag([1e-2] * 3 + [1e-4] * 3)


def in_numpy(env: orbital.OrbitalGymEnv) -> Callable[..., np.ndarray]:
    stm = orbital.hcw_rtn_stm(env.mean_motion, env.config.dt)
    return operant.batched(lambda x, u, dt: x @ stm.T + u @ stm[:, 3:].T)


def particle_filter(worlds: int, particles: int, dynamics: Callable[..., Any] | None = None) -> Runner:
    env = environment()
    start = orbital.ParticleFilterTrackedInitializer(env.layout, particles, 100, 0.1)
    function = (dynamics or orbital.FilterDynamics.from_env)(env)
    update = orbital.ParticleFilterBeliefUpdater(function, process_noise(), 10, negative_info=orbital.Soft([1, 50]))
    return tracking(env, start, update, worlds, particles)


def extended_kalman(worlds: int) -> Runner:
    env = environment()
    update = orbital.EKFBeliefUpdater(orbital.FilterDynamics.from_env(env), process_noise(), 10)
    return tracking(env, orbital.EKFFromTruthInitializer(env.layout, 1), update, worlds, 1)


# Each with the peer's worlds and particles, and its target.
PARTICLES = {
    Workload("Particle filter, one world, 1,024 particles", functools.partial(particle_filter, 1, 1024)): (1, 1024, 5),
    Workload("Particle filter, 64 worlds, 256 particles", functools.partial(particle_filter, 64, 256)): (64, 256, 5),
    Workload(
        "Particle filter, 64 worlds, 256 particles, `dynamics_fn` in NumPy",
        functools.partial(particle_filter, 64, 256, in_numpy),
    ): (64, 256, 5),
}
EXTENDED = {
    Workload("Extended Kalman filter, one world", functools.partial(extended_kalman, 1)): (1, 0, None),
    Workload("Extended Kalman filter, 1,024 worlds", functools.partial(extended_kalman, 1024)): (1024, 0, None),
}


@one_core()
def compare(cases: dict[Workload, tuple[int, int, int | None]], seconds: float) -> None:
    for ours, (worlds, size, target) in cases.items():
        label = f"{ours.name}, one core, {vector_instructions()}"
        if not has_module(PEER_PYTHON, "orbitalgym"):
            ratio_row(label, rates({0: ours.build()}, seconds)[0], None, "orbitalgym", target)
            continue
        with remote(PEER_PYTHON, "filters_peer.py", worlds, size) as peer:
            rate = rates({"ours": ours.build(), "peer": peer}, seconds)
        form = "`jit(vmap(update))`" if worlds > 1 else "`jit(update)`"
        ratio_row(label, rate["ours"], rate["peer"], f"orbitalgym's {form}", target)


def particles(seconds: float) -> None:
    compare(PARTICLES, seconds)


def extended(seconds: float) -> None:
    compare(EXTENDED, seconds)


WORKLOADS = [*PARTICLES, *EXTENDED]

if __name__ == "__main__":
    main(__doc__, particles, extended)
