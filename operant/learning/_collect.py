"""``operant.collect``."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

from operant._utils.validation import Integer
from operant.adapters import AgentRows, EmulatedVectorEnv
from operant.adapters.internal import Batch
from operant.engine import ArgumentError, ConfigError
from operant.learning._playing.emulated_player import EmulatedPlayer
from operant.learning._playing.native_player import NativePlayer
from operant.learning._playing.player import Agent, Lineup, Player, agents_of, is_by_agent, policies_for
from operant.learning._playing.random_play import RandomPlay
from operant.learning._policy import Policy
from operant.vector import VectorEnv
from operant.vector.internal import backend_of

# Each batch's latest player, with its memory, so that a learner's short rollouts cost no setup.
_PLAYERS: weakref.WeakKeyDictionary[Batch, Player] = weakref.WeakKeyDictionary()


def make_player(envs: Batch, policy: Lineup, critics: Mapping[Agent, Policy] | None = None) -> Player:
    """What plays this batch with one policy, or with one for each agent."""
    policies = policies_for(envs, policy)
    if isinstance(envs, EmulatedVectorEnv):
        return EmulatedPlayer(envs, policies, critics or {})
    return NativePlayer(envs, policies, critics or {})


def uniform_player(envs: Batch) -> Player:
    """It draws evenly from the actions that a mask allows."""
    return make_player(envs, dict.fromkeys(agents_of(envs), RandomPlay()))


def collect(envs: Batch, policy: Policy | Mapping[Agent, Policy], steps: int) -> Any:
    """Play a batch with actions sampled from a policy, and return the whole rollout.

    The policy is evaluated inside the engine, so no Python runs between steps. The call continues from where the
    worlds stand. Each world restarts in the step that ends its episode, whatever the batch's autoreset mode, and a
    world that was already waiting for a reset gets one first. Action masks are applied as in ``operant.train``.

    Parameters
    ----------
    envs : VectorEnv, MultiAgentVectorEnv or EmulatedVectorEnv
        What ``operant.make``, ``operant.make_multi`` or ``operant.emulate`` returned, after its first ``reset`` and
        with no wrapper around it. An emulated batch runs at Python's speed.
    policy : Policy, or dict of Policy by agent
        One policy for all agents, or one for each. Its action space must be the environment's. Its observations must
        have the same shapes, dtypes and categories, but the bounds of other observed values may differ.
    steps : int
        How many steps each world takes.

    Returns
    -------
    Rollout, or dict of Rollout by agent
        It is a dict if the batch takes its actions by agent.

    Raises
    ------
    ConfigError
        If the policy does not suit the environment's spaces or agents.
    NotFiniteError
        If a weight or an observation is not finite.
    StepError
        If some worlds of a kernel fail. The error carries the rollout as its ``result``.

    Notes
    -----
    - Passing the same actions to ``step`` gives the same trajectory, and one long call equals two short ones. Each
      world has a second random stream for these actions, which follows from its seed and is part of a snapshot.
    - The state of a policy with memory carries over from one call to the next. It is zero at the start of an episode,
      in any world that something other than ``collect`` has stepped or reset, and for an agent that is given another
      ``Policy`` object.
    - Threads share the work in tiles of up to 512 worlds, so use at least 512 worlds for each thread.

    Examples
    --------
    >>> import operant
    >>> envs = operant.make("Pendulum-v1", num_envs=64, seed=0)
    >>> _ = envs.reset()
    >>> policy = operant.Policy(envs.single_observation_space, envs.single_action_space)
    >>> rollout = operant.collect(envs, policy, steps=128)
    >>> rollout.observations.shape
    (128, 64, 3)

    These temporal-difference errors are right after both terminations and truncations:

    >>> errors = rollout.rewards + 0.99 * rollout.next_values - rollout.values
    >>> errors.shape
    (128, 64)
    """
    if not isinstance(envs, VectorEnv | EmulatedVectorEnv):
        hint = " Pass its envs attribute." if isinstance(envs, AgentRows) else ""
        raise ConfigError(
            f"envs must be what make, make_multi or emulate returns, unwrapped, but is {envs!r:.80}.{hint}"
        )
    steps = Integer(1, 2**31 - 1).check(steps, "steps", ArgumentError)
    backend_of(envs).check_open(True)
    player = _PLAYERS.get(envs)
    if player is None or player.is_outdated():
        player = _PLAYERS[envs] = make_player(envs, policy)
    elif not player.plays_with(policy):
        earlier, player = player, make_player(envs, policy)
        player.take_over(earlier)
        _PLAYERS[envs] = player
    rollouts = player.collect(steps)
    return rollouts if is_by_agent(envs) else rollouts.popitem()[1]
