"""orbitalgym's half of orbital_planning.py, which runs it on one core in an interpreter that has that package."""

import sys

import jax
import jax.numpy as jnp
import orbitalgym
from orbitalgym.policies import MPPIPolicy, ZeroControl
from timing import looped, serve, warmed

CALLS = 10


def mppi(game, samples, horizon, action_repeat):
    env = orbitalgym.OrbitalGymEnv(orbitalgym.make_game(game))
    model = orbitalgym.POMDPAdapter(env, action_repeat)
    bandit = ZeroControl(n_vehicles=1, command_cls=env.bandit_command_cls)
    sizes = {"n_vehicles": 1, "command_cls": env.guard_command_cls}
    policy = MPPIPolicy(model, orbitalgym.Side.GUARD, bandit, samples, horizon, **sizes)
    keys = list(jax.random.split(jax.random.key(0), CALLS))
    s, first = model.initialstate(keys[0]), policy.init_state()
    decide = jax.jit(lambda plan, s, key: policy(plan, s, key, 0.0))

    def play():
        plan = first
        for key in keys:
            command, plan = decide(plan, s, key)
        jax.block_until_ready(command)

    return warmed(looped(play, CALLS * samples * horizon * action_repeat))


if __name__ == "__main__":
    game, *sizes, precision = sys.argv[1:]
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # on one core, a second thread only adds switches
    orbitalgym.set_precision(getattr(jnp, precision))
    serve(mppi(game, *map(int, sizes)))
