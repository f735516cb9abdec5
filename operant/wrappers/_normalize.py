"""``Normalize``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from operant._utils.trees import KeyPath
from operant._utils.validation import Boolean, Constraint, OrNone, Real, check_fields
from operant.engine import ConfigError, Kernel, ObsSpec
from operant.engine.internal import WRAPPER_OUTPUT, WRAPPER_STATE, Layout, Observation, layout_of
from operant.wrappers._moments import Moments
from operant.wrappers._normalizer import Normalizer
from operant.wrappers._statistics import copy_statistics, write_statistics
from operant.wrappers._wrapper import Wrapper, leaf_name, replace_observations

_FLOAT32 = np.dtype(np.float32)
_CONSTRAINTS: dict[str, Constraint[Any]] = {
    "observations": Boolean(),
    "rewards": Boolean(),
    "gamma": Real(0, 1),
    "epsilon": Real(1e-30),
    "clip": OrNone(Real(1e-30, 1e38)),
    "frozen": Boolean(),
}


@dataclass(frozen=True, eq=False, repr=False)
class Normalize(Wrapper):
    """Standardize observations and scale rewards, with running statistics of the whole batch.

    Each observed value becomes ``(x - mean) / sqrt(variance + epsilon)``, computed from and returned as float32. Each
    reward is divided by the standard deviation of the discounted return, which starts at zero in each episode. Every
    step and reset updates the statistics first, and then uses them. Each agent has its own.

    The statistics belong to the batch that you make, so save them with any policy that learned from it. See
    ``operant.wrappers.get_statistics``.

    Parameters
    ----------
    env : str, Kernel class or description
        The environment to wrap, which may be another wrapper. It must not contain another ``Normalize``.
    observations : bool
        Whether to standardize observations. Discrete and bool values, and the key ``action_mask``, stay as they are.
    rewards : bool
        Whether to scale rewards.
    gamma : float
        The discount factor of the return.
    epsilon : float
        A small number that is added to each variance.
    clip : float, optional
        The largest magnitude of a normalized observation or reward. The first rewards can be very large while all
        worlds have earned the same, so 10 is a usual choice.
    statistics : dict, optional
        The statistics to start from, as ``operant.wrappers.get_statistics`` returns them.
    frozen : bool
        Whether to start with the updates stopped. ``operant.wrappers.freeze`` changes that later.

    Notes
    -----
    - ``operant.train`` does not need this wrapper, because it standardizes inputs inside the policy. It freezes the
      statistics of a batch that it makes itself, so that the policy works with the same description later, and
      leaves a batch that you pass as you set it. ``operant.run`` freezes them while it plays, and scores the raw
      rewards. Both warn if they freeze a batch that has no statistics yet.
    - ``episode_stats`` and PufferLib's log report the raw returns. Stable-Baselines3's ``ep_rew_mean`` adds up the
      scaled rewards.
    - The statistics start as Gymnasium's do, so the observations equal those of its vector ``NormalizeObservation``
      within rounding.
    - Each observation counts once, including the last of an episode. When a world restarts in the same step, the
      first observation of its new episode counts one step later.
    - If a value is not finite in some world, that step leaves the statistics of that value as they were. A discounted
      return that is not finite starts again from zero.
    - Results depend on the whole batch, but not on the number of threads or the CPU. While the statistics update,
      ``operant.collect`` takes one step of the whole batch at a time.
    - Inside an ``ActionRepeat``, it still updates once for each call of ``step``, and scales the summed reward.

    Examples
    --------
    >>> import operant
    >>> from operant.wrappers import Normalize
    >>> obs, info = operant.make(Normalize("Pendulum-v1", clip=10), 256, seed=0).reset()
    >>> [round(float(deviation), 2) for deviation in obs.std(axis=0)]
    [1.0, 1.0, 1.0]
    """

    observations: bool = True
    rewards: bool = True
    _: KW_ONLY
    gamma: float = 0.99
    epsilon: float = 1e-8
    clip: float | None = None
    statistics: Mapping[str, Any] | None = None
    frozen: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, _CONSTRAINTS, ConfigError, prefix="Normalize's ")
        if not (self.observations or self.rewards):
            raise ConfigError("Normalize must normalize observations or rewards, but both are False")
        if self.statistics is not None:
            object.__setattr__(self, "statistics", copy_statistics(self.statistics, ConfigError))

    def _rules(self) -> object:
        return self.observations, self.rewards, self.gamma, self.epsilon, self.clip

    def _shown_settings(self) -> list[str]:
        defaults = {field.name: field.default for field in fields(self)}
        return [
            f"{name}={'...' if name == 'statistics' else repr(value)}"
            for name, value in self._settings().items()
            if value != defaults[name]
        ]

    def _wrap(self, kernel: Kernel, params: dict[str, Any]) -> None:
        layout = layout_of(kernel)
        if any(name == "Normalize" for name, _ in layout.wrapping.rules):
            raise ConfigError(f"an environment takes one Normalize, but {self!r:.200} has another inside")
        layout.wrapping.builders.append(partial(self._build, layout, layout.wrapping.repeats))

    def _build(self, layout: Layout, period: int) -> Normalizer:
        leaves, returns = [], []
        bound = np.inf if self.clip is None else self.clip

        def standardized(agent: str, path: KeyPath, leaf: Observation) -> Observation:
            if leaf.discrete or leaf.dtype.kind == "b":
                return leaf
            plan = replace(leaf, dtype=_FLOAT32).plan(layout.fields)
            name = "/".join(["observation", *leaf_name(layout, agent, path)])
            field = layout.add_wrapper_field(WRAPPER_OUTPUT, f"_normalized/{name}", _FLOAT32, plan.shape)
            leaves.append((Moments(layout, name, plan.shape, self.epsilon, self.clip), field, plan))
            return Observation(ObsSpec([field.name]), _FLOAT32, -bound, bound, plan.shape)

        if self.observations:
            replace_observations(layout, "Normalize", standardized)
        if not (leaves or self.rewards):
            raise ConfigError(f"Normalize needs a Box to standardize, but {layout.name} observes only discrete values")
        for agent in layout.agents if self.rewards else ():
            name = "/".join(["return", *leaf_name(layout, agent)])
            field = layout.add_wrapper_field(WRAPPER_STATE, f"_{name}", _FLOAT32, ())
            returns.append((Moments(layout, name, (), self.epsilon, self.clip), field))
        normalizer = Normalizer(layout, leaves, returns, self.gamma, period)
        normalizer.frozen = self.frozen
        if self.statistics is not None:
            write_statistics(normalizer, self.statistics, ConfigError)
        return normalizer
