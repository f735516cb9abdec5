"""orbitalgym's half of orbital.py, which runs it in an interpreter that has that package.

It sets up the case named on the command line and says "ready". Then, for each line of input
that gives a number of seconds, it runs for that long and answers with its steps and seconds.
"""

import sys
import time

import jax
import jax.numpy as jnp
import orbitalgym
from orbitalgym.policies import ZeroControl
from orbitalgym.rollout import rollout

WORLDS = 4096


def environment(game):
    return orbitalgym.OrbitalGymEnv(orbitalgym.make_game(game, n_guards=2))


def random_actions(env, *batch):
    guard, bandit = (0.1 * jax.random.normal(jax.random.key(n), (*batch, n, 3), float) for n in (2, 1))
    return orbitalgym.Actions(orbitalgym.BySide(env.guard_command_cls(dv=guard), env.bandit_command_cls(dv=bandit)))


def stepper(step, keys, start, actions, worlds):
    """Calls queue up and are waited for only at the end, which suits JAX best. It never has to reset."""

    def play():
        state = start
        for _ in range(50):
            result = step(keys, state, actions)
            state = result.state
        jax.block_until_ready(result)

    return play, 50 * worlds


def batch(game):
    env, keys = environment(game), jax.random.split(jax.random.key(0), WORLDS)
    start = jax.jit(jax.vmap(env.reset))(keys)[0]
    return stepper(jax.jit(jax.vmap(env.step)), keys, start, random_actions(env, WORLDS), WORLDS)


def single(game):
    env, key = environment(game), jax.random.key(0)
    return stepper(jax.jit(env.step), key, jax.jit(env.reset)(key)[0], random_actions(env), 1)


def rollouts(game):
    env, keys = environment(game), jax.random.split(jax.random.key(0), WORLDS)
    guard, bandit = (
        ZeroControl(n_vehicles=n, command_cls=kind)
        for n, kind in ((2, env.guard_command_cls), (1, env.bandit_command_cls))
    )
    starts = orbitalgym.BySide(lambda *_: None, lambda *_: None)
    run = jax.jit(jax.vmap(lambda key: rollout(env, orbitalgym.BySide(guard, bandit), starts, key, 200)))
    return lambda: jax.block_until_ready(run(keys)), 200 * WORLDS


def adapter(game):
    env = orbitalgym.GymnasiumAdapter(environment(game))
    env.reset(seed=0)
    action = env.action_space.sample()

    def play():
        if env.step(action)[2]:
            env.reset()

    return play, 1


def serve(case, game, precision):
    orbitalgym.set_precision(getattr(jnp, precision))
    play, steps = {each.__name__: each for each in (batch, single, rollouts, adapter)}[case](game)
    play()  # compiles
    print("ready", flush=True)
    for line in sys.stdin:
        play()  # untimed, as in orbital.py's `warmed`
        calls, began = 0, time.perf_counter()
        while not calls or time.perf_counter() - began < float(line):
            play()
            calls += 1
        print(calls * steps, time.perf_counter() - began, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
