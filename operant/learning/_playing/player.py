"""What is common to playing native and emulated worlds with policies."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant._utils.agents import for_agents, stored_name
from operant._utils.spaces import SOLE_AGENT
from operant._utils.validation import Instance, unknown
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch
from operant.engine import ArgumentError, ConfigError
from operant.engine.internal import layout_of
from operant.learning._errors import NotFiniteError
from operant.learning._model.inputs import InputLayout
from operant.learning._playing.memory import Memories
from operant.learning._playing.random_play import RandomPlay, UniformPolicy
from operant.learning._playing.slots import ActorSlot, Participant, Substitute, free_worlds, make_actor
from operant.learning._policy import Policy
from operant.learning._rollout import Arrays, Rollout, rollout_of
from operant.vector import MultiAgentVectorEnv

Agent = Any  # a name, which for a PettingZoo game may be of any type
Lineup: TypeAlias = Policy | Mapping[Agent, Policy | RandomPlay]  # what plays every agent
_POLICY = Instance(Policy, wanted="an operant.Policy")


def is_by_agent(envs: Batch) -> bool:
    """Whether its actions and results are dicts by agent."""
    return envs.multi_agent if isinstance(envs, EmulatedVectorEnv) else isinstance(envs, MultiAgentVectorEnv)


def takes_turns(envs: Batch) -> bool:
    return not isinstance(envs, EmulatedVectorEnv) and layout_of(envs.engine.kernel).turns is not None


def agents_of(envs: Batch) -> list[Agent]:
    return envs.agents if isinstance(envs, EmulatedVectorEnv | MultiAgentVectorEnv) else [SOLE_AGENT]


def spaces_of(envs: Batch, agent: Agent, *, packed: bool = False) -> tuple[Any, Any]:
    """One agent's observation and action spaces. For an emulated batch, its own or those of its rows."""
    both: tuple[Any, Any] = envs.single_observation_space, envs.single_action_space
    if isinstance(envs, EmulatedVectorEnv) and not packed:
        both = envs.unpacked_observation_space, envs.unpacked_action_space
    return (both[0][agent], both[1][agent]) if is_by_agent(envs) else both


def policies_for(envs: Batch, policy: Lineup) -> dict[Agent, Policy]:
    """Each agent's policy, once it is known to suit that agent."""
    agents = agents_of(envs)
    if not isinstance(policy, Mapping):
        policies = dict.fromkeys(agents, _POLICY.check(policy, "policy", ConfigError))
    elif (given := for_agents(policy, agents)) is None:
        raise ConfigError(f"policy must have the keys {agents}, but has {list(policy)!r:.200}")
    else:
        given |= {
            agent: UniformPolicy(*spaces_of(envs, agent)) for agent in agents if isinstance(given[agent], RandomPlay)
        }
        policies = {agent: _POLICY.check(given[agent], f"policy[{agent!r}]", ConfigError) for agent in agents}
    for agent, own in policies.items():
        check_policy(envs, agent, own)
    return policies


def check_policy(envs: Batch, agent: Agent, policy: Policy) -> None:
    """Refuse a policy for other spaces or other agents."""
    whose = f"{agent!r} of {envs!r}" if is_by_agent(envs) else repr(envs)
    (seen, played), (rows, flat) = spaces_of(envs, agent), spaces_of(envs, agent, packed=True)
    if not any(policy._architecture.inputs.reads_alike(InputLayout(space)) for space in (seen, rows)):
        raise ConfigError(
            f"the policy's observation space is {policy.observation_space!s:.300}, but {whose} has {seen!s:.300}"
        )
    if all(policy._architecture.difference(None, space) for space in (played, flat)):
        raise ConfigError(f"the policy's action space is {policy.action_space!s:.300}, but {whose} has {played!s:.300}")
    if policy.agents and stored_name(agent) not in policy.agents:
        raise ConfigError(f"the policy is not for {whose}: {unknown('agent', agent, map(str, policy.agents))}")


class Player(abc.ABC):
    """Plays a batch with a checked policy for each agent. It follows changes to their weights.

    Some agents may have ``critics``, which estimate values and do not act.
    ``collect`` gives their rollouts under ``CriticOf(agent)``.
    """

    def __init__(
        self, envs: Batch, policies: Mapping[Agent, Policy], critics: Mapping[Agent, Policy], threads: int
    ) -> None:
        self.policies, self._by_agent = dict(policies), is_by_agent(envs)
        self._count, self._threads = envs.num_envs, threads
        places = {agent: place for place, agent in enumerate(policies)}
        self._participants = [
            Participant(index, places[agent], agent, policy)
            for index, (agent, policy) in enumerate([*policies.items(), *critics.items()])
        ]
        self.memories = Memories(envs, [each.architecture.state_size for each in self._participants])
        self.set_substitutes([])

    def set_substitutes(self, substitutes: Sequence[Substitute]) -> None:
        """From now on these play in their worlds. Their moves are part of the agents' rollouts."""
        self._slots: list[ActorSlot] = []
        for participant in self._participants:
            own = [substitute for substitute in substitutes if substitute.place == participant.index]
            worlds = {participant.policy: free_worlds(self._count, own)}
            for substitute in own:
                worlds.setdefault(substitute.policy, []).append(substitute.worlds)
            for policy, ranges in worlds.items():
                actor = make_actor(policy, participant.agent, self._threads)
                self._slots.append(ActorSlot(participant, policy, actor, ranges))

    def plays_with(self, policy: Policy | Mapping[Agent, Policy]) -> bool:
        """Whether these are the very policies that it has."""
        if not isinstance(policy, Mapping):
            return all(own is policy for own in self.policies.values())
        given = for_agents(policy, list(self.policies))
        return given is not None and all(given[agent] is own for agent, own in self.policies.items())

    def take_over(self, earlier: Player) -> None:
        """Agents that keep their policy from this batch's earlier player keep their memory too."""
        kept = [k for k, (agent, policy) in enumerate(self.policies.items()) if earlier.policies[agent] is policy]
        self.memories.take_over(earlier.memories, kept)

    def is_outdated(self) -> bool:
        """Whether an assignment to an attribute has built the batch's kernel again, so that it needs a new player."""
        return False

    @abc.abstractmethod
    def collect(self, steps: int) -> dict[Agent, Rollout]:
        """Restart any world that has ended, and take these steps with same-step restarts."""

    @abc.abstractmethod
    def play(self, steps: int, *, greedy: bool = False) -> None:
        """Take these steps, and keep nothing. A world that ends waits."""

    @abc.abstractmethod
    def ended(self) -> NDArray[np.bool_]:
        """Which worlds are waiting for a reset."""

    def _rollouts(self, arrays: Sequence[Arrays]) -> dict[Agent, Rollout]:
        pairs = zip(self._participants, arrays, strict=True)
        return {each.key: rollout_of(each.architecture, own) for each, own in pairs}

    def _load(self) -> None:
        for slot in self._slots:
            slot.policy._load_into(slot.actor)

    @contextmanager
    def _acting(self, arrays: Sequence[Arrays], streams: NDArray[np.uint64], greedy: bool = False) -> Iterator[None]:
        """Bind the actors to each agent's arrays."""
        try:
            with self.memories.carried(arrays) as arrays:
                for slot in self._slots:
                    draws = isinstance(slot.policy, UniformPolicy) or not (greedy or slot.is_critic)
                    slot.actor.bind(arrays[slot.participant.index], streams if draws else None, slot.place)
                yield
        finally:
            for slot in self._slots:
                slot.actor.release()

    def _raise_failures(self) -> None:
        """Name the observation, if there is one, for which an actor's outputs were not finite."""
        for slot in self._slots:
            if (failure := slot.actor.failure()) is None:
                continue
            agent, architecture = slot.participant.agent, slot.policy._architecture
            _, world, row = failure
            flat = architecture.inputs.packing.flat
            place = f"world {world}" + (f" and agent {agent!r}" if self._by_agent else "")
            observation = np.frombuffer(row, flat.dtype).reshape(flat.shape)
            try:
                name = "the critic's (state, observation)" if slot.is_critic else "observation"
                architecture.inputs.check_values(observation, name, ArgumentError)
            except ArgumentError as error:
                raise NotFiniteError(f"in {place}, {error}") from None
            raise NotFiniteError(
                f"in {place}, the network's outputs must be finite, but its weights make them overflow"
            )
