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
    """Standardizes observations, and divides rewards by the deviation of the discounted return.

    The statistics belong to the batch, and are updated at each step and reset before they are used.

    Parameters
    ----------
    env : str, Kernel class or description
    observations, rewards : bool
        Which to normalize. Discrete and boolean leaves, and one named ``action_mask``, stay as they are.
    gamma : float
        The discount of the return.
    epsilon : float
        Added to each variance.
    clip : float, optional
        The largest magnitude of a normalized value.
    statistics : dict, optional
        What ``get_statistics`` gave, to start from.
    frozen : bool
        Whether the statistics start frozen.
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
