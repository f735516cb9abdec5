"""How episodes start. A sampler's number is one value, or one for each vehicle."""

# ruff: noqa: RUF009  (the calls make dataclass fields)

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from operant._utils.validation import Choice
from operant.engine import ConfigError
from operant.orbital._scenario.checks import Array, Checked, number, require, rules_of, tuple_of
from operant.orbital._scenario.records import BySide, Side


class SeparationScope(StrEnum):
    """The pairs of vehicles that ``MinSeparation`` keeps apart."""

    ALL = "all"
    WITHIN_GUARDS = "within_guards"
    WITHIN_BANDITS = "within_bandits"
    CROSS = "cross"


class SideSelector(StrEnum):
    """The vehicles that ``MaxRange`` keeps near the lady."""

    ALL = "all"
    GUARDS = "guards"
    BANDITS = "bandits"


SCOPES = (SeparationScope.WITHIN_GUARDS, SeparationScope.WITHIN_BANDITS, SeparationScope.CROSS)
FLEETS = (SideSelector.GUARDS, SideSelector.BANDITS)


def _mean() -> Any:
    return number(0.0, per_vehicle=True)


def _sigma() -> Any:
    return number(0.0, low=0, per_vehicle=True)


def _table(settings: Any, count: int, owner: str) -> Array:
    """[vehicle, number], with NaN for ``None``."""
    columns = {name: getattr(settings, name) for name in rules_of(settings)}
    for name, values in columns.items():
        if isinstance(values, tuple) and len(values) not in (1, count):
            raise ConfigError(
                f"{owner}.{name} must be one number, or one for each of {count} vehicles, but is {values}"
            )
    return np.stack([np.broadcast_to(np.array(values, float), count) for values in columns.values()], axis=1)


@dataclass(frozen=True)
class ConstantMass(Checked):
    """Start with this much propellant."""

    propellant_mass_kg: Any = _sigma()


@dataclass(frozen=True)
class UniformMass(Checked):
    """Start with propellant drawn evenly between two amounts."""

    low_kg: Any = _sigma()
    high_kg: Any = _sigma()


class Sampler(Checked):
    """How one side starts."""

    mass_sampler: ConstantMass | UniformMass | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mass_sampler is not None:
            require(self.mass_sampler, (ConstantMass, UniformMass), self._name("mass_sampler"))


def sampler_tables(sampler: Sampler, side: Side, count: int, has_mass: bool) -> tuple[Array, Array]:
    """A sampler's numbers by vehicle, in the order of its fields, and each vehicle's least and most propellant."""
    owner = f"ic_sampler.{side}_sampler"
    tanks = np.zeros((count, 2))
    if has_mass:
        if sampler.mass_sampler is None:
            raise ConfigError(f"{side}_components has 'mass', so {owner} needs a mass_sampler, but has none")
        tanks[:] = _table(sampler.mass_sampler, count, f"{owner}.mass_sampler")
        if (tanks[:, 0] > tanks[:, 1]).any():
            raise ConfigError(f"{owner}.mass_sampler must not have low_kg above high_kg, but is {sampler.mass_sampler}")
    return _table(sampler, count, owner), tanks


@dataclass(frozen=True)
class RelativeEllipse(Sampler):
    """Start on a natural 2:1 ellipse round the lady, each size with Gaussian noise of its sigma.

    ``radial_ellipse_m`` is the short half-axis. At phase 0 a vehicle is below the centre; ``None`` draws the phase.
    """

    radial_ellipse_m: Any = _mean()
    cross_track_m: Any = _mean()
    along_track_offset_m: Any = _mean()
    along_track_drift_m_per_orbit: Any = _mean()
    sigma_radial_ellipse_m: Any = _sigma()
    sigma_cross_track_m: Any = _sigma()
    sigma_along_track_offset_m: Any = _sigma()
    phase_rad: Any = number(None, per_vehicle=True, optional=True)
    mass_sampler: ConstantMass | UniformMass | None = None


@dataclass(frozen=True)
class RelativeKeplerian(Sampler):
    """Start at Gaussian offsets from the reference's orbital elements. A draw that is no ellipse is drawn again."""

    mean_delta_sma_m: Any = _mean()
    mean_delta_ecc: Any = _mean()
    mean_delta_inc_rad: Any = _mean()
    mean_delta_raan_rad: Any = _mean()
    mean_delta_argp_rad: Any = _mean()
    mean_delta_mean_anomaly_rad: Any = _mean()
    sigma_delta_sma_m: Any = _sigma()
    sigma_delta_ecc: Any = _sigma()
    sigma_delta_inc_rad: Any = _sigma()
    sigma_delta_raan_rad: Any = _sigma()
    sigma_delta_argp_rad: Any = _sigma()
    sigma_delta_mean_anomaly_rad: Any = _sigma()
    mass_sampler: ConstantMass | UniformMass | None = None


@dataclass(frozen=True)
class MinSeparation(Checked):
    """Every pair starts at least this far apart: ``"all"``, ``"within_guards"``, ``"within_bandits"``, ``"cross"``."""

    distance_m: float = number(low=0)
    scope: str = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        Choice(SeparationScope, exact=True).check(self.scope, "MinSeparation.scope", ConfigError)


@dataclass(frozen=True)
class MaxRange(Checked):
    """Every vehicle of ``"all"``, ``"guards"`` or ``"bandits"`` starts within this distance of the lady."""

    distance_m: float = number(low=0, finite=False)
    side: str = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        Choice(SideSelector, exact=True).check(self.side, "MaxRange.side", ConfigError)


@dataclass(frozen=True)
class ICSpec(Checked):
    """Draws both sides until the validators pass. If the attempts run out, the last draw has ``ic_valid`` false."""

    guard_sampler: Sampler
    bandit_sampler: Sampler
    validators: tuple[MinSeparation | MaxRange, ...] = ()
    max_attempts: int = number(100, low=1, integer=True)

    # Only one out of the first release's pickles keeps this value. It must open however many attempts it asks for.
    _may_be_endless = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("_may_be_endless", False)
        for side, sampler in self._samplers().items():
            require(sampler, (RelativeEllipse, RelativeKeplerian), self._name(f"{side}_sampler"))
        self._set("validators", tuple_of(self.validators, self._name("validators")))
        for k, validator in enumerate(self.validators):
            require(validator, (MinSeparation, MaxRange), self._name(f"validators[{k}]"))

    def _samplers(self) -> BySide[Sampler]:
        return BySide(self.guard_sampler, self.bandit_sampler)
