"""Ways for an episode to end before its time limit, which always applies."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from operant.engine import ArgumentError, ConfigError
from operant.orbital._kernels.calling import call, native
from operant.orbital._physics import scoring as _scoring
from operant.orbital._scenario.checks import (
    Array,
    Batch,
    Checked,
    lead,
    number,
    require_function,
    rules_of,
    shaped,
    tuple_of,
)
from operant.orbital._scenario.games import LadyBanditGuard, Zones
from operant.orbital._scenario.records import EnvState, batch_of_state

if TYPE_CHECKING:
    from operant.orbital._api.config import ScenarioConfig
    from operant.orbital._kernels.fields import ScenarioKernel
    from operant.orbital._physics.stages import Stage


@dataclass(frozen=True)
class Termination(Checked):
    @native
    def __call__(self, prev_state: EnvState, state: EnvState, config: ScenarioConfig, t: Any) -> Any:
        """Whether this condition holds on the step from ``prev_state`` to ``state``."""
        # A subclass that overrides this method may still call it, and then means the condition it inherits.
        kind = next(cls for cls in type(self).__mro__ if cls.__module__ == __name__)
        ending = kind(**{field.name: getattr(self, field.name) for field in fields(kind)})
        return config._judge(prev_state, state, ending).ended

    def _check_scenario(self, config: ScenarioConfig) -> None:
        """Refuse a scenario in which this condition cannot be tested."""

    def _stages(self, kernel: ScenarioKernel, ended: Array) -> list[Stage]:
        return []


@dataclass(frozen=True)
class GameTermination(Termination):
    """The ending of ``config.game``, and the default ``termination_fn``."""


@dataclass(frozen=True)
class MaxStepsOnly(Termination):
    """Play on to the time limit, whatever happens."""

    @native
    def __call__(self, prev_state: EnvState, state: EnvState, config: ScenarioConfig, t: Any) -> Any:
        return np.greater_equal(state.step, config.max_steps)


@dataclass(frozen=True)
class MaxDistanceTermination(Termination):
    """End when any vehicle is further than this from the lady."""

    max_distance_m: float = number(10_000.0, low=0, finite=False)

    def _stages(self, kernel: ScenarioKernel, ended: Array) -> list[Stage]:
        return [_scoring.TooFar(*kernel.pair, ended, self.max_distance_m)]


@dataclass(frozen=True)
class LbgEventTermination(Zones, Termination):
    """End on a catch, a breach or a repel as lady-bandit-guard defines them, in any game.

    A dwell of two steps or more reads the state's counters, so it needs that game with the same zone.
    """

    breach_radius_m: float = number(low=0)
    catch_radius_m: float = number(0.0, low=0)

    def _check_scenario(self, config: ScenarioConfig) -> None:
        super()._check_scenario(config)
        for zone in "catch", "breach":
            names = f"{zone}_radius_m", f"{zone}_speed_mps"
            counted = isinstance(config.game, LadyBanditGuard) and all(
                getattr(self, name) == getattr(config.game, name) for name in names
            )
            if getattr(self, f"{zone}_dwell_steps") > 1 and not counted:
                raise ConfigError(
                    f"LbgEventTermination.{zone}_dwell_steps reads the game's counters, so game must be "
                    f"LadyBanditGuard with the same {' and '.join(names)}, but is {config.game!r:.200}"
                )

    def _stages(self, kernel: ScenarioKernel, ended: Array) -> list[Stage]:
        numbers = {name: np.full(kernel.num_worlds, getattr(self, name)) for name in rules_of(self)}
        sweep, inside = self._sweep(kernel, numbers)
        counters = [
            kernel.rows.dwell_catch if self.catch_dwell_steps > 1 else inside[0],
            kernel.rows.dwell_breach if self.breach_dwell_steps > 1 else inside[1],
        ]
        return [sweep, self._verdict(kernel, numbers, counters, kernel._scratch("events", np.int64, (3,)), ended)]


@dataclass(frozen=True)
class AnyOfTermination(Termination):
    """End when any of these says so. They may be Python functions."""

    terminations: tuple[Any, ...]

    def __post_init__(self) -> None:
        self._set("terminations", tuple_of(self.terminations, self._name("terminations")))
        for k, part in enumerate(self.terminations):
            require_function(part, self._name(f"terminations[{k}]"))

    @native
    def __call__(self, prev_state: EnvState, state: EnvState, config: ScenarioConfig, t: Any) -> Any:
        return any_ends(self.terminations, config, prev_state, state, batch_of_state(state))

    def _parts(self) -> list[Any]:
        """Every condition, however deeply nested."""
        nested = (part._parts() if type(part) is AnyOfTermination else [part] for part in self.terminations)
        return [part for parts in nested for part in parts]


def any_ends(
    functions: Any, config: ScenarioConfig, prev_state: EnvState, state: EnvState, batch: Batch, rows: Any = None
) -> Any:
    def tidy(result: Any, batch: Batch) -> Any:
        flags = shaped(result, "the result of termination_fn", lead(batch))
        if flags.dtype.kind == "f":
            raise ArgumentError(f"termination_fn must return true or false, but returned {result!r:.80}")
        return flags != 0

    ended = np.zeros(lead(batch), bool)[()]
    for function in functions:
        ended = ended | call(function, batch, (prev_state, state, config, state.t), tidy, rows)
    return ended
