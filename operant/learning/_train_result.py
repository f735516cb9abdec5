"""What training returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from operant.learning._history import Columns
from operant.learning._player import Agent
from operant.learning._policy import Policy
from operant.learning._settings import Settings

Policies: TypeAlias = Policy | dict[Agent, Policy]


def distinct(policies: Mapping[Agent, Policy]) -> list[Policy]:
    return list(dict.fromkeys(policies.values()))


def one_or_by_agent(policies: Mapping[Agent, Policy]) -> Policies:
    first, *others = distinct(policies)
    return dict(policies) if others else first


@dataclass(frozen=True, eq=False, repr=False)
class TrainResult:
    """What ``operant.train`` returns.

    Attributes
    ----------
    policy : Policy, or dict of Policy by agent
        A dict only if the agents' spaces differ.
    steps : int
        How many were taken, by all agents of all worlds together.
    seconds : float
        Spent training, also before any resume.
    settings : Settings
        All of them, as attributes and as a mapping.
    history : dict of arrays
        Columns with a row for each update: ``steps``, ``episodes``, ``mean_return``, ``mean_length``,
        ``policy_loss``, ``value_loss``, ``entropy`` and ``approx_kl``, and with several agents also
        ``mean_return/AGENT``. The means are NaN for an update in which no episode ended.
    """

    policy: Policies
    steps: int
    seconds: float
    settings: Settings
    history: Columns

    def __repr__(self) -> str:
        return f"<TrainResult: {self.steps:,} steps in {self.seconds:.3g} s>"
