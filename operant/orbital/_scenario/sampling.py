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
    """The ``scope`` of ``MinSeparation`` as an enum: ``ALL``, ``WITHIN_GUARDS``, ``WITHIN_BANDITS`` or ``CROSS``."""

    ALL = "all"
    WITHIN_GUARDS = "within_guards"
    WITHIN_BANDITS = "within_bandits"
    CROSS = "cross"


class SideSelector(StrEnum):
    """The ``side`` of ``MaxRange`` as an enum: ``ALL``, ``GUARDS`` or ``BANDITS``."""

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
    """Start each vehicle with ``propellant_mass_kg`` of propellant."""

    propellant_mass_kg: Any = _sigma()


@dataclass(frozen=True)
class UniformMass(Checked):
    """Start each vehicle with propellant drawn uniformly between ``low_kg`` and ``high_kg``."""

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
    """Start each vehicle on a coasting ellipse round the lady, which is twice as long along the track as it is high.

    Parameters
    ----------
    radial_ellipse_m : float or sequence
        The radial size of the ellipse, which is its short half-axis.
    cross_track_m : float or sequence
        The amplitude of the motion out of the orbital plane.
    along_track_offset_m : float or sequence
        How far the centre of the ellipse is ahead of the lady.
    along_track_drift_m_per_orbit : float or sequence
        How far the centre moves ahead during each orbit.
    sigma_radial_ellipse_m : float or sequence
        The standard deviation of Gaussian noise on ``radial_ellipse_m``.
    sigma_cross_track_m : float or sequence
        The same for ``cross_track_m``.
    sigma_along_track_offset_m : float or sequence
        The same for ``along_track_offset_m``.
    phase_rad : float, sequence or None
        Where on the ellipse the vehicle starts. At 0 it is below the centre. ``None`` draws the phase uniformly.
    mass_sampler : ConstantMass, UniformMass or None
        The propellant. A side with the ``"mass"`` component needs one by the time that an environment is made.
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
    """Start each vehicle at Gaussian offsets from the orbital elements of the reference orbit.

    A draw that is not an ellipse counts as a failed attempt, and is drawn again.

    Parameters
    ----------
    mean_delta_sma_m, sigma_delta_sma_m : float or sequence
        The mean or the standard deviation of the offset in the semi-major axis.
    mean_delta_ecc, sigma_delta_ecc : float or sequence
        For the eccentricity.
    mean_delta_inc_rad, sigma_delta_inc_rad : float or sequence
        For the inclination.
    mean_delta_raan_rad, sigma_delta_raan_rad : float or sequence
        For the right ascension of the ascending node.
    mean_delta_argp_rad, sigma_delta_argp_rad : float or sequence
        For the argument of perigee.
    mean_delta_mean_anomaly_rad, sigma_delta_mean_anomaly_rad : float or sequence
        For the mean anomaly.
    mass_sampler : ConstantMass, UniformMass or None
        As for ``RelativeEllipse``.
    """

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
    """A validator for ``ICSpec`` that keeps vehicles apart at the start.

    Parameters
    ----------
    distance_m : float
        The least distance between two vehicles.
    scope : SeparationScope or str
        The pairs to which it applies: ``"all"``, ``"within_guards"``, ``"within_bandits"``, or ``"cross"`` for a guard
        and a bandit.
    """

    distance_m: float = number(low=0)
    scope: str = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        Choice(SeparationScope, exact=True).check(self.scope, "MinSeparation.scope", ConfigError)


@dataclass(frozen=True)
class MaxRange(Checked):
    """A validator for ``ICSpec`` that keeps vehicles near the lady at the start.

    Parameters
    ----------
    distance_m : float
        The greatest distance from the lady.
    side : SideSelector or str
        The vehicles to which it applies: ``"all"``, ``"guards"`` or ``"bandits"``.
    """

    distance_m: float = number(low=0, finite=False)
    side: str = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        Choice(SideSelector, exact=True).check(self.side, "MaxRange.side", ConfigError)


@dataclass(frozen=True)
class ICSpec(Checked):
    """How the initial conditions of an episode are drawn.

    Both sides are drawn again until every validator passes. Each number of a sampler, or of its ``mass_sampler``, is
    one value for the whole side or a sequence with one for each vehicle. To start from a state of your own instead, use
    the ``reset_from_state`` of ``OrbitalGymEnv``, or a rollout's ``initial_state``.

    Parameters
    ----------
    guard_sampler : RelativeEllipse or RelativeKeplerian
        Where the guards start.
    bandit_sampler : RelativeEllipse or RelativeKeplerian
        Where the bandits start.
    validators : sequence of MinSeparation or MaxRange
        The conditions that a start must meet.
    max_attempts : int
        After this many draws the last is kept, and the state's ``ic_valid`` is false. If practically no draw passes, a
        number that would take minutes (above 100 million for two vehicles) is refused when the environment is made.

    Examples
    --------
    >>> from operant import orbital
    >>> guards = orbital.RelativeEllipse(radial_ellipse_m=[200, 400], mass_sampler=orbital.UniformMass(5, 10))
    >>> bandits = orbital.RelativeKeplerian(mean_delta_mean_anomaly_rad=2e-4, sigma_delta_sma_m=50)
    >>> starts = orbital.ICSpec(guards, bandits, [orbital.MinSeparation(100)])
    >>> env = orbital.OrbitalGymEnv(orbital.make_lady_bandit_guard(n_guards=2, ic_sampler=starts))
    >>> bool(env.reset(0)[0].ic_valid)
    True
    """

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
