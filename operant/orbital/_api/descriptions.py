"""How a scenario reaches the engine from ``operant.make`` and its kin, with arguments that vary it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from operant.engine import ConfigError, Kernel
from operant.engine.arguments import real_array
from operant.engine.errors import unknown
from operant.orbital._api.config import FIELDS, ScenarioConfig
from operant.orbital._kernels.agents import Interface, OrbitalSide, OrbitalVehicles
from operant.orbital._kernels.fields import parameters_of


def varied(config: ScenarioConfig, arguments: Mapping[str, Any], error: type[Exception]) -> ScenarioConfig:
    """A config with some of its own fields replaced, or its game's, or a vehicle's such as ``guard_isp_s``."""
    changes = {name: value for name, value in arguments.items() if name in FIELDS}
    known = list(FIELDS)
    for part, prefix in ("game", ""), ("guard_params", "guard_"), ("bandit_params", "bandit_"):
        settings = changes.get(part, getattr(config, part))
        names = (
            {prefix + each.name: each.name for each in dataclasses.fields(settings)} if _is_settings(settings) else {}
        )
        if given := {name: arguments[key] for key, name in names.items() if key in arguments}:
            changes[part] = replace(settings, **given)
        known += names
    for name in sorted(arguments.keys() - set(known)):
        raise error(unknown("argument", name, known))
    return replace(config, **changes) if changes else config


def _is_settings(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


@dataclass(frozen=True, eq=False)
class Match:
    """A scenario with the agents that play it: the controlled side as one, or each vehicle.

    ``numbers`` has the parameters in which the worlds differ.
    """

    config: ScenarioConfig
    by_vehicle: bool = False
    numbers: Mapping[str, Any] = field(default_factory=dict)

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        face = Interface(**{name: params.pop(name) for name in vars(Interface()) if name in params})
        by_world = {
            name: value
            for name, value in params.items()
            if name in parameters_of(self.config)
            and (real_array(value, name, ConfigError).ndim or name in self.numbers)
        }
        # World 0 stands for the batch while the config is checked, and in what Python callbacks are given.
        firsts = {name: np.ravel(value)[0] for name, value in by_world.items() if np.size(value)}
        config = varied(
            self.config, {name: value for name, value in params.items() if name not in by_world} | firsts, ConfigError
        )
        kind = OrbitalVehicles if self.by_vehicle else OrbitalSide
        return kind(num_worlds, config, {**self.numbers, **by_world}, face)

    def all_agents(self) -> Match:
        return replace(self, by_vehicle=True)

    @classmethod
    def merge(cls, matches: Sequence[Match]) -> Match:
        first = matches[0]
        shared = {name: value for name, (value, _) in parameters_of(first.config).items()}
        for i, match in enumerate(matches):
            same_game = type(match.config.game) is type(first.config.game)
            levelled = varied(match.config, shared, ConfigError) if same_game else match.config
            odd = [name for name in FIELDS if getattr(levelled, name) != getattr(first.config, name)]
            if odd or match.by_vehicle != first.by_vehicle:
                what = odd[0] if odd else "its agents"
                raise ConfigError(f"world {i} differs from world 0 in {what}, which all worlds of a batch must share")
        rows = [parameters_of(match.config) for match in matches]
        columns = {name: [row[name][0] for row in rows] for name in shared}
        return replace(
            first, numbers={name: np.array(column) for name, column in columns.items() if len(set(column)) > 1}
        )
