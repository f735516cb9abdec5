"""gymnax's side of rivals.py. Whatever a step gives is an output of the compiled call, so XLA can drop none of it."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from forms import STEPS, Case, Form, serve_forms
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)  # a call on one device has ended when it returns
jax.config.update("jax_num_cpu_devices", int(sys.argv[1]))  # the cores. XLA's pool has a thread for each device.
if "jax_use_shardy_partitioner" in jax.config.values:
    jax.config.update("jax_use_shardy_partitioner", False)  # in JAX 0.10 it fails on Philox with two devices

import gymnax  # noqa: E402  (it makes arrays, after which the devices are fixed)

WIDE = {"xla_cpu_prefer_vector_width": 512}
# A step draws a start for every world, ended or not, so the generator matters. These are JAX's default, and the
# fastest other one with the compiler's options that suit it.
GENERATORS = {"threefry2x32": {}, "philox4x32": WIDE}


class Batch:
    """The state is a list of arrays and the keys are plain integers, which a compiled call takes soonest."""

    def __init__(self, case: Case, generator: str) -> None:
        self.env, self.params = gymnax.make(case.task)
        self.worlds, self.generator = case.worlds, generator
        words = jax.eval_shape(lambda: jax.random.key_data(jax.random.key(0, impl=generator))).shape
        self.keys = np.random.default_rng(1).integers(2**32, size=(STEPS, case.worlds, *words), dtype=np.uint32)
        self.actions = case.actions()
        leaves, self.tree = jax.tree.flatten(first_state(case.task, case.worlds))
        self.state = [jnp.array(np.asarray(leaf)) for leaf in leaves]

    def step(self, state: list[Any], given: tuple[Any, Any]) -> tuple[list[Any], tuple[Any, ...]]:
        keys, actions = jax.random.wrap_key_data(given[0], impl=self.generator), given[1]
        step = jax.vmap(functools.partial(self.env.step, params=self.params))
        observations, after, rewards, terminated, truncated, info = step(keys, self.tree.unflatten(state), actions)
        rewards = rewards.astype(jnp.float32)  # with a weak type, handing them back would compile the call again
        return jax.tree.leaves(after), (observations, rewards, terminated, truncated, info["final_observation"])

    def carrying(self, compiled: Callable[..., Any]) -> Callable[[Any], Any]:
        def call(given: Any) -> Any:
            self.state, outputs = compiled(self.state, given)
            return outputs

        return call


@functools.cache
def first_state(task: str, worlds: int) -> Any:
    env, params = gymnax.make(task)
    keys = np.random.default_rng(2).integers(2**32, size=(worlds, 2), dtype=np.uint32)
    return jax.jit(jax.vmap(lambda key: env.reset(key, params)[1]))(keys)


def stepwise(case: Case, generator: str) -> Form:
    batch = Batch(case, generator)
    compiled = jax.jit(batch.step, donate_argnums=0, compiler_options=GENERATORS[generator])
    inputs = jax.device_put(list(zip(batch.keys, batch.actions, strict=True)))
    return Form(f"`jit(vmap(step))`, {generator}", batch.carrying(compiled), inputs, case.worlds)


def scanned(case: Case, generator: str, devices: int) -> Form:
    """Each rollout is written over the one before. With two devices, each has half of the worlds."""
    batch, mesh = Batch(case, generator), Mesh(jax.devices()[:devices], ["world"])
    scan = functools.partial(jax.lax.scan, batch.step)
    given = batch.keys, batch.actions
    outputs = tuple(np.zeros(each.shape, each.dtype) for each in jax.eval_shape(scan, batch.state, given)[1])
    by_world, by_time_and_world = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in (["world"], [None, "world"]))
    batch.state = jax.device_put(batch.state, by_world)
    given, outputs = jax.device_put((given, outputs), by_time_and_world)
    compiled = jax.jit(
        lambda state, given, old_outputs: scan(state, given),
        out_shardings=(by_world, by_time_and_world),
        donate_argnums=(0, 2),
        keep_unused=True,
        compiler_options=GENERATORS[generator],
    )

    def call(given: Any) -> Any:
        nonlocal outputs
        batch.state, outputs = jax.block_until_ready(compiled(batch.state, given, outputs))
        return outputs

    name = f"`scan`, {generator}" + (f", {devices} devices" if devices > 1 else "")
    return Form(name, call, [given], STEPS * case.worlds)


def simulated(case: Case) -> Form:
    """``step_env`` has no time limit and no reset, and Pendulum's draws nothing."""
    batch = Batch(case, "threefry2x32")
    transition = jax.vmap(lambda state, action: batch.env.step_env(jax.random.key(0), state, action, batch.params)[1:3])

    def add_step(carry: tuple[Any, Any], actions: Any) -> tuple[tuple[Any, Any], None]:
        state, rewards = transition(carry[0], actions)
        return (state, carry[1] + rewards), None

    def play(leaves: list[Any], actions: Any) -> tuple[list[Any], tuple[Any, ...]]:
        (state, returns), _ = jax.lax.scan(add_step, (batch.tree.unflatten(leaves), jnp.zeros(case.worlds)), actions)
        ended = jnp.zeros(case.worlds, bool)
        return jax.tree.leaves(state), (jax.vmap(batch.env.get_obs)(state), returns, ended, ended)

    compiled = jax.jit(play, donate_argnums=0, compiler_options=WIDE)
    return Form("`scan` of `step_env`", batch.carrying(compiled), [jnp.asarray(batch.actions)], STEPS * case.worlds)


def has_generator(name: str) -> bool:
    """Older versions of JAX have no Philox."""
    try:
        jax.eval_shape(lambda: jax.random.key(0, impl=name))
    except ValueError:
        return False
    return True


def forms_of(case: Case, cleanup: contextlib.ExitStack) -> list[Form]:
    if case.call == "simulate":
        return [simulated(case)]
    generators = list(filter(has_generator, GENERATORS))
    if case.call == "step":
        return [stepwise(case, generator) for generator in generators]
    return [scanned(case, generator, devices) for generator in generators for devices in sorted({1, case.cores})]


if __name__ == "__main__":
    serve_forms(forms_of)
