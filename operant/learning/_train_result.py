"""What training returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from operant._utils.agents import agent_text
from operant._utils.spaces import SOLE_AGENT
from operant.learning._playing.player import Agent
from operant.learning._policy import Policy
from operant.learning._run.history import Columns
from operant.learning._settings import Settings

Policies: TypeAlias = Policy | dict[Agent, Policy]


def distinct(policies: Mapping[Agent, Policy]) -> list[Policy]:
    return list(dict.fromkeys(policies.values()))


def one_or_by_agent(policies: Mapping[Agent, Policy]) -> Policies:
    first, *others = distinct(policies)
    return dict(policies) if others else first


class PoliciesByAgent(dict[Agent, Policy]):
    """A dict by agent, in which a policy can also be looked up by the name that ``train`` was given for it."""

    def __missing__(self, name: object) -> Policy:
        for agent, policy in self.items():
            if policy.trained_on.get("policies", {}).get(agent_text(agent)) == agent_text(name):
                return policy
        raise KeyError(name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only public names."""
        return dict, (dict(self),)


@dataclass(frozen=True, eq=False, repr=False)
class TrainResult:
    """What ``operant.train`` returns.

    Attributes
    ----------
    policy : Policy, or dict of Policy by agent
        The one that was trained, or a dict if there are several.
    steps : int
        How many were taken, by all agents of all worlds together.
    seconds : float
        Spent training, also before any resume.
    settings : Settings
        All of them, as attributes and as a mapping.
    history : dict of arrays
        Columns with a row for each update: ``steps``, ``episodes``, ``mean_return``, ``mean_length``,
        ``policy_loss``, ``value_loss``, ``entropy`` and ``approx_kl``, and with several agents also
        ``mean_return/AGENT``. The means are NaN for an update in which no episode ended. Self-play adds
        ``vs_random/AGENT``, the mean return against random play, and their mean ``vs_random``.
    policies : dict of Policy by agent
        Of the agents that were trained. A name from ``train``'s ``policies`` serves as an index too.
    """

    policy: Policies
    steps: int
    seconds: float
    settings: Settings
    history: Columns
    policies: dict[Agent, Policy] = field(default_factory=dict)

    def __post_init__(self) -> None:
        policies = self.policies or self.policy
        if isinstance(policies, Policy):
            policies = dict.fromkeys(policies.trained_on.get("agents") or policies.agents or [SOLE_AGENT], policies)
        object.__setattr__(self, "policies", PoliciesByAgent(policies))

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """An older pickle has no ``policies``."""
        vars(self).update({"policies": {}, **state})
        self.__post_init__()

    def __repr__(self) -> str:
        return f"<TrainResult: {self.steps:,} steps in {self.seconds:.3g} s>"
