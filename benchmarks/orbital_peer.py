"""orbitalgym's half of orbital.py, which runs it on one core in an interpreter that has that package."""

import sys

import jax
import jax.numpy as jnp
import orbitalgym
from orbitalgym.policies import ZeroControl
from orbitalgym.rollout import rollout
from timing import looped, serve, warmed

WORLDS = 4096


def environment(game):
    return orbitalgym.OrbitalGymEnv(orbitalgym.make_game(game, n_guards=2))


def random_actions(env, *batch):
    guard, bandit = (0.1 * jax.random.normal(jax.random.key(n), (*batch, n, 3), float) for n in (2, 1))
    return orbitalgym.Actions(orbitalgym.BySide(env.guard_command_cls(dv=guard), env.bandit_command_cls(dv=bandit)))


def training(game):
    """Only what `make_multi` returns, so that XLA drops the rest, with the state updated in place.

    orbitalgym has no autoreset. It gets the cheapest stand-in: all worlds restart together at the time limit.
    """
    env, keys = environment(game), jax.random.split(jax.random.key(0), WORLDS)
    actions = random_actions(env, WORLDS)

    def delivered(state, outputs):
        sides = outputs.guard, outputs.bandit
        return state, [(side.obs[0].obs.astype("float32"), side.reward.astype("float32"), side.done) for side in sides]

    def step_one(key, state, actions):
        result = env.step(key, state, actions)
        return delivered(result.state, result.outputs)

    reset = jax.jit(jax.vmap(lambda key: delivered(*env.reset(key))))
    step = jax.jit(jax.vmap(step_one), donate_argnums=1)

    def play():
        state, outputs = reset(keys)
        for _ in range(env.config.max_steps):
            state, outputs = step(keys, state, actions)
        jax.block_until_ready(outputs)

    return looped(play, env.config.max_steps * WORLDS)


def pure_step(env):
    """All that a step returns but the sensors' constant matrices, which Operant shares between steps."""

    def step(key, state, actions):
        result = env.step(key, state, actions)
        sides = result.outputs.guard, result.outputs.bandit
        outputs = [(side.obs[0].obs, side.obs[0].visible, side.reward, side.done) for side in sides]
        return result.state, outputs, result.episode_done, result.info

    return step


def without_resets(step, keys, start, actions, worlds):
    def play():
        result = [start]
        for _ in range(50):
            result = step(keys, result[0], actions)
        jax.block_until_ready(result)

    return looped(play, 50 * worlds)


def planning(game):
    env, keys = environment(game), jax.random.split(jax.random.key(0), WORLDS)
    start = jax.jit(jax.vmap(env.reset))(keys)[0]
    return without_resets(jax.jit(jax.vmap(pure_step(env))), keys, start, random_actions(env, WORLDS), WORLDS)


def single(game):
    env, key = environment(game), jax.random.key(0)
    return without_resets(jax.jit(pure_step(env)), key, jax.jit(env.reset)(key)[0], random_actions(env), 1)


def rollouts(game):
    env, keys = environment(game), jax.random.split(jax.random.key(0), WORLDS)
    guard, bandit = (
        ZeroControl(n_vehicles=n, command_cls=kind)
        for n, kind in ((2, env.guard_command_cls), (1, env.bandit_command_cls))
    )
    starts = orbitalgym.BySide(lambda *_: None, lambda *_: None)
    run = jax.jit(jax.vmap(lambda key: rollout(env, orbitalgym.BySide(guard, bandit), starts, key, 200)))
    return warmed(looped(lambda: jax.block_until_ready(run(keys)), 200 * WORLDS))


def adapter(game):
    env = orbitalgym.GymnasiumAdapter(environment(game))
    env.reset(seed=0)
    action = env.action_space.sample()

    def play():
        if env.step(action)[2]:
            env.reset()

    return looped(play, 1)


if __name__ == "__main__":
    case, game, precision = sys.argv[1:]
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # on one core, a second thread only adds switches
    orbitalgym.set_precision(getattr(jnp, precision))
    serve({each.__name__: each for each in (training, planning, single, rollouts, adapter)}[case](game))
