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

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is shortened to
    what the thruster gives in one step, 0.5 m/s by default.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then of the
    other, relative to a point on the reference orbit.
    Reward: the guard gets the distance (m) between vehicle 0 of each side, and the bandit its negative.
    Start: coasting ellipses of radial size 1,000 m for guards and 500 m for bandits, with 10 m of noise.
    Ending: terminated once that distance is below ``capture_distance_m``; truncated after 200 steps of 10 s.
    Parameters: ``capture_distance_m`` (10), and every field of ``ScenarioConfig``, such as ``n_guards``,
    ``controlled_side`` (the guard) and ``bandit_policy`` (coasting).
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults, in which the bandit coasts, so there is nothing to evade. To train, use
    docs/environments/orbital/PursuitEvasion-v1.md.
    """
    starts = _starts((1000, 0, 0, 0), (500, 100, 200, math.pi / 2), 10)
    return with_arguments(ScenarioConfig(game=PursuitEvasion(), ic_sampler=starts), arguments, TypeError)


def make_lady_bandit_guard(**arguments: Any) -> ScenarioConfig:
    """Guard spacecraft keep bandits away from the lady, a point on the reference orbit.

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is shortened to
    what the thruster and, for guards, the propellant give in one step.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then of the
    other, relative to the lady.
    Reward: 1,000 for the winner and -1,000 for the loser. Each side also gets 50 for every 300 m that it closes on its
    target, which is the nearest bandit or the lady. Guards pay up to 10 a step for coming within 20 m of each other or
    of the lady.
    Start: opposite ends of a coasting ellipse of radial size 1,000 m, with 10 m of noise. Guards carry 10 kg of
    propellant.
    Ending: terminated when a guard catches a bandit (within 50 m) or a bandit reaches the lady (within 5 m); truncated
    after 200 steps of 10 s.
    Parameters: those of ``LadyBanditGuard``, which set these numbers and add rules such as a cost of propellant and
    ways to repel the bandits, and every field of ``ScenarioConfig``.
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults, which pay a guard far more for fleeing until the time limit than for a
    catch. To train, use docs/environments/orbital/LadyBanditGuard-v1.md.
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

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is shortened to
    what the thruster gives in one step, 0.5 m/s by default.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then of the
    other, relative to the lady, a point on the reference orbit.
    Reward: the bandits get 1 a step while one of them is 100 to 500 m from the lady. They pay 0.001 for each metre that
    each is outside that band, and 1,000 if one is caught. The guards get the negative of all that, pay 0.001 for each
    metre to the nearest bandit, and get 500 for driving them all off. In a distance from the lady, the along-track part
    counts half.
    Start: coasting ellipses of radial size 300 m for guards and 600 m for bandits, with 20 m of noise.
    Ending: terminated by a catch (within 50 m), or when every bandit is more than 1,500 m from the lady; truncated
    after 300 steps of 10 s.
    Parameters: those of ``GetOffMyLawn``, which set these numbers, and every field of ``ScenarioConfig``.
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults, in which the bandit coasts and every start is nearly the same. To train,
    use docs/environments/orbital/GetOffMyLawn-v1.md.
    """
    starts = _starts((300, 0, 0, 0), (600, 50, 200, math.pi), 20)
    return with_arguments(
        ScenarioConfig(game=GetOffMyLawn(), max_horizon_s=3000.0, ic_sampler=starts), arguments, TypeError
    )


def make_sun_blocking(**arguments: Any) -> ScenarioConfig:
    """A bandit spacecraft tries to stay between a guard and the Sun, and the guard tries to prevent it.

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is shortened to
    what the thruster gives in one step, 0.5 m/s by default.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then of the
    other, relative to a point on the reference orbit. Neither the time nor the Sun is observed.
    Reward: the bandit gets 1 when it is exactly in line and ``target_viewing_distance_m`` from the guard. That falls
    with the cosine of the angle, to -1 on the far side of the guard, and with a Gaussian of the error in distance. The
    guard gets the negative. Only vehicle 0 of each side counts, and eclipses are ignored.
    Start: coasting ellipses of radial size 500 m for guards and 2,000 m for bandits, with 10 m of noise.
    Ending: truncated after 540 steps of 10 s.
    Parameters: ``target_viewing_distance_m`` (500), ``range_decay_coef`` (4e-6 per m²), and every field of
    ``ScenarioConfig``, of which ``epoch_mjd_utc`` places the Sun.
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults, in which the Sun's direction changes and the guard cannot see it. To
    train, use docs/environments/orbital/SunBlocking-v1.md.
    """
    starts = _starts((500, 0, 0, 0), (2000, 200, 500, math.pi / 4), 10)
    return with_arguments(
        ScenarioConfig(game=SunBlocking(), max_horizon_s=5400.0, ic_sampler=starts), arguments, TypeError
    )


def make_observation_blocking(**arguments: Any) -> ScenarioConfig:
    """A bandit spacecraft tries to hide a place on the ground from a guard, and the guard tries to keep it in view.

    Actions: a velocity change (m/s) for each of the side's vehicles: radial, along-track and normal. It is shortened to
    what the thruster gives in one step, 0.5 m/s by default.
    Observations: for each of the side's vehicles, the position (m) and velocity (m/s) of its own side and then of the
    other, relative to a point on the reference orbit. Neither the time nor the place is observed.
    Reward: as in docs/environments/orbital/SunBlocking-v0.md, with the place instead of the Sun. It is 0 while the
    guard is less than ``min_elevation_deg`` above the place's horizon. The default orbit is equatorial and never rises
    over the default place, so give a ``reference_orbit`` or a ``target_lat_deg`` that makes a pass.
    Start: coasting ellipses of radial size 500 m for guards and 1,500 m for bandits, with 10 m of noise.
    Ending: truncated after 540 steps of 10 s.
    Parameters: ``target_lat_deg`` (37.4), ``target_lon_deg`` (-122.2), ``target_alt_m`` (0), ``min_elevation_deg`` (5),
    ``target_viewing_distance_m`` (500), ``range_decay_coef`` (4e-6 per m²), and every field of ``ScenarioConfig``, of
    which ``epoch_mjd_utc`` sets the Earth's rotation.
    Source: the game of the same name in orbitalgym 0.1.0.
    Versions: v0 has that library's defaults, with which the reward is always 0. To train, use
    docs/environments/orbital/ObservationBlocking-v1.md.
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
    """Return the config of a game's ``-v0`` id, given the game's name.

    Parameters
    ----------
    key : str or GameKey
        The name of a builder without ``make_``, such as ``"pursuit_evasion"``.
    **arguments
        Passed to that builder.

    Returns
    -------
    ScenarioConfig
        The scenario.
    """
    return _BUILDERS[Choice(_BUILDERS, exact=True).check(key, "game", ConfigError)](**arguments)
