"""Which network plays which agent, and in which worlds."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from operant._utils.agents import stored_name
from operant.learning._actor import Actor
from operant.learning._policy import Policy
from operant.learning._random_play import UniformPolicy


@dataclass(frozen=True)
class CriticOf:
    """The key of an agent's critic, and of its rollout, among those of the agents themselves."""

    agent: Hashable


@dataclass(frozen=True)
class Guest:
    """Plays the agent at ``place`` in some worlds. It has the architecture of that agent's policy, or is uniform."""

    place: int
    policy: Policy
    worlds: slice


@dataclass(frozen=True)
class Seat:
    """An actor for the agent at ``place``, in some ranges of worlds.

    ``arrays`` is the index of those that it works on. The agents' come first, and then their critics'.
    """

    place: int
    arrays: int
    policy: Policy
    actor: Actor
    worlds: list[slice]

    @property
    def is_critic(self) -> bool:
        return self.arrays != self.place


def make_actor(policy: Policy, agent: Hashable, threads: int) -> Actor:
    actor = Actor(policy._architecture, threads, policy.agents.index(stored_name(agent)) if policy.agents else 0)
    actor.is_uniform = isinstance(policy, UniformPolicy) and policy._architecture.head.kind == "gaussian"
    return actor


def free_worlds(count: int, guests: Sequence[Guest]) -> list[slice]:
    """The ranges of ``count`` worlds that none of these guests takes."""
    edges = [0, *sorted(edge for guest in guests for edge in (guest.worlds.start, guest.worlds.stop)), count]
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]
