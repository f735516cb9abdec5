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
    """The trained policies and the history of their training, as ``operant.train`` returns them.

    Attributes
    ----------
    policy : Policy, or dict of Policy by agent
        The trained policy. If several were trained, it is a dict by agent.
    policies : dict of Policy by agent
        The policy of each agent that was trained, whether there is one or several. A name that you gave in
        ``train``'s ``policies`` also works as a key, unless an agent has that name.
    steps : int
        How many steps were taken, by all agents of all worlds together.
    seconds : float
        The time spent training, including any before the run was resumed.
    settings : Settings
        Every setting that was used, as attributes and as a mapping.
    history : dict of arrays
        Columns with a row for each update, which the notes list. ``steps`` and ``episodes`` are int64, and the rest
        are float64.

    Notes
    -----
    | Column of ``history`` | Meaning |
    |---|---|
    | ``steps`` | The steps taken so far |
    | ``episodes`` | How many episodes ended during this update |
    | ``mean_return`` | Their mean return, or NaN if none ended. In a game, it is the mean over the agents that learn. |
    | ``mean_length`` | Their mean length, or NaN if none ended |
    | ``mean_return/AGENT`` | Each agent's own mean return, if there are several agents |
    | ``policy_loss``, ``entropy`` | The clipped surrogate loss, and the entropy of the actions' distribution |
    | ``value_loss`` | The squared error of the standardized values. With a centralized critic, it is the critic's. |
    | ``approx_kl`` | An estimate of the KL divergence between the policy and the one that played the rollout |
    | ``vs_random/AGENT`` | In self-play, an agent's mean return against random play, or NaN if no such episode ended |
    | ``vs_random`` | In self-play, the mean of those over the agents |

    The losses, ``entropy`` and ``approx_kl`` are means over the update's minibatches. The returns come from sampled
    actions, so the final policy, which takes its most likely actions, often scores higher. They never include the
    exploration bonus.

    A row takes eight bytes of memory for each column. Nothing else grows during a run.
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
