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
    """Play a batch with actions drawn from a policy, and return the whole rollout.

    It continues from where the worlds stand, and restarts each in the step that ends it, whatever the batch's
    autoreset mode. A world that was already waiting for a reset gets one first.

    Parameters
    ----------
    envs
        What ``make``, ``make_multi`` or ``emulate`` returned, after its first ``reset``.
    policy : Policy, or a dict of them by agent
    steps : int
        Of each world.

    Returns
    -------
    Rollout, or a dict of them by agent if the batch takes its actions by agent

    Raises
    ------
    NotFiniteError
        If a weight or an observation is not finite.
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
