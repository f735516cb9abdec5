"""Who learns in a game, who shares a policy, and who is fixed."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from operant._utils.agents import agent_text
from operant._utils.spaces import space_tree
from operant._utils.trees import paths
from operant._utils.validation import Boolean, Instance, Integer, must_be, unknown
from operant.adapters.internal import Batch
from operant.engine import ConfigError
from operant.learning._files.policy_file import StoredPolicy, parse_policy, policy_contents
from operant.learning._files.tensor_file import Tensors, take_prefixed
from operant.learning._playing.player import Agent, agents_of, check_policy, spaces_of
from operant.learning._playing.random_play import RandomPlay
from operant.learning._policy import Policy

Opponent: TypeAlias = Policy | RandomPlay
Sides: TypeAlias = list[list[int]]  # the places of each side's agents among all agents

RANDOM = "random"
_OBJECT, _LIST = Instance(dict), Instance(list)


@dataclass(frozen=True)
class Roles:
    """Agents are given by ``agent_text``.

    Attributes
    ----------
    names : dict of str by agent
        ``train``'s ``policies``.
    opponents : dict of Policy or RandomPlay by agent
    sides : list of lists, or None
        Those of self-play, of which there may be none. It is ``None`` until untrained play has shown them.
    has_critic : bool or None
        Likewise.
    """

    names: Mapping[str, str] = field(default_factory=dict)
    opponents: Mapping[str, Opponent] = field(default_factory=dict)
    sides: Sides | None = None
    has_critic: bool | None = None

    def describe(self) -> dict[str, dict[str, str]]:
        """Those of ``train``'s two arguments that were given, as plain data."""
        opponents = {agent: _describe(opponent) for agent, opponent in self.opponents.items()}
        return {name: given for name, given in [("policies", dict(self.names)), ("opponents", opponents)] if given}

    def fixed(self, envs: Batch) -> dict[Agent, Opponent]:
        """The opponents, once they are known to suit their agents."""
        fixed = {
            agent: self.opponents[text] for agent in agents_of(envs) if (text := agent_text(agent)) in self.opponents
        }
        for agent, opponent in fixed.items():
            try:
                if isinstance(opponent, Policy):
                    check_policy(envs, agent, opponent)
            except ConfigError as cause:
                raise ConfigError(f"opponents[{agent_text(agent)!r}] cannot play: {cause}") from None
        return fixed

    def groups(self, envs: Batch) -> list[list[Agent]]:
        """The agents that learn, with those that share a policy together."""
        self._check_agents([agent_text(agent) for agent in agents_of(envs)])
        groups: list[list[Agent]] = []
        keys: list[object] = []
        for agent in agents_of(envs):
            if agent_text(agent) in self.opponents:
                continue
            key = self.names.get(agent_text(agent)) or _spaces(envs, agent)
            if key not in keys:
                keys.append(key)
                groups.append([])
            group = groups[keys.index(key)]
            group.append(agent)
            if _spaces(envs, agent) != _spaces(envs, group[0]):
                raise ConfigError(
                    f"policies has {group[0]!r} and {agent!r} share {key!r}, so their spaces must be equal, but they "
                    f"are {spaces_of(envs, group[0])!s:.300} and {spaces_of(envs, agent)!s:.300}"
                )
        return groups

    def _check_agents(self, agents: list[str]) -> None:
        if len(set(agents)) < len(agents):
            raise ConfigError(
                f"the agents' names must differ as text, since files store them so, but are {agents!r:.200}"
            )
        for argument, given in ("policies", self.names), ("opponents", self.opponents):
            for agent in given:
                if agent not in agents:
                    raise ConfigError(f"{argument} has an {unknown('agent', agent, agents)}")
        if both := [agent for agent in self.names if agent in self.opponents]:
            raise ConfigError(f"{both[0]!r} is in both policies and opponents, but an agent either learns or is fixed")
        if len(self.opponents) == len(agents):
            raise ConfigError(f"opponents must leave an agent to train, but it fixes all of {agents!r:.200}")

    def contents(self) -> tuple[Tensors, dict[str, Any]]:
        """The tensors and the JSON data that a checkpoint holds."""
        tensors: Tensors = {}
        opponents: list[list[Any]] = []
        for k, (agent, opponent) in enumerate(self.opponents.items()):
            if isinstance(opponent, Policy):
                own, header = policy_contents(StoredPolicy(opponent._architecture, opponent._arrays(), {}))
                tensors |= {f"opponents/{k}/{name}": tensor for name, tensor in own.items()}
            opponents.append([agent, header if isinstance(opponent, Policy) else RANDOM])
        return tensors, {"policies": self.names, "opponents": opponents, "sides": self.sides, "critic": self.has_critic}

    @staticmethod
    def parse(tensors: Tensors, header: object) -> Roles:
        """The reverse of ``contents``. It removes its own tensors."""
        fields = _OBJECT.check(header, "roles", ConfigError)
        names = _OBJECT.check(fields.get("policies"), "policies", ConfigError)
        for name in names.values():
            Instance(str).check(name, "a policy's name", ConfigError)
        opponents: dict[str, Opponent] = {}
        for k, pair in enumerate(_LIST.check(fields.get("opponents"), "opponents", ConfigError)):
            if not isinstance(pair, list) or len(pair) != 2 or not isinstance(pair[0], str):
                raise ConfigError(must_be(f"opponents[{k}]", "an agent and what plays it", pair))
            opponents[pair[0]] = _parse_opponent(take_prefixed(tensors, f"opponents/{k}/"), pair[1])
        sides = [
            [
                Integer(0).check(place, "a side's agent", ConfigError)
                for place in _LIST.check(side, "a side", ConfigError)
            ]
            for side in _LIST.check(fields.get("sides"), "sides", ConfigError)
        ]
        return Roles(names, opponents, sides, Boolean().check(fields.get("critic"), "critic", ConfigError))


def _spaces(envs: Batch, agent: Agent) -> object:
    """By their leaves, since Dicts are equal in any order."""
    return [list(paths(space_tree(space))) for space in spaces_of(envs, agent)]


def _describe(opponent: Opponent) -> str:
    if isinstance(opponent, RandomPlay):
        return RANDOM
    digest = hashlib.sha256(repr((opponent.hidden, opponent.activation, opponent.agents)).encode())
    for arrays in opponent.parameters, opponent.statistics:
        digest.update(arrays.vector.tobytes())
    return f"<Policy {digest.hexdigest()[:16]}>"


def _parse_opponent(tensors: Tensors, header: object) -> Opponent:
    if header == RANDOM and not tensors:
        return RandomPlay()
    policy = Policy._from_stored(parse_policy(tensors, _OBJECT.check(header, "an opponent", ConfigError)))
    for arrays in policy.parameters, policy.statistics:
        arrays.check_finite(ConfigError)
    policy._check()
    return policy
