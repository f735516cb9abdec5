"""The scripted guards that a learner is measured against on the ``-v1`` ids."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.orbital._api.learnable import make_learnable
from operant.orbital.policies import GlideslopeIntercept, GlideslopeToLady, LQRFeedback


@dataclass(frozen=True)
class StationKeeper:
    """Regulates to a fixed offset (radial, along-track, normal) from the bandit."""

    regulator: LQRFeedback
    offset_m: tuple[float, float, float]

    def __call__(self, observations: NDArray[np.float32]) -> Any:
        shift = np.concatenate([np.zeros(6), self.offset_m, np.zeros(3)])  # the guard's state, then the bandit's
        return self.regulator(None, observations + shift)[0].dv[:, 0]


def scripted_guard(key: str) -> Any:
    """Return a scripted guard for a game's ``-v1`` id, as a baseline to compare a learner with.

    It is a model for ``operant.run``, and fits the id with its default arguments. Its scores are in
    docs/environments/orbital/index.md#ids-to-learn-on.

    | Game | The guard |
    |---|---|
    | ``"pursuit_evasion"`` | ``GlideslopeToLady``, steering away from the bandit |
    | ``"lady_bandit_guard"`` | ``LQRFeedback`` to the lady |
    | ``"get_off_my_lawn"`` | ``GlideslopeIntercept`` |
    | ``"sun_blocking"`` | ``LQRFeedback`` to a point 500 m sunward of the bandit |
    | ``"observation_blocking"`` | ``LQRFeedback`` to a point 500 m below the bandit |

    Parameters
    ----------
    key : str or GameKey
        The game's name.
    """
    config = make_learnable(key)
    scenario: dict[str, Any] = {
        "dt": config.dt,
        "n_opponents": 1,
        "mean_motion": config.mean_motion,
        "command_cls": config.command_cls,
    }
    if key == "pursuit_evasion":
        return GlideslopeToLady(max_dv_mps=0.5, state_dim=6, avoidance_gain_mps=10, avoidance_sigma_m=1600, **scenario)
    if key == "lady_bandit_guard":
        return LQRFeedback(max_dv_mps=0.5, to_origin=True, **scenario)
    if key == "get_off_my_lawn":
        return GlideslopeIntercept(max_dv_mps=0.3, state_dim=6, **scenario)
    regulator = LQRFeedback(max_dv_mps=0.5, n_vehicles=1, **scenario)
    return StationKeeper(regulator, (0, 0, 500) if key == "sun_blocking" else (-500, 0, 0))
