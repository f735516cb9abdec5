"""The JAX peers of standard.py: Pgx's Connect Four and JaxMARL's simple spread, each in the form that suits it best.

Every form restarts the worlds that end, and returns each step's observations, rewards and flags.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import Runner, looped, rates, serve

STEPS = 32  # in one call of a runner
Step = Callable[[Any, Any, Any], tuple[Any, Any]]  # (state, actions, key) -> (state, outputs), for a batch


def stepwise(step: Step, state: Any, actions: Any, worlds: int) -> Runner:
    """A compiled call for each step."""
    compiled, held = jax.jit(step), [state, None]
    keys = list(jax.random.split(jax.random.PRNGKey(1), STEPS))
    batches = [jax.tree.map(lambda array, k=k: array[k], actions) for k in range(STEPS)]

    def play() -> None:
        for batch, key in zip(batches, keys, strict=True):
            held[:] = compiled(held[0], batch, key)
        jax.block_until_ready(held)

    return looped(play, STEPS * worlds)


def scanned(step: Step, state: Any, actions: Any, worlds: int) -> Runner:
    """One compiled call for many steps, as when the policy is in JAX too."""
    keys, held = jax.random.split(jax.random.PRNGKey(1), STEPS), [state, None]
    compiled = jax.jit(lambda start, given: jax.lax.scan(lambda now, each: step(now, *each), start, given))

    def play() -> None:
        held[:] = jax.block_until_ready(compiled(held[0], (actions, keys)))

    return looped(play, STEPS * worlds)


def connect_four(worlds: int) -> tuple[Step, Any, Any]:
    """It observes for the mover alone. Restarting from a stored state is faster than its own ``auto_reset``."""
    import pgx

    env = pgx.make("connect_four")
    first = env.init(jax.random.PRNGKey(0))

    def one(state: Any, action: Any) -> tuple[Any, Any]:
        last = env.step(state, action)
        state = jax.tree.map(lambda new, old: jnp.where(last.terminated, new, old), first, last)
        return state, (state.observation, state.legal_action_mask, last.rewards, last.terminated)

    start = jax.vmap(env.init)(jax.random.split(jax.random.PRNGKey(0), worlds))
    actions = jnp.asarray(np.random.default_rng(0).integers(7, size=(STEPS, worlds), dtype=np.int32))
    return lambda state, batch, key: jax.vmap(one)(state, batch), start, actions


def simple_spread(worlds: int) -> tuple[Step, Any, Any]:
    import jaxmarl

    env, rng = jaxmarl.make("MPE_simple_spread_v3"), np.random.default_rng(0)

    def step(state: Any, batch: Any, key: Any) -> tuple[Any, Any]:
        observations, state, rewards, done, _ = jax.vmap(env.step)(jax.random.split(key, worlds), state, batch)
        return state, (observations, rewards, done)

    _, start = jax.vmap(env.reset)(jax.random.split(jax.random.PRNGKey(0), worlds))
    actions = {agent: jnp.asarray(rng.integers(5, size=(STEPS, worlds), dtype=np.int32)) for agent in env.agents}
    return step, jax.jit(step)(start, jax.tree.map(lambda array: array[0], actions), jax.random.PRNGKey(2))[0], actions


if __name__ == "__main__":
    task = {"pgx": connect_four, "jaxmarl": simple_spread}[sys.argv[1]]
    forms = [form(*task(worlds), worlds) for worlds in (256, 4096) for form in (stepwise, scanned)]
    rate = rates(dict(enumerate(forms)), 0.5)
    serve(forms[max(rate, key=rate.__getitem__)])
