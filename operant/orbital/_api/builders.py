"""The five games with their defaults."""

from __future__ import annotations

import math
from typing import Any

from operant._utils.validation import Choice
from operant.engine import ConfigError
from operant.orbital._api.config import ScenarioConfig, with_arguments
from operant.orbital._scenario.frames import StateComponentKey, VehicleParamsSpec
from operant.orbital._scenario.games import (
    GetOffMyLawn,
    LadyBanditGuard,
    ObservationBlocking,
    PursuitEvasion,
    SunBlocking,
)
from operant.orbital._scenario.sampling import ConstantMass, ICSpec, RelativeEllipse

_Ellipse = tuple[float, float, float, float]  # radial size, normal size, along-track offset, phase


def _starts(guard: _Ellipse, bandit: _Ellipse, sigma: float, guard_mass: ConstantMass | None = None) -> ICSpec:
    guards, bandits = (
        RelativeEllipse(a, z, y, sigma_radial_ellipse_m=sigma, phase_rad=phase, mass_sampler=mass)
        for (a, z, y, phase), mass in ((guard, guard_mass), (bandit, None))
    )
    return ICSpec(guards, bandits)


def make_pursuit_evasion(**arguments: Any) -> ScenarioConfig:
    """A bandit spacecraft chases a guard that tries to keep its distance.

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is
    cut to what the thruster gives in one step, 0.5 m/s by default.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then
    of the other, relative to a point on the reference orbit.
    Reward: the guard gets the distance (m) between vehicle 0 of each side, and the bandit its negative.
    Start: natural ellipses of radial size 1,000 m for guards and 500 m for bandits, with 10 m of noise.
    Ending: terminated once that distance is below ``capture_distance_m``; truncated after 200 steps of 10 s.
    Parameters: ``capture_distance_m`` (10), and every field of ``ScenarioConfig``, such as ``n_guards``,
    ``controlled_side`` (the guard) and ``bandit_policy`` (coasting).
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults. To train, use [v1](PursuitEvasion-v1.md):
    in v0 the bandit coasts, so there is nothing to evade.
    """
    starts = _starts((1000, 0, 0, 0), (500, 100, 200, math.pi / 2), 10)
    return with_arguments(ScenarioConfig(game=PursuitEvasion(), ic_sampler=starts), arguments, TypeError)


def make_lady_bandit_guard(**arguments: Any) -> ScenarioConfig:
    """Guard spacecraft keep bandits away from the lady, a point on the reference orbit.

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is
    cut to what the thruster and, for guards, the propellant give in one step.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then
    of the other, relative to the lady.
    Reward: 1,000 to the winner and from the loser. Each side also gets ``shaping_gain`` for every
    ``shaping_scale_m`` that it closes on its target, and pays ``dv_cost`` for each m/s of propellant.
    Guards pay up to ``separation_cost`` for crowding each other or the lady.
    Start: opposite ends of a natural ellipse of radial size 1,000 m, with 10 m of noise. Guards carry 10 kg.
    Ending: terminated by a catch, a breach, or the repelling of every bandit; truncated after 200 steps of 10 s.
    Zones are tested along the whole step, so that nothing slips through between two.
    Parameters: ``catch_radius_m`` (50) and ``breach_radius_m`` (5); for each zone a top speed,
    ``catch_speed_mps`` and ``breach_speed_mps`` (none), and a stay, ``catch_dwell_steps`` and
    ``breach_dwell_steps`` (0); ``escape_radius_m`` (0, for none) and ``repel_on_empty_tank`` (false);
    ``dv_cost`` (0), ``shaping_scale_m`` (300), ``shaping_gain`` (50), ``shaping_discount`` (1),
    ``home_weight`` (0), ``guard_separation_m`` (20), ``lady_keepout_m`` (20), ``separation_cost`` (10);
    ``refund_at_time_limit`` (true), by which the last step pays for all the distance that is left;
    and every field of ``ScenarioConfig``.
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults. To train, use [v1](LadyBanditGuard-v1.md):
    v0 pays a guard far more for fleeing until the time limit than for a catch.
    """
    config = ScenarioConfig(
        game=LadyBanditGuard(),
        ic_sampler=_starts((1000, 0, 0, 0), (1000, 0, 0, math.pi), 10, ConstantMass(10.0)),
        guard_components=(StateComponentKey.RTN, StateComponentKey.MASS),
        bandit_params=VehicleParamsSpec(dry_mass_kg=50.0, isp_s=200.0, max_thrust_n=2.0),
    )
    return with_arguments(config, arguments, TypeError)


def make_get_off_my_lawn(**arguments: Any) -> ScenarioConfig:
    """Bandit spacecraft loiter in a band round the lady, and guards try to catch them or drive them off.

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is
    cut to what the thruster gives in one step, 0.5 m/s by default.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then
    of the other, relative to the lady.
    Reward: the bandits get ``r_loiter`` while one is in the band, less ``alpha`` for each metre that each is
    outside it, less ``r_catch`` if caught. The guards get the negative of that, less ``alpha_chase`` for each
    metre to the nearest bandit, plus ``r_pushout`` for driving them all off. Along-track distance counts half.
    Start: natural ellipses of radial size 300 m for guards and 600 m for bandits, with 20 m of noise.
    Ending: terminated by a catch, or when every bandit is beyond ``keep_out_radius_m``; truncated after
    300 steps of 10 s.
    Parameters: ``r_min_keep_m`` (100), ``r_max_keep_m`` (500), ``catch_radius_m`` (50), ``keep_out_radius_m``
    (1,500), ``r_loiter`` (1), ``alpha`` (0.001), ``r_catch`` (1,000), ``r_pushout`` (500), ``alpha_chase``
    (0.001), and every field of ``ScenarioConfig``.
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults. To train, use [v1](GetOffMyLawn-v1.md):
    in v0 the bandit coasts, and every start is nearly the same.
    """
    starts = _starts((300, 0, 0, 0), (600, 50, 200, math.pi), 20)
    return with_arguments(
        ScenarioConfig(game=GetOffMyLawn(), max_horizon_s=3000.0, ic_sampler=starts), arguments, TypeError
    )


def make_sun_blocking(**arguments: Any) -> ScenarioConfig:
    """A bandit spacecraft tries to stay between a guard and the Sun, and the guard to prevent it.

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is
    cut to what the thruster gives in one step, 0.5 m/s by default.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then
    of the other, relative to a point on the reference orbit. The time, and so the Sun, is not observed.
    Reward: for the bandit, 1 when it is exactly in line and ``target_viewing_distance_m`` from the guard,
    falling with the cosine of the angle and a Gaussian of the distance. The guard gets the negative.
    Only vehicle 0 of each side counts, and eclipses are ignored.
    Start: natural ellipses of radial size 500 m for guards and 2,000 m for bandits, with 10 m of noise.
    Ending: truncated after 540 steps of 10 s.
    Parameters: ``target_viewing_distance_m`` (500), ``range_decay_coef`` (4e-6 per m²), and every field of
    ``ScenarioConfig``, of which ``epoch_mjd_utc`` places the Sun.
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults. To train, use [v1](SunBlocking-v1.md):
    in v0 the Sun moves, and the guard cannot see where it is.
    """
    starts = _starts((500, 0, 0, 0), (2000, 200, 500, math.pi / 4), 10)
    return with_arguments(
        ScenarioConfig(game=SunBlocking(), max_horizon_s=5400.0, ic_sampler=starts), arguments, TypeError
    )


def make_observation_blocking(**arguments: Any) -> ScenarioConfig:
    """A bandit spacecraft tries to hide a place on the ground from a guard, and the guard to keep it in view.

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is
    cut to what the thruster gives in one step, 0.5 m/s by default.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then
    of the other, relative to a point on the reference orbit. The time, and so the place, is not observed.
    Reward: as in sun-blocking, with the place for the Sun, and 0 while the guard is below
    ``min_elevation_deg`` in its sky. The default orbit is equatorial and never rises over the default place,
    so give a ``reference_orbit`` or a ``target_lat_deg`` that makes a pass.
    Start: natural ellipses of radial size 500 m for guards and 1,500 m for bandits, with 10 m of noise.
    Ending: truncated after 540 steps of 10 s.
    Parameters: ``target_lat_deg`` (37.4), ``target_lon_deg`` (-122.2), ``target_alt_m`` (0),
    ``min_elevation_deg`` (5), ``target_viewing_distance_m`` (500), ``range_decay_coef`` (4e-6 per m²), and
    every field of ``ScenarioConfig``, of which ``epoch_mjd_utc`` turns the Earth.
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults. To train, use [v1](ObservationBlocking-v1.md):
    with these defaults v0 never pays anything.
    """
    starts = _starts((500, 0, 0, 0), (1500, 100, 300, math.pi / 6), 10)
    config = ScenarioConfig(game=ObservationBlocking(), max_horizon_s=5400.0, ic_sampler=starts)
    return with_arguments(config, arguments, TypeError)


_BUILDERS = {
    "pursuit_evasion": make_pursuit_evasion,
    "lady_bandit_guard": make_lady_bandit_guard,
    "get_off_my_lawn": make_get_off_my_lawn,
    "sun_blocking": make_sun_blocking,
    "observation_blocking": make_observation_blocking,
}


def make_game(key: str, **arguments: Any) -> ScenarioConfig:
    """The builder whose name is ``make_`` and this key, such as ``"pursuit_evasion"``."""
    return _BUILDERS[Choice(_BUILDERS, exact=True).check(key, "game", ConfigError)](**arguments)
