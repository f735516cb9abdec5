"""The regulator that a file gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from operant._utils.modules import picklable
from operant.engine import ConfigError
from operant.orbital._scenario.checks import Array, shaped
from operant.orbital.policies import LQRFeedback


def _unknown() -> Any:
    return field(default=None, init=False, repr=False)


@picklable
@dataclass(frozen=True, kw_only=True, eq=False)
class LQRFeedbackFromGain(LQRFeedback):
    """An ``LQRFeedback`` of which the gain is known, but not what it was worked out from.

    It equals any other that has the same gain and so gives the same commands.
    """

    gain: Array = field()
    dt: float = _unknown()
    mean_motion: float = _unknown()
    position_scale_m: float = _unknown()
    velocity_scale_mps: float = _unknown()
    impulse_scale_mps: float = _unknown()

    def __post_init__(self) -> None:
        super().__post_init__()
        gain = np.array(shaped(self.gain, self._name("gain"), (3, 6), error=ConfigError), float)
        gain.flags.writeable = False
        self._set("gain", gain)

    def _as_rule(self) -> object:
        return self._gain_and_settings()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LQRFeedback) or type(other) not in (LQRFeedback, LQRFeedbackFromGain):
            return NotImplemented
        return self._gain_and_settings() == other._gain_and_settings()

    __hash__ = LQRFeedback.__hash__
