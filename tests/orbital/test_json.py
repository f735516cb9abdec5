"""Configs as JSON: ours, orbitalgym's, and either after somebody has edited it."""

import copy
import dataclasses
import inspect
import json
import math
import pickle
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from orbital.scenarios import DYNAMICS, GAMES, INCLINED, assert_identical, under

import operant
from operant import orbital
from operant.orbital import BySide, OrbitalGymEnv, ScenarioConfig, make_game, make_lady_bandit_guard, policies
from operant.orbital._scenario import sampling
from operant.orbital._scenario.checks import Checked
from operant.orbital.rollout import rollout

SAVED = Path(__file__).with_name("saved")
SIZES = {"max_dv_mps": 0.2, "dt": 10, "n_opponents": 1}
GLIDE = {**SIZES, "mean_motion": 1.1e-3, "state_dim": 6, "slope_s": 80}
LQR = policies.LQRFeedback(**SIZES, mean_motion=1.1e-3, position_scale_m=30, to_origin=True)
LEAD = policies.LeadInterceptPursuer(0.1, 5)
ELLIPSE = orbital.RelativeEllipse(300, 20, 1 / 3, 40, 5, 6, 7, mass_sampler=orbital.UniformMass(1, 2))
KEPLERIAN = orbital.RelativeKeplerian(100, sigma_delta_inc_rad=1e-5, mass_sampler=orbital.ConstantMass([3]))
GPS, RANGE = orbital.OnboardGPSObservation(sigma_gps=0.3), orbital.RangeLimitedObservation(sensor_range_m=math.inf)
FAR = orbital.MaxDistanceTermination(3000)
OWN_ENDING = ScenarioConfig().termination_fn

# Between them they use every built-in class.
VARIATIONS = [
    {"game": orbital.NoGame(), "seed": None},
    {"game": orbital.PursuitEvasion(3), "seed": np.uint64(2**64 - 1)},
    {"game": orbital.GetOffMyLawn(keep_out_radius_m=math.inf)},
    {"game": orbital.SunBlocking(300), "termination_fn": orbital.MaxStepsOnly()},
    {"game": orbital.SunBlocking(), "termination_fn": orbital.AnyOfTermination([OWN_ENDING, orbital.MaxStepsOnly()])},
    {"game": orbital.ObservationBlocking(target_lat_deg=-3), "reference_orbit": INCLINED},
    {"action_frame": "rtn", "controlled_side": "bandit", "policy_dynamics": "j2_eci"},
    {"action_frame": "rt", "guard_params": orbital.VehicleParamsSpec(1, 2, 3)},
    {"ic_sampler": orbital.ICSpec(KEPLERIAN, ELLIPSE, [orbital.MinSeparation(9, "cross"), orbital.MaxRange(math.inf)])},
    {"guard_observation_fn": orbital.CompositeObservation([GPS, orbital.CompositeObservation([RANGE])])},
    {"bandit_observation_fn": orbital.FullObservation(ScenarioConfig().layout)},
    {"termination_fn": orbital.LbgEventTermination(breach_radius_m=5, catch_radius_m=50)},  # the game's numbers
    {"termination_fn": orbital.AnyOfTermination([OWN_ENDING, FAR, orbital.LbgEventTermination(breach_radius_m=9)])},
    *(
        {"bandit_policy": policy}
        for policy in [
            policies.ZeroControl(n_vehicles=1, command_cls=ScenarioConfig().command_cls),
            policies.JitteredPolicy(policies.JitteredPolicy(LQR), 0.2, n_vehicles=1),
            LEAD,
            policies.OrthogonalEvader(0.3),
            policies.SunTrackerBlocker((0, 1, 2)),
            policies.PDFeedback(**SIZES, kp=1e-3),
            LQR,
            policies.GlideslopeIntercept(**GLIDE),
            policies.GlideslopeToLady(**GLIDE, avoidance_gain_mps=2),
            policies.PhasedBandit(**GLIDE, t_coast_s=10, standoff_m=90, t_hold_s=math.inf),
            policies.UniformRandomDiscretePolicy(np.eye(3) / 7),
            policies.CompositeActionPolicy(LQR, policies.JitteredPolicy(LEAD)),
            policies.HeuristicWithFallbackPolicy(LEAD, LQR, -math.inf),
            policies.ActionRepeatPolicy(policies.UniformRandomDiscretePolicy([[0.1], [-0.2]]), 2),
        ]
    ),
]


def sample():
    return make_lady_bandit_guard(
        n_guards=2,
        catch_dwell_steps=2,
        ic_sampler=orbital.ICSpec(replace(ELLIPSE, phase_rad=(0, 1)), KEPLERIAN, [orbital.MinSeparation(9, "cross")]),
        guard_observation_fn=orbital.CompositeObservation([GPS, RANGE]),
        guard_policy=policies.JitteredPolicy(policies.ZeroControl()),
        bandit_policy=policies.PhasedBandit(**GLIDE | {"n_opponents": 2}, t_coast_s=10, standoff_m=90, t_hold_s=20),
        termination_fn=orbital.AnyOfTermination([OWN_ENDING, FAR]),
        action_frame="rtn",
    )


def played(config, seed=0, steps=3):
    return rollout(OrbitalGymEnv(config), BySide(config.guard_policy, config.bandit_policy), None, seed, steps)


def started(config):
    envs = operant.make(config, seed=0)
    envs.reset()
    return envs.engine


def restored(config):
    text = config.to_json()
    json.loads(text, parse_constant=pytest.fail)  # Infinity and NaN are not JSON
    back = ScenarioConfig.from_json(text)
    assert back == config and config == back and hash(back) == hash(config) and back.to_json() == text
    return back


def theirs(game="lady_bandit_guard"):
    return json.loads((SAVED / f"orbitalgym-{game}.json").read_text())


def read(document):
    return ScenarioConfig.from_json(json.dumps(document))


REMOVED = object()


def edited(document, path, value):
    document = place = copy.deepcopy(document)
    *parents, last = (int(key) if key.isdigit() else key for key in re.findall(r"\w+", path))
    for key in parents:
        place = place[key]
    if value is REMOVED:
        del place[last]
    else:
        place[last] = value
    return document


def paths_in(value, path=""):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            inner = f"{path}.{key}".lstrip(".") if isinstance(key, str) else f"{path}[{key}]"
            yield inner, part
            yield from paths_in(part, inner)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", VARIATIONS)
def test_a_config_comes_back_equal_and_plays_the_same(arguments):
    config = make_lady_bandit_guard(**arguments)
    assert_identical(played(restored(config)), played(config))
    started(restored(config)).set_state(started(config).get_state())


def test_every_game_comes_back_under_every_dynamics():
    for game in GAMES:
        for dynamics in DYNAMICS:
            config = make_game(game, **under(dynamics))
            seated = orbital.SingleAgentView(OrbitalGymEnv(config)).opponent_policy
            restored(replace(config, bandit_policy=seated))


@pytest.mark.slow
@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("game", GAMES)
def test_the_config_of_every_id_comes_back(game, version):
    original = operant.make(f"{game.title().replace('_', '')}-v{version}", 2)
    rebuilt = operant.make(restored(orbital.make_learnable(game) if version else make_game(game)), 2)
    assert_identical(original.reset(seed=0)[0], rebuilt.reset(seed=0)[0])
    rebuilt.copy_worlds(original, src=[0, 1])
    actions = np.full(original.action_space.shape, 0.1, np.float32)
    for _ in range(200):  # to the time limit, at which the versions' rules differ
        assert_identical(original.step(actions)[:4], rebuilt.step(actions)[:4])


def test_a_frame_follows_new_dynamics_only_if_it_did_before():
    for frame, after in (None, "eci"), ("rtn", "rtn"):
        config = restored(make_game("pursuit_evasion", action_frame=frame))
        assert replace(config, **under("j2_eci")).action_frame == after


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3))
def test_every_bit_of_a_number_is_kept(numbers):
    sampler = orbital.RelativeEllipse(along_track_drift_m_per_orbit=numbers)
    back = restored(ScenarioConfig(n_guards=3, n_bandits=3, ic_sampler=orbital.ICSpec(sampler, sampler)))
    assert [x.hex() for x in back.ic_sampler.guard_sampler.along_track_drift_m_per_orbit] == [x.hex() for x in numbers]


def parts_of(value):
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield value
        value = tuple(getattr(value, each.name) for each in dataclasses.fields(value))
    if isinstance(value, tuple):
        for part in value:
            yield from parts_of(part)


def fits_in_a_config(cls):
    if issubclass(cls, orbital.Game) or (cls in vars(sampling).values() and issubclass(cls, Checked)):
        return cls is not orbital.Game
    call = inspect.signature(cls.__call__).parameters.keys()
    is_planner = cls.__name__.endswith(("MPPIPolicy", "MCTSPolicy"))  # which holds an environment
    return ("agent_view" in call or "config" in call) and not is_planner


def test_every_built_in_class_has_a_json_form():
    """A new game, sampler, sensor, ending or policy belongs in `_files/schema.py` and in VARIATIONS."""
    public = [getattr(module, name) for module in (orbital, policies) for name in module.__all__]
    classes = {cls for cls in public if isinstance(cls, type) and fits_in_a_config(cls)}
    covered = {type(part) for arguments in VARIATIONS for part in parts_of(make_lady_bandit_guard(**arguments))}
    assert len(classes) > 30 and classes - covered == set()


def test_every_field_of_a_config_is_written():
    names = {each.name for each in dataclasses.fields(ScenarioConfig)} - {"_chosen_frame"}
    assert json.loads(ScenarioConfig().to_json()).keys() == {*names, "action_frame", "_format"}


def test_the_stored_sample_opens():
    assert ScenarioConfig.from_json((SAVED / "operant-1.json").read_text()) == sample()


@pytest.mark.parametrize("game", GAMES)
def test_orbitalgyms_defaults_are_ours_and_are_written_alike(game):
    assert ScenarioConfig.from_json((SAVED / f"orbitalgym-{game}.json").read_text()) == make_game(game)
    ours, original = dict(paths_in(json.loads(make_game(game).to_json()))), dict(paths_in(theirs(game)))
    assert ours.keys() - original.keys() <= {"_format", "game.refund_at_time_limit"}
    for path in ours.keys() & original.keys():
        assert isinstance(ours[path], dict) or ours[path] == ("inf" if original[path] == math.inf else original[path])


def test_only_orbitalgyms_drift_is_converted():
    document = edited(theirs(), "ic_sampler.guard_sampler.along_track_drift_m_per_orbit", 120)
    assert read(document).ic_sampler.guard_sampler.along_track_drift_m_per_orbit == -180
    assert read(document | {"_format": 1}).ic_sampler.guard_sampler.along_track_drift_m_per_orbit == 120
    assert "-0.0" not in read(document).to_json()


def test_an_orbit_may_be_given_by_its_elements():
    names = "semi_major_axis_m", "eccentricity", "inclination", "raan", "argument_of_perigee", "mean_anomaly"
    elements = dict(zip(names, (6_978_000, 0.002, 51.6, 30, 15, 5), strict=True))
    assert read(theirs() | {"reference_orbit": {"keplerian": elements}}).reference_orbit == INCLINED
    for name, value in ("eccentricity", 1), ("raan", "0"), ("as_degrees", "no"), ("perigee", 0), ("raan", REMOVED):
        with pytest.raises(ValueError, match=rf"reference_orbit\.keplerian\W+{name}"):
            read(theirs() | {"reference_orbit": {"keplerian": edited(elements, name, value)}})


def test_an_edit_of_the_game_reaches_its_reward_and_ending():
    assert read(edited(json.loads(make_lady_bandit_guard().to_json()), "game.catch_radius_m", 80)) == (
        make_lady_bandit_guard(catch_radius_m=80)
    )
    document = edited(theirs(), "game.catch_radius_m", 80)
    with pytest.raises(ValueError, match=r"reward_fn\.catch_radius_m is 50.0, but game\.catch_radius_m is 80"):
        read(document)
    del document["reward_fn"], document["termination_fn"]
    assert read(document) == make_lady_bandit_guard(catch_radius_m=80)


def test_an_ending_with_other_numbers_is_kept():
    ending = read(edited(theirs(), "termination_fn.catch_radius_m", 80)).termination_fn
    assert ending == orbital.LbgEventTermination(breach_radius_m=5, catch_radius_m=80)


def test_a_regulator_is_stored_as_its_gain():
    document = json.loads(ScenarioConfig(bandit_policy=LQR).to_json())
    assert document["bandit_policy"] == {
        **{"_key": "lqr_feedback", "gain": LQR.gain.tolist(), "max_dv_mps": 0.2, "to_origin": True},
        **{"n_vehicles": 0, "n_opponents": 1, "command_cls": None},
    }
    policy = pickle.loads(pickle.dumps(read(document).bandit_policy))
    assert isinstance(policy, policies.LQRFeedback) and policy == LQR and policy != replace(LQR, position_scale_m=31)
    assert replace(policy, max_dv_mps=1) == replace(LQR, max_dv_mps=1) != policy
    with pytest.raises((ValueError, TypeError), match="position_scale_m"):  # by Python's version
        replace(policy, position_scale_m=31)
    with pytest.raises(ValueError, match=r"bandit_policy\.gain must have shape \(3, 6\)"):
        read(edited(document, "bandit_policy.gain[2]", REMOVED))


def test_snapshots_tell_regulators_apart_and_older_ones_still_load():
    config = make_game("pursuit_evasion", bandit_policy=policies.JitteredPolicy(LQR))
    snapshot = started(config).get_state()
    started(config).set_state(snapshot | {"rules/bandit_policy": "9f28914f8a091770"})  # as 0.2.0 wrote it
    for other in replace(LQR, position_scale_m=31), replace(LQR, max_dv_mps=1), replace(LQR, to_origin=False):
        with pytest.raises(ValueError, match="bandit_policy"):
            started(restored(replace(config, bandit_policy=policies.JitteredPolicy(other)))).set_state(snapshot)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("attitude_dynamics_key", "rigid_body"),
        ("belief_dynamics", "hcw_rt"),
        ("guard_belief_updater", {"_key": "kf"}),
        ("bandit_action_components", ["impulsive_maneuver", "communicate"]),
        ("pointing_boresight_body", [0, 1, 0]),
        ("guard_params.slew_rate_rad_s", 0.1),
        ("ic_sampler.guard_sampler.attitude_sampler", {"_key": "uniform_attitude"}),
        ("guard_observation_fn.parameters.epsilon", 1e-3),
        ("guard_observation_fn._key", "conical_observation"),
        ("reward_fn.scope", "per_vehicle"),
        ("reward_fn.r_catch", 10),
        ("reward_fn.r_breach", 10),
        ("reward_fn._key", "zero_reward"),
        ("reward_fn._key", "distance_to_reference_orbit"),
        ("termination_fn._key", "pursuit_evasion_termination"),
        ("truth_dynamics", "astrojax_orbit"),
    ],
)
def test_what_operant_lacks_is_refused_by_name(path, value):
    with pytest.raises(ValueError, match=re.escape(path)):
        read(edited(theirs(), path, value))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("_format", 2),
        ("_format", True),
        ("dt", REMOVED),
        ("dt", "10"),
        ("dt", math.nan),
        ("n_guards", 10**30),
        ("n_guards", 1.5),
        ("seed", 0.5),
        ("guard_components", "rtn"),
        ("game._key", REMOVED),
        ("game.catch_radius_m", -1),
        ("game.repel_on_empty_tank", "false"),
        ("guard_params.isp_s", "inf"),
        ("reference_orbit.velocity_eci", REMOVED),
        ("reference_orbit.position_eci", [7e6, 0]),
        ("reference_orbit.position_eci[1]", False),
        ("ic_sampler.guard_sampler.phase_rad", [0, 1, 2]),
        ("ic_sampler.guard_sampler.mass_sampler.low_kg", None),
        ("ic_sampler.validators[0].scope", "all_pairs"),
        ("ic_sampler.validators[0].distance_m", REMOVED),
        ("bandit_observation_fn.parameters", REMOVED),
        ("bandit_observation_fn._observation_version", 2),
        ("guard_observation_fn.parameters.constituents[1].parameters.sensor_range_m", REMOVED),
        ("guard_policy.base.command_cls", "os.system"),
        ("bandit_policy.commit.slope_s", 0),
        ("bandit_policy.dt", 5),
        ("bandit_policy.t_hold_s", math.nan),
        ("termination_fn.terminations[1].max_distance_m", [1]),
    ],
)
def test_a_bad_value_is_refused_with_its_path(path, value):
    with pytest.raises(ValueError, match=re.escape(path)):
        read(edited(json.loads(sample().to_json()), path, value))


@pytest.mark.slow
def test_no_object_takes_an_unknown_field_and_no_place_takes_a_stray_object():
    document = json.loads(sample().to_json())
    for path, value in [("", document), *paths_in(document)]:
        if isinstance(value, dict):
            with pytest.raises(ValueError, match=re.escape(stray := f"{path}.colour".lstrip("."))):
                read(edited(document, stray, None))
        if path:
            with pytest.raises(ValueError, match=re.escape(path)):
                read(edited(document, path, {"_key": "this.s"}))
    assert "this" not in sys.modules


def test_a_misspelt_or_repeated_field_is_named():
    text = make_lady_bandit_guard().to_json()
    with pytest.raises(ValueError, match=r"game\.catch_radius: .*Did you mean 'catch_radius_m'"):
        ScenarioConfig.from_json(text.replace("catch_radius_m", "catch_radius"))
    with pytest.raises(ValueError, match=r"game\.dv_cost must be given once"):
        ScenarioConfig.from_json(text.replace('"dv_cost"', '"dv_cost": 1, "dv_cost"'))


def test_text_is_read_as_editors_save_it():
    text = sample().to_json().replace("\n", "\r\n")
    infinities = [text.replace('"inf"', spelling) for spelling in ("Infinity", '"Infinity"', '"Inf"')]
    with_points = json.dumps(json.loads(text, parse_int=float))
    for saved in "\ufeff" + text, text.encode("utf-8-sig"), text.encode("utf-16"), with_points, *infinities:
        assert ScenarioConfig.from_json(saved) == sample()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ('{\n"dt": 10,}', "line 2.*10,}"),
        ("// mine\n{}", "// mine"),
        ("scenario.json", "contents, and not its name"),
        (Path("scenario.json"), "read_text"),
        ("[]", "must be a JSON object"),
        ("{}", "n_guards, .* are missing"),
        (b"\xff\x00\xfe", "not valid JSON"),
        pytest.param("[" * 100_000, "nested", id="endless"),
        pytest.param(b"[" + b"{}," * 100_000, "at most 100,000 lists and objects", id="wide"),
        pytest.param("[" * 200 + "]" * 200, "nested", id="deep"),
        pytest.param(" " * (2**23 + 1), "at most 8,388,608", id="long"),
    ],
)
def test_what_is_no_config_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        ScenarioConfig.from_json(text)


@pytest.mark.slow
def test_the_limits_are_the_same_for_writing_and_reading():
    def nested(depth):
        return orbital.AnyOfTermination([nested(depth - 1)]) if depth else FAR

    document = json.loads(restored(ScenarioConfig(termination_fn=nested(24))).to_json())
    for ending, parts, message in (
        (nested(25), [document["termination_fn"]], "termination_fn must be nested at most 24 deep"),
        (orbital.AnyOfTermination([OWN_ENDING] * 10_000), [{"_key": "no_game_termination"}] * 10_000, "10,000 parts"),
    ):
        with pytest.raises(ValueError, match=message):
            ScenarioConfig(termination_fn=ending).to_json()
        with pytest.raises(ValueError, match=message):
            read(edited(document, "termination_fn.terminations", parts))


def mine(*arguments):
    return 0


@dataclasses.dataclass(frozen=True)
class Nearer(orbital.MaxDistanceTermination):
    pass


class Tuned(orbital.PursuitEvasion):
    pass


@pytest.mark.parametrize(
    ("arguments", "path"),
    [
        ({"reward_fn": mine}, "reward_fn"),
        ({"game": Tuned()}, "game"),
        ({"guard_policy": operant.batched(mine)}, "guard_policy"),
        ({"bandit_policy": policies.JitteredPolicy(mine)}, "bandit_policy.base"),
        ({"guard_observation_fn": orbital.CompositeObservation([GPS, mine])}, "guard_observation_fn.constituents[1]"),
        ({"termination_fn": orbital.AnyOfTermination([Nearer()])}, "termination_fn.terminations[0]"),
    ],
)
def test_a_users_code_is_refused_by_its_field(arguments, path):
    with pytest.raises(ValueError, match=f"^{re.escape(path)} cannot be saved"):
        ScenarioConfig(**arguments).to_json()
