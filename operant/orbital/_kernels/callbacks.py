"""Calls a scenario's Python functions, and checks what each kind returns. Every interface goes through these."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from operant._utils.validation import real_array
from operant.engine import ArgumentError
from operant.orbital._kernels.calling import Check, Seeds, call
from operant.orbital._kernels.copying import copy_out
from operant.orbital._scenario.channels import RangeScore, check_channels, functions_by_world
from operant.orbital._scenario.checks import Array, Batch, batch_shape, shaped
from operant.orbital._scenario.games import GameScore
from operant.orbital._scenario.marks import is_built_in
from operant.orbital._scenario.records import (
    SIDES,
    Actions,
    BySide,
    Channels,
    EnvState,
    Observation,
    Side,
    batch_of_state,
)
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.terminations import conditions_of, is_compiled_ending
from operant.orbital._scenario.tree import is_container, tree_map


class PythonScoring:
    """Those of a scenario's endings and rewards that the compiled stages leave to Python."""

    def __init__(self, config: Scenario) -> None:
        self.config = config
        self.endings = [each for each in conditions_of(config.termination_fn) if not is_compiled_ending(each)]
        self.has_reward = not (isinstance(config.reward_fn, GameScore) and is_built_in(config.reward_fn))
        self.is_needed = bool(self.endings) or self.has_reward

    def score(
        self, before: EnvState, actions: Actions, state: EnvState, rows: Array | None = None
    ) -> tuple[Any, BySide[Any] | None]:
        """Whether a step ends the episode, and its rewards unless they are the game's."""
        ended = any_ends(self.endings, self.config, before, state, rows)
        if not self.has_reward:
            return ended, None
        return ended, SIDES.map(lambda side: self._reward(before, actions, state, side, rows))

    def _reward(self, before: EnvState, actions: Actions, state: EnvState, side: Side, rows: Array | None) -> Any:
        config = self.config

        def check(reward: Any, batch: Batch) -> Any:
            shapes = batch_shape(batch), (*batch_shape(batch), config.n_vehicles.get(side))
            return shaped(reward, f"the result of reward_fn for the {side}s", *shapes).astype(float)[()]

        arguments = before, actions, state, side, config, before.t
        reward = call(config.reward_fn, batch_of_state(state), arguments, check, rows)
        if reward.dtype == object:
            raise ArgumentError(
                f"reward_fn must give the {side}s of every world a reward of one shape, but they differ"
            )
        return reward


def any_ends(
    functions: Sequence[Any], config: Scenario, before: EnvState, state: EnvState, rows: Array | None = None
) -> Any:
    def check(result: Any, batch: Batch) -> Any:
        flags = shaped(result, "the result of termination_fn", batch_shape(batch))
        if flags.dtype.kind == "f":
            raise ArgumentError(f"termination_fn must return true or false, but returned {result!r:.80}")
        return flags != 0

    batch = batch_of_state(state)
    ended = np.zeros(batch_shape(batch), bool)[()]
    for function in functions:
        ended = ended | call(function, batch, (before, state, config, state.t), check, rows)
    return ended


def observe(
    function: Any,
    config: Scenario,
    state: EnvState,
    actions: Actions,
    side: Side,
    seeds: Seeds,
    rows: Array | None = None,
) -> Channels:
    """The channels that an observation function gives."""
    seen = config.n_vehicles.get(side), config.n_guards + config.n_bandits

    def check(result: Any, batch: Batch) -> Channels:
        name = f"the result of {side}_observation_fn"
        channels = check_channels(result, name)
        return tuple(_checked_channel(channel, f"{name}[{k}]", batch, seen) for k, channel in enumerate(channels))

    batch = batch_of_state(state)
    channels = call(function, batch, (state, actions, side, config, seeds, state.t), check, rows)
    if not isinstance(channels, tuple) or any(channel.obs.dtype == object for channel in channels):
        raise ArgumentError(f"{side}_observation_fn must give every world channels of the same shapes, but they differ")
    return tuple(
        channel.replace(**{name: _unwrapped(getattr(channel, name), batch) for name in _FUNCTIONS})
        for channel in channels
    )


_FUNCTIONS = "obs_fn", "visibility_score_fn"  # of a channel


class _Leaf:
    """Keeps a user's function, which may be a dataclass, from being taken apart while channels are stacked."""

    def __init__(self, function: Any) -> None:
        self.function = function


def _wrapped(given: Any, batch: Batch, name: str) -> Any:
    if given is None or type(given) is RangeScore:
        return copy_out(given)
    functions = functions_by_world(given, batch or 1, name)
    return _Leaf(functions[0]) if batch is None else np.fromiter(map(_Leaf, functions), object, batch)


def _unwrapped(given: Any, batch: Batch) -> Any:
    """A batch keeps one function for all its worlds, if that survives being split into worlds, and else an array."""
    if batch is None or not isinstance(given, np.ndarray):
        return given.function if isinstance(given, _Leaf) else given
    first, *others = functions = [_unwrapped(each, None) for each in given]
    if all(other is first for other in others) and not is_container(first):
        return first
    return np.fromiter(functions, object, batch)


def _checked_channel(channel: Observation, name: str, batch: Batch, seen: tuple[int, int]) -> Observation:
    leading = batch_shape(batch)
    values = real_array(channel.obs, f"{name}.obs", ArgumentError)
    width = max(values.shape[-1], 1) if values.ndim else 1
    values = shaped(values, f"{name}.obs", (*leading, *seen, width), rule=None).astype(float)
    visible = shaped(channel.visible, f"{name}.visible", values.shape[:-1], seen) != 0
    visible = np.array(np.broadcast_to(visible, values.shape[:-1]))
    shaped(np.where(visible[..., None], values, 0), f"{name}.obs", values.shape)

    def matrix(given: Any, label: str) -> Array | None:
        if given is None:
            return None
        array = real_array(given, label, ArgumentError).copy()
        shape = (width, array.shape[-1] if array.ndim else width)
        return np.broadcast_to(shaped(array, label, (*leading, *shape), shape), (*leading, *shape))

    noise: Array | None
    if channel.obs_noise is not None and real_array(channel.obs_noise, f"{name}.obs_noise", ArgumentError).ndim > 3:
        shape = (*seen, width, width)  # one for each observer and object
        noise = shaped(channel.obs_noise, f"{name}.obs_noise", (*leading, *shape), shape, rule=None)
        noise = np.broadcast_to(noise.copy(), (*leading, *shape))
    else:
        noise = matrix(channel.obs_noise, f"{name}.obs_noise")
    functions = [_wrapped(getattr(channel, part), batch, f"{name}.{part}") for part in _FUNCTIONS]
    return Observation(values, visible, matrix(channel.obs_matrix, f"{name}.obs_matrix"), noise, *functions)


def checked_dv(command: Any, shape: tuple[int, ...], batch: Batch, name: str) -> Array:
    """A command's velocity changes, with the batch axis. One without it holds for every world."""
    full_shape = (*batch_shape(batch), *shape)
    dv = shaped(getattr(command, "dv", command), name, full_shape, shape, rule=None)
    if not np.isfinite(dv).all():
        place = np.argwhere(~np.isfinite(dv))[0].tolist()
        world = f" in world {place[0]}" if len(place) == 3 else ""
        raise ArgumentError(f"{name} must be finite, but vehicle {place[-2]}{world} has {dv[tuple(place[:-1])]}")
    return np.array(np.broadcast_to(dv, full_shape) if batch else dv, np.float64)


def state_check(name: str) -> Check:
    """For a policy state or a belief. A batched function's is copied, and a bare number in it holds for every world."""

    def by_world(value: Any, batch: int) -> Array:
        array = np.array(value)
        if array.ndim and len(array) != batch:
            raise ArgumentError(
                f"{name} is marked as batched, so each array of its state must start with an axis of {batch} worlds, "
                f"but one has shape {array.shape}"
            )
        return array if array.ndim else np.full(batch, array)

    def check(state: Any, batch: Batch) -> Any:
        return state if batch is None else tree_map(lambda part: by_world(part, batch), state)

    return check


def policy_check(name: str, shape: tuple[int, ...]) -> Check:
    """For a policy's result. It gives the velocity changes, which have this shape in one world, and the new state."""
    check_state = state_check(name)

    def check(result: Any, batch: Batch) -> tuple[Array, Any]:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError(f"{name} must return (command, policy_state), but returned {result!r:.120}")
        return checked_dv(result[0], shape, batch, f"the dv of {name}'s command"), check_state(result[1], batch)

    return check
