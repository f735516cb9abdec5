"""The ``-v1`` scenarios: each game with random starts, an opponent that plays, and a bound on the actions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from operant._utils.validation import Choice
from operant.engine import ConfigError, Kernel
from operant.orbital._api.builders import make_game
from operant.orbital._api.config import ScenarioConfig, ScenarioDescription, with_arguments
from operant.orbital._api.terminations import AnyOfTermination, GameTermination, MaxDistanceTermination
from operant.orbital._scenario.frames import ReferenceOrbitState
from operant.orbital._scenario.sampling import ConstantMass, ICSpec, MinSeparation, RelativeEllipse
from operant.orbital._scenario.scenario import FIELDS
from operant.orbital.policies import GlideslopeToLady, LQRFeedback, PDFeedback


@dataclass(frozen=True)
class Variant:
    """How a game differs from its builder's defaults. ``page`` is what the manual says of it."""

    page: str
    arguments: Mapping[str, Any]
    opponent: type[Any]
    opponent_settings: Mapping[str, float]
    action_bound: float = 0.5


def _starts(guard: float, bandit: float, guard_mass: ConstantMass | None = None) -> ICSpec:
    return ICSpec(
        RelativeEllipse(guard, sigma_radial_ellipse_m=100.0, mass_sampler=guard_mass),
        RelativeEllipse(bandit, sigma_radial_ellipse_m=100.0),
        (MinSeparation(200.0),),
    )


def _page(summary: str, name: str, bound: float, **topics: str) -> str:
    lines = {
        "Actions": f"as in docs/environments/orbital/{name}-v0.md, with each component bounded by {bound} m/s.",
        "Observations": "as in v0.",
        **{topic.title(): text for topic, text in topics.items()},
        "Parameters": "as in v0. The bandits' policy is fitted to ``n_guards``, ``dt`` and ``reference_orbit``.",
        "Source": "the game of v0, with defaults and an opponent that were chosen for Operant.",
        "Versions": "v1 has defaults that a guard can learn from. "
        "The scores to beat are in docs/environments/orbital/index.md#ids-to-learn-on.",
    }
    return summary + "\n\n" + "\n".join(f"{topic}: {text}" for topic, text in lines.items())


def _anywhere_on(sizes: str) -> str:
    return f"anywhere on coasting ellipses of radial size {sizes}, with 100 m of noise, and at least 200 m apart."


def _blocking(summary: str, name: str, orbit: str, reference: ReferenceOrbitState) -> Variant:
    """The time is not observed, so the reference orbit must keep the target in one direction."""
    page = _page(
        summary,
        name,
        0.5,
        reward=f"as in v0. The reference orbit {orbit}.",
        start=_anywhere_on("300 m"),
        opponent="``PDFeedback`` towards the guard, at up to 0.05 m/s a step.",
        ending="truncated after 200 steps of 10 s.",
    )
    arguments = {
        "ic_sampler": _starts(300.0, 300.0),
        "max_horizon_s": 2000.0,
        "reference_orbit": reference,
    }
    return Variant(page, arguments, PDFeedback, {"max_dv_mps": 0.05})


VARIANTS = {
    "pursuit_evasion": Variant(
        _page(
            "A guard spacecraft evades a pursuer until the time limit, without leaving the area.",
            "PursuitEvasion",
            0.5,
            reward="the distance (m) between the two, as in v0.",
            start=_anywhere_on("500 m"),
            opponent="``LQRFeedback`` towards the guard, at up to 0.1 m/s a step.",
            ending="terminated by a capture within 50 m, or when a vehicle is over 3,000 m from the centre. "
            "The guard wins by lasting all 200 steps of 10 s.",
        ),
        {
            "ic_sampler": _starts(500.0, 500.0),
            "capture_distance_m": 50.0,
            "termination_fn": AnyOfTermination((GameTermination(), MaxDistanceTermination(3000.0))),
        },
        LQRFeedback,
        {"max_dv_mps": 0.1},
    ),
    "lady_bandit_guard": Variant(
        _page(
            "A guard spacecraft must catch a bandit that glides in to the lady.",
            "LadyBanditGuard",
            0.5,
            reward="as in v0, but ``refund_at_time_limit`` is false, so a guard gains nothing by fleeing until then.",
            start=_anywhere_on("1,000 m") + " Guards carry 10 kg of propellant.",
            opponent="``GlideslopeToLady``, at up to 0.3 m/s a step.",
            ending="as in v0. The guard wins by a catch.",
        ),
        {"ic_sampler": _starts(1000.0, 1000.0, ConstantMass(10.0)), "refund_at_time_limit": False},
        GlideslopeToLady,
        {"max_dv_mps": 0.3},
    ),
    "get_off_my_lawn": Variant(
        _page(
            "A slow guard spacecraft must catch or drive off a bandit that makes for the lady and dodges the guard.",
            "GetOffMyLawn",
            0.2,
            reward="as in v0.",
            start=_anywhere_on("300 m for guards and 600 m for bandits"),
            opponent="``GlideslopeToLady`` with avoidance, at up to 0.3 m/s a step. A guard's burn is at most 0.2.",
            ending="as in v0. The guard wins by catching the bandit or driving it off.",
        ),
        {"ic_sampler": _starts(300.0, 600.0), "guard_max_thrust_n": 2.0},
        GlideslopeToLady,
        {"max_dv_mps": 0.3, "avoidance_gain_mps": 10.0, "avoidance_sigma_m": 200.0},
        action_bound=0.2,
    ),
    "sun_blocking": _blocking(
        "A guard spacecraft keeps to the sunny side of a bandit that follows it.",
        "SunBlocking",
        "faces the Sun, which therefore stays along the normal axis",
        ReferenceOrbitState.from_keplerian(7e6, 0, 74.6, 129.5, 0, 0),
    ),
    "observation_blocking": _blocking(
        "A guard spacecraft keeps between a place on the ground and a bandit that follows it.",
        "ObservationBlocking",
        "is geostationary at the place's longitude, so the place stays in view and almost straight below",
        ReferenceOrbitState.from_keplerian(42164e3, 0, 0, 0, 0, 98.1),
    ),
}


def make_learnable(key: str, **arguments: Any) -> ScenarioConfig:
    """Return the config of a game's ``-v1`` id, which has random starts and a bandit that plays.

    Unless you give a ``bandit_policy``, the default one is fitted to ``n_guards``, ``dt`` and ``reference_orbit``, as
    it is when you pass those to ``operant.make`` with the id. A later ``dataclasses.replace`` does not fit it again.

    The id's bound on the actions is not part of the config. To have it, pass ``action_bound`` to ``operant.make``.

    Parameters
    ----------
    key : str or GameKey
        The game's name, such as ``"lady_bandit_guard"``.
    **arguments
        Those of the game's builder. They replace the defaults of ``-v1``.

    Returns
    -------
    ScenarioConfig
        The scenario.

    Examples
    --------
    >>> from operant import orbital
    >>> config = orbital.make_learnable("lady_bandit_guard", n_guards=2)
    >>> config.bandit_policy.n_opponents
    2
    """
    variant = VARIANTS[Choice(VARIANTS, exact=True).check(key, "game", ConfigError)]
    config = with_arguments(make_game(key, **variant.arguments), arguments, TypeError)
    if "bandit_policy" in arguments:
        return config
    sizes = {
        "n_opponents": config.n_guards,
        "dt": config.dt,
        "mean_motion": config.mean_motion,
        "state_dim": config.layout.dynamics_state_dim,
    }
    needed = {each.name: sizes[each.name] for each in fields(variant.opponent) if each.name in sizes}
    return replace(config, bandit_policy=variant.opponent(**variant.opponent_settings, **needed))


def build_kernel(key: str, by_vehicle: bool, num_worlds: int, params: Mapping[str, Any]) -> Kernel:
    """The kernel of a ``-v1`` id, with the arguments of ``operant.make``."""
    config = make_learnable(key, **{name: value for name, value in params.items() if name in FIELDS})
    others = {name: value for name, value in params.items() if name not in FIELDS}
    others.setdefault("action_bound", VARIANTS[key].action_bound)
    return ScenarioDescription(config, by_vehicle).build_kernel(num_worlds, **others)
