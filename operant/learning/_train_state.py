"""What a training callback sees."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from operant.adapters.internal import Batch
from operant.learning._errors import NotFiniteError
from operant.learning._playing.player import Agent
from operant.learning._policy import Policy
from operant.learning._settings import Settings
from operant.learning._train_result import Policies, PoliciesByAgent, distinct, one_or_by_agent


class PolicyCopies:
    """The policies as they are now. It copies their numbers at once, and builds policies only if they are wanted."""

    def __init__(self, policies: Mapping[Agent, Policy], steps: int) -> None:
        self._originals, self._steps = policies, steps
        self._vectors = {
            policy: (policy.parameters.vector.copy(), policy.statistics.vector.copy()) for policy in distinct(policies)
        }

    @cached_property
    def by_agent(self) -> dict[Agent, Policy]:
        copies = {}
        for policy, (parameters, statistics) in self._vectors.items():
            twin = copies[policy] = Policy.__new__(Policy)
            twin._allocate(policy._architecture)
            twin.parameters.vector[:], twin.statistics.vector[:] = parameters, statistics
            twin.trained_on = copy.deepcopy(policy.trained_on) | {"steps": self._steps}
        return PoliciesByAgent({agent: copies[policy] for agent, policy in self._originals.items()})

    def write_back(self) -> None:
        """Have training go on from whatever was written to the copies."""
        if "by_agent" not in vars(self):
            return
        twins = {policy: self.by_agent[agent] for agent, policy in self._originals.items()}
        try:
            for twin in twins.values():
                twin._check()
        except NotFiniteError as cause:
            raise NotFiniteError(f"the callback at step {self._steps:,} wrote a bad weight: {cause}") from None
        for policy, twin in twins.items():
            policy.parameters.vector[:], policy.statistics.vector[:] = twin.parameters.vector, twin.statistics.vector


@dataclass(frozen=True, eq=False)
class TrainState:
    """What the ``callback`` of ``operant.train`` receives after each update.

    Attributes
    ----------
    envs : VectorEnv, MultiAgentVectorEnv or EmulatedVectorEnv
        The worlds that are being trained on. A curriculum changes their parameters, as docs/guides/randomization.md
        shows.
    steps : int
        The steps taken so far, by all agents of all worlds together.
    settings : Settings
        The run's settings.
    metrics : dict of floats
        This update's row of the history. ``TrainResult`` lists the columns.

    Examples
    --------
    >>> import operant
    >>> def raise_gravity(state):
    ...     state.envs.set_params(g=2 + 8 * state.steps / state.settings.steps)
    >>> result = operant.train("Pendulum-v1", steps=8192, callback=raise_gravity)
    """

    envs: Batch
    steps: int
    settings: Settings
    metrics: dict[str, float]
    _policies: PolicyCopies = field(repr=False)

    @cached_property
    def policy(self) -> Policies:
        """The policy after this update, or a dict of policies by agent if several are trained.

        It is a copy, which you may keep or save. Training goes on from any ``parameters`` that the callback writes to
        it, and from its ``statistics`` until they are measured again. Changes to its ``trained_on`` do not reach the
        run.
        """
        return one_or_by_agent(self._policies.by_agent)

    @property
    def policies(self) -> dict[Agent, Policy]:
        """The same policies as a dict by agent, whether there is one or several."""
        return self._policies.by_agent
