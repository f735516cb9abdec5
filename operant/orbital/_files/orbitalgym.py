"""Where the files of orbitalgym 0.1.0 differ from ours."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np

from operant.engine import ConfigError
from operant.orbital._files.schema import inside
from operant.orbital._kernels.sensors import FullObservation
from operant.orbital._scenario.frames import VehicleParamsSpec
from operant.orbital._scenario.games import Game, LadyBanditGuard
from operant.orbital._scenario.sampling import RelativeEllipse, RelativeKeplerian
from operant.orbital._scenario.scenario import Scenario

_BY_SIDE = {
    "action_components": ["impulsive_maneuver"],
    "attitude_params": None,
    "belief_initializer": None,
    "belief_updater": None,
    "ground_station_network": None,
}

# Its settings that Operant lacks, each with the value at which it has no effect.
UNSUPPORTED: dict[type, dict[str, Any]] = {
    Scenario: {
        "attitude_control_torque_max": None,
        "attitude_dynamics_key": None,
        "belief_dynamics": None,
        "pointing_boresight_body": [1, 0, 0],
        "reference_orbit_dynamics": None,
        **{f"{side}_{name}": value for side in ("guard", "bandit") for name, value in _BY_SIDE.items()},
    },
    VehicleParamsSpec: {"slew_rate_rad_s": 0},
    RelativeEllipse: {"attitude_sampler": None},
    RelativeKeplerian: {"attitude_sampler": None},
    FullObservation: {"epsilon": 1e-6},
}


def unsupported_in_reward(game: Game) -> dict[str, Any]:
    prizes = {"r_catch": 1000, "r_breach": 1000} if isinstance(game, LadyBanditGuard) else {}
    return {"scope": "per_side", **prizes}


def without_unsupported(given: dict[str, Any], unsupported: dict[str, Any], path: str) -> dict[str, Any]:
    for name, harmless in unsupported.items():
        if given.get(name, harmless) != harmless:
            raise ConfigError(
                f"{inside(path, name)} is {json.dumps(given[name]):.80}, but Operant lacks this setting of "
                f"orbitalgym, so it must be {json.dumps(harmless)} or left out"
            )
    return {name: value for name, value in given.items() if name not in unsupported}


def with_true_drift(sampler: RelativeEllipse) -> RelativeEllipse:
    """In orbitalgym a vehicle drifts -1.5 times as far as the setting says. This sampler gives those same starts."""
    drift = -1.5 * np.array(sampler.along_track_drift_m_per_orbit) + 0.0  # adding 0 turns -0 into 0
    return replace(sampler, along_track_drift_m_per_orbit=drift)
