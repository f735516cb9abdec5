"""How a scenario reaches the engine from ``operant.make`` and its kin, with arguments that vary it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from operant._utils.modules import picklable
from operant._utils.validation import real_array, unknown
from operant.engine import ConfigError, Kernel
from operant.orbital._kernels.commands import AgentOptions, SideAgent, VehicleAgents
from operant.orbital._kernels.functional import observation_length
from operant.orbital._kernels.kernel import OrbitalKernel
from operant.orbital._kernels.observers import FlatObserver
from operant.orbital._scenario.scenario import FIELDS, Scenario, parameters_of

_Config = TypeVar("_Config", bound=Scenario)


def with_arguments(config: _Config, arguments: Mapping[str, Any], error: type[Exception]) -> _Config:
    """A config with some of its own fields replaced, or its game's, or a vehicle's such as ``guard_isp_s``."""
    changes = {name: value for name, value in arguments.items() if name in FIELDS}
    known = list(FIELDS)
    for part, prefix in ("game", ""), ("guard_params", "guard_"), ("bandit_params", "bandit_"):
        settings = changes.get(part, getattr(config, part))
        if not dataclasses.is_dataclass(settings) or isinstance(settings, type):
            continue  # the config will refuse it
        names = {prefix + each.name: each.name for each in dataclasses.fields(settings)}
        if given := {name: arguments[key] for key, name in names.items() if key in arguments}:
            changes[part] = replace(settings, **given)
        known += names
    if unexpected := arguments.keys() - set(known):
        raise error(unknown("argument", min(unexpected), known))
    return replace(config, **changes) if changes else config


@picklable
@dataclass(frozen=True, eq=False)
class ScenarioDescription:
    """A scenario with the agents that play it: the controlled side as one, or each vehicle.

    ``numbers`` has the parameters in which the worlds differ.
    """

    config: Scenario
    by_vehicle: bool = False
    numbers: Mapping[str, Any] = field(default_factory=dict)

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        options = AgentOptions(**{name: params.pop(name) for name in vars(AgentOptions()) if name in params})
        by_world = {
            name: value
            for name, value in params.items()
            if name in parameters_of(self.config)
            and (real_array(value, name, ConfigError).ndim or name in self.numbers)
        }
        shared = {name: value for name, value in params.items() if name not in by_world}
        # World 0 stands for the batch while the config is checked, and in what Python callbacks are given.
        firsts = {name: np.ravel(value)[0] for name, value in by_world.items() if np.size(value)}
        config = with_arguments(self.config, shared | firsts, ConfigError)
        observer = FlatObserver(partial(observation_length, config), self.by_vehicle)
        agents = VehicleAgents if self.by_vehicle else SideAgent
        return OrbitalKernel(
            num_worlds, config, agents(observer, config, options), observer, {**self.numbers, **by_world}
        )

    def all_agents(self) -> ScenarioDescription:
        return replace(self, by_vehicle=True)

    @classmethod
    def merge(cls, descriptions: Sequence[ScenarioDescription]) -> ScenarioDescription:
        first = descriptions[0]
        shared = {name: value for name, (value, _) in parameters_of(first.config).items()}
        for i, description in enumerate(descriptions):
            same_game = type(description.config.game) is type(first.config.game)
            levelled = with_arguments(description.config, shared, ConfigError) if same_game else description.config
            differing = [name for name in FIELDS if getattr(levelled, name) != getattr(first.config, name)]
            if differing or description.by_vehicle != first.by_vehicle:
                what = differing[0] if differing else "its agents"
                raise ConfigError(f"world {i} differs from world 0 in {what}, which all worlds of a batch must share")
        rows = [parameters_of(description.config) for description in descriptions]
        columns = {name: [row[name][0] for row in rows] for name in shared}
        return replace(
            first, numbers={name: np.array(column) for name, column in columns.items() if len(set(column)) > 1}
        )
