"""Checks of the scenarios' arguments. Each raises ``ConfigError``."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from operant._utils.validation import Real, must_be, unknown
from operant.engine import ConfigError, UnknownArgumentError
from operant.engine.arguments import real_array, whole_number

MAX_COUNT = 256  # of each kind of body. A world's observations grow with the square of it.

# The arguments of mpe2 that Operant lacks: the default, which changes nothing, and what the argument is for.
_LEFT_OUT: dict[str, tuple[bool | str | None, str]] = {
    "num_agent_neighbors": (None, "partial observation"),
    "num_landmark_neighbors": (None, "partial observation"),
    "radius": (None, "partial observation"),
    "knn_mode": ("compact", "partial observation"),
    "curriculum": (False, "curricula"),
    "terminate_on_success": (False, "termination on success"),
    "benchmark_data": (False, "benchmark data"),
}


def check_count(value: object, name: str, low: int = 1) -> int:
    return whole_number(value, name, low, MAX_COUNT, ConfigError)


def check_local_ratio(value: ArrayLike) -> None:
    """It is one number from 0 to 1, or one for each world."""
    name, fraction = "local_ratio", Real(0, 1)
    if not isinstance(value, list | tuple) and not hasattr(value, "__array__"):
        fraction.check(value, name, ConfigError)
        return
    values = real_array(value, name, ConfigError)
    if values.dtype == bool:
        raise ConfigError(must_be(name, "a number from 0 to 1, or one for each world", value))
    fraction.check_array(values, name, ConfigError)


def check_other_arguments(given: Mapping[str, object], *own: str) -> None:
    """Refuse all but mpe2's defaults. ``own`` names the arguments that only this scenario takes."""
    for name, value in given.items():
        if name == "dynamic_rescaling":
            raise ConfigError(f"{must_be(name, 'left out', value)}. Operant's frames always fit all the bodies.")
        if name not in _LEFT_OUT:
            raise UnknownArgumentError.of(name, unknown("argument", name, [*own, "max_cycles", "continuous_actions"]))
        default, feature = _LEFT_OUT[name]
        plain = value.item() if isinstance(value, np.generic) else value
        if not isinstance(plain, type(default)) or plain != default:
            refusal = must_be(name, f"left out or {default!r}", value)
            raise ConfigError(f"{refusal}. Operant does not have mpe2's {feature}.")
