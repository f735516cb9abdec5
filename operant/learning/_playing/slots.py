"""Which network plays which agent, and in which worlds."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from operant._utils.agents import stored_name
from operant.learning._model.architecture import Architecture
from operant.learning._network.actor import Actor
from operant.learning._playing.random_play import UniformPolicy
from operant.learning._policy import Policy


@dataclass(frozen=True)
class CriticOf:
    """The key of an agent's critic, and of its rollout, among those of the agents themselves."""

    agent: Hashable


@dataclass(frozen=True)
class Participant:
    """An agent's policy or its critic, each of which gets a rollout of its own.

    Attributes
    ----------
    index : int
        Among the participants. The agents come first, in their order, and then the critics.
    place : int
        The agent's index among the agents.
    """

    index: int
    place: int
    agent: Hashable
    policy: Policy

    @property
    def is_critic(self) -> bool:
        return self.index != self.place

    @property
    def architecture(self) -> Architecture:
        return self.policy._architecture

    @property
    def key(self) -> Hashable:
        """The key of its rollout."""
        return CriticOf(self.agent) if self.is_critic else self.agent


@dataclass(frozen=True)
class Substitute:
    """Plays the agent at ``place`` in some worlds. It has the architecture of that agent's policy, or is uniform."""

    place: int
    policy: Policy
    worlds: slice


@dataclass(frozen=True)
class ActorSlot:
    """An actor that fills a participant's arrays in some ranges of worlds, with its policy or a substitute's."""

    participant: Participant
    policy: Policy
    actor: Actor
    worlds: list[slice]

    @property
    def place(self) -> int:
        return self.participant.place

    @property
    def is_critic(self) -> bool:
        return self.participant.is_critic


def make_actor(policy: Policy, agent: Hashable, threads: int) -> Actor:
    actor = Actor(policy._architecture, threads, policy.agents.index(stored_name(agent)) if policy.agents else 0)
    actor.is_uniform = isinstance(policy, UniformPolicy) and policy._architecture.head.kind == "gaussian"
    return actor


def free_worlds(count: int, substitutes: Sequence[Substitute]) -> list[slice]:
    """The ranges of ``count`` worlds that none of these substitutes takes."""
    edges = [0, *sorted(edge for each in substitutes for edge in (each.worlds.start, each.worlds.stop)), count]
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]
