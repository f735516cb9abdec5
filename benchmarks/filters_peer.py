"""orbitalgym's half of filters.py. Its arguments are the worlds and the particles, of which 0 means a Kalman filter."""

import dataclasses
import sys

import jax
import jax.numpy as jnp
import orbitalgym
from orbitalgym.belief import EKFBeliefUpdater, EKFFromTruthInitializer, ParticleFilterBeliefUpdater
from orbitalgym.belief.pf import ParticleFilterTrackedInitializer
from orbitalgym.dynamics.hcw import hcw_rtn_stm
from orbitalgym.observations.composite import CompositeObservation
from orbitalgym.observations.negative_info import Soft
from orbitalgym.observations.onboard_gps import OnboardGPSObservation
from orbitalgym.observations.range_limited import RangeLimitedObservation
from orbitalgym.sampling.side import RelativeEllipse
from orbitalgym.sampling.spec import ICSpec
from timing import looped, serve

STEPS, FILTERS, GUARD = 20, 6, orbitalgym.Side.GUARD


def environment():
    layout = orbitalgym.make_pursuit_evasion(n_guards=2).layout
    sensors = CompositeObservation((OnboardGPSObservation(layout), RangeLimitedObservation(layout, 800.0, 5.0)))
    guards = RelativeEllipse(radial_ellipse_m=500.0, phase_rad=jnp.array([0, jnp.pi]))
    starts = ICSpec(guards, RelativeEllipse(radial_ellipse_m=1000.0, phase_rad=0.0))
    config = orbitalgym.make_pursuit_evasion(n_guards=2, ic_sampler=starts)
    return orbitalgym.OrbitalGymEnv(dataclasses.replace(config, guard_observation_fn=sensors))


def filter_of(env, particles):
    """The dynamics are one constant matrix, which is the least work that they can be."""
    stm, noise = hcw_rtn_stm(env.mean_motion, 10.0), jnp.diag(jnp.array([1e-2] * 3 + [1e-4] * 3))

    def dynamics(x, u, dt):
        return stm @ x.at[3:].add(u)

    if not particles:
        return EKFFromTruthInitializer(env.config.layout, jnp.ones(6)), EKFBeliefUpdater(dynamics, noise, 10.0)
    start = ParticleFilterTrackedInitializer(env.config.layout, particles, 100.0, 0.1)
    return start, ParticleFilterBeliefUpdater(dynamics, noise, 10.0, negative_info=Soft((1.0, 50.0)))


def tracking(worlds, particles):
    env = environment()
    start, update = filter_of(env, particles)
    idle = orbitalgym.Actions(orbitalgym.BySide(env.guard_command_cls.zeros(2), env.bandit_command_cls.zeros(1)))

    def compiled(function):
        return jax.jit(jax.vmap(function) if worlds > 1 else function)

    def sense(state, key):
        return env.config.guard_observation_fn(state, idle, GUARD, env.config, key, state.t)

    @compiled
    def advance(state, key):
        result = env.step(key, state, idle)
        return result.state, [(c.obs, c.visible) for c in sense(result.state, key)], result.info["applied_dv"].guard

    @compiled
    def step(belief, state, readings, dv, key):
        """The sensors supply only their models here. XLA drops their draws, which the readings replace."""
        pairs = zip(sense(state, key), readings, strict=True)
        channels = tuple(dataclasses.replace(c, obs=obs, visible=visible) for c, (obs, visible) in pairs)
        return update(belief, channels, dv, GUARD, key)

    keys = list(jax.random.split(jax.random.PRNGKey(0), (STEPS + 1, worlds) if worlds > 1 else STEPS + 1))
    state, steps = compiled(lambda key: env.reset(key)[0])(keys[-1]), []
    first = compiled(lambda state, key: start(state, GUARD, key))(state, keys[-1])
    for key in keys[:-1]:
        state, readings, dv = advance(state, key)
        steps.append((state, readings, dv, key))

    def play():
        belief = first
        for arguments in steps:
            belief = step(belief, *arguments)
        jax.block_until_ready(belief)

    return looped(play, STEPS * worlds * FILTERS * max(particles, 1))


if __name__ == "__main__":
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # on one core, a second thread only adds switches
    orbitalgym.set_precision(jnp.float64)
    serve(tracking(*map(int, sys.argv[1:])))
