"""What ``collect`` returns, and the memory that it is written to."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from operant._utils.machine import fits_in_memory, usable_memory
from operant.engine import TooLargeError
from operant.engine.internal import ArrayPool
from operant.learning._model.architecture import Architecture

Forms = dict[str, tuple[tuple[int, ...], DTypeLike]]  # the shape and dtype of each array, by name
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Rollout:
    """One agent's steps in a batch of worlds, as ``operant.collect`` returns them.

    Every array but ``initial_state`` has the shape ``(time, world, ...)``. All are yours to keep.

    Attributes
    ----------
    observations : array
        What the agent saw before each action. Unless its space is a ``Box``, each observation is packed into one row.
        A policy and its PyTorch module take such rows as they are, and ``Policy.unpack`` gives nested views of them.
    actions : array
        The actions as the environment received them.
    raw_actions : array
        The actions before they were clipped to the bounds of a ``Box``.
    log_probs : float32 array
        The log-probability of each raw action.
    values : float32 array
        The policy's value of each observation.
    rewards : float array
        The rewards, as ``step`` gives them.
    terminated : bool array
        Where the episode ended by the task's own rules, as ``step`` gives it.
    truncated : bool array
        Where the episode was cut short, as ``step`` gives it.
    next_values : float32 array
        The value of the observation that each step led to. After a truncation that is the episode's final observation,
        and not the next episode's first. After a termination the value is 0. Where a step leads to another agent's
        turn, it is the value of this agent's latest move, even at a truncation or at the end of the rollout.
    action_masks : bool array or None
        The masks that were applied, or ``None`` if the environment has none.
    active : bool array
        Whether the agent acted. Where it has left the episode, its action is padding, and its log-probability and
        values are 0. Where it waits for its turn, rewards and flags still arrive and the value is that of its latest
        move, so the usual advantage estimate credits them to that move.
    initial_state : float32 array or None
        For a policy with memory, its state before the first step, of shape ``(world, hidden[0])``. The state is zero
        again after each step that ends an episode.
    """

    observations: NDArray[Any]
    actions: NDArray[Any]
    raw_actions: NDArray[Any]
    log_probs: NDArray[np.float32]
    values: NDArray[np.float32]
    rewards: NDArray[np.floating[Any]]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    next_values: NDArray[np.float32]
    action_masks: NDArray[np.bool_] | None
    active: NDArray[np.bool_]
    initial_state: NDArray[np.float32] | None = None


def world_ends(rollouts: Iterable[Rollout]) -> NDArray[np.bool_]:
    """Where an episode ended for all these agents."""
    return np.logical_and.reduce([each.terminated | each.truncated for each in rollouts])


def playing_forms(architecture: Architecture, worlds: int, masked: bool) -> Forms:
    """The arrays that an ``Actor`` needs for one step."""
    seen, head = architecture.inputs.packing.flat, architecture.head
    forms: Forms = {"observations": ((1, worlds, *seen.shape), seen.dtype), "active": ((1, worlds), bool)}
    forms["actions"] = (1, worlds, *head.shape), head.dtype
    if masked:
        forms["action_masks"] = (1, worlds, head.mask_size), bool
    return forms


def rollout_forms(architecture: Architecture, worlds: int, masked: bool, steps: int) -> Forms:
    """The arrays that an ``Actor`` needs for a rollout. Observations and masks have room for one step more."""
    one_step = playing_forms(architecture, worlds, masked)
    forms: Forms = {
        name: ((steps + (name in ("observations", "action_masks")), *shape[1:]), dtype)
        for name, (shape, dtype) in one_step.items()
    }
    forms["raw_actions"] = forms["actions"]
    forms |= dict.fromkeys(["log_probs", "values", "next_values"], ((steps, worlds), np.float32))
    forms |= dict.fromkeys(["terminated", "truncated"], ((steps, worlds), bool))
    if architecture.memory:
        forms["initial_state"] = (worlds, architecture.state_size), np.float32
    return forms


def check_memory(size: int, subject: str, remedy: str) -> None:
    """Refuse to allocate ``size`` bytes that cannot fit. ``subject`` starts the message, and ends in its verb."""
    if not fits_in_memory(size):
        usable = usable_memory()
        raise TooLargeError(
            f"{subject} {size / 2**30:,.1f} GiB of memory, but this process may use {usable / 2**30:,.1f} GiB. {remedy}"
        )


class RolloutMemory:
    """Arrays by agent, which are used again once nothing else refers to them."""

    def __init__(self, forms: list[Forms], description: str) -> None:
        sizes = [math.prod(shape) * np.dtype(dtype).itemsize for each in forms for shape, dtype in each.values()]
        check_memory(sum(sizes), f"{description} need", "Use fewer steps or fewer worlds.")
        self._pools = [{name: ArrayPool(*form, False) for name, form in each.items()} for each in forms]

    def take(self) -> list[Arrays]:
        return [{name: pool.take() for name, pool in pools.items()} for pools in self._pools]


def rollout_of(architecture: Architecture, arrays: Mapping[str, NDArray[Any]]) -> Rollout:
    masks, head = arrays.get("action_masks"), architecture.head
    return Rollout(
        observations=arrays["observations"][:-1],
        actions=head.as_flat(arrays["actions"]),
        raw_actions=arrays["raw_actions"] if head.kind == "gaussian" else head.as_flat(arrays["raw_actions"]),
        log_probs=arrays["log_probs"],
        values=arrays["values"],
        rewards=arrays["rewards"],
        terminated=arrays["terminated"],
        truncated=arrays["truncated"],
        next_values=arrays["next_values"],
        action_masks=None if masks is None else masks[:-1],
        active=arrays["active"],
        initial_state=arrays.get("initial_state"),
    )
