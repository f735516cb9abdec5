"""Python rewards, endings, observations and opponents, and the built-in endings."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from orbital.scenarios import GAMES, SIDES, assert_identical, coasting, placed, scattered

import operant
from operant import orbital
from operant.orbital import (
    AnyOfTermination,
    LbgEventTermination,
    MaxDistanceTermination,
    MaxStepsOnly,
    Observation,
    OrbitalGymEnv,
    make_pursuit_evasion,
)
from operant.orbital.policies import JitteredPolicy, LeadInterceptPursuer
from operant.orbital.rollout import belief_rollout, episode_mask, rollout

from support import assert_same

PLAYERS = SIDES.map(lambda _: JitteredPolicy(LeadInterceptPursuer(0.4), 0.1))
STYLES = pytest.mark.parametrize(
    "style", [lambda f: f, lambda f: operant.batched(lambda *a: f(*a))], ids=["plain", "batched"]
)


@pytest.mark.slow
@STYLES
@pytest.mark.parametrize("game", GAMES)
def test_the_defaults_called_from_python_change_nothing(game, style):
    config = orbital.make_game(game, n_guards=2, n_bandits=3, ic_sampler=scattered(120), max_horizon_s=90)
    defaults = {name: getattr(config, name) for name in ("reward_fn", "termination_fn", "guard_observation_fn")}
    wrapped = replace(config, **{name: style(lambda *a, f=f: f(*a)) for name, f in defaults.items()})
    assert_identical(*(rollout(OrbitalGymEnv(each), PLAYERS, None, range(3), 11) for each in (config, wrapped)))
    both = [operant.make(each, 3, seed=1) for each in (config, wrapped)]
    assert_same(*(envs.reset() for envs in both))
    for actions in np.random.default_rng(0).normal(size=(11, 3, 6)):
        assert_same(*(envs.step(actions) for envs in both))


def by_vehicle(prev_state, actions, next_state, side, config, t):
    climb = next_state.fleet(side).rtn[..., 0] - prev_state.fleet(side).rtn[..., 0]
    return climb + 100 * actions.sides.get(side).dv[..., 1] + np.asarray(t)[..., None]


@STYLES
def test_rewards_by_vehicle(style):
    config = make_pursuit_evasion(n_guards=3, n_bandits=2, reward_fn=style(by_vehicle), max_horizon_s=40)
    env = OrbitalGymEnv(config)
    traj = rollout(env, PLAYERS, None, [0, 1, 2], 6)
    guards = traj.sides.guard
    expected = np.diff(traj.env_state.guards.rtn[:, :5, :, 0], axis=1) + 100 * guards.action.dv[:, :4, :, 1]
    assert_array_equal(guards.reward[:, :4], expected + 10 * np.arange(4)[:, None])
    assert traj.sides.bandit.reward.shape == (3, 6, 2) and not guards.reward[:, 4:].any()

    paid = env.step(1, env.reset(1)[0], coasting(env)).outputs.guard.reward
    side, vehicles = operant.make(config, 2, seed=[0, 1]), operant.make_multi(config, 2, seed=[0, 1])
    side.reset(), vehicles.reset()
    assert side.step(np.zeros((2, 9)))[1][1] == np.float32(paid.sum())
    rewards = vehicles.step(np.zeros((2, 5, 3)))[1]
    assert_array_equal([rewards[f"guard_{v}"][1] for v in range(3)], paid.astype(np.float32))


def steps_until_done(config, guards, bandits):
    env = OrbitalGymEnv(config)
    traj = rollout(
        env,
        SIDES.map(lambda _: orbital.policies.ZeroControl()),
        None,
        0,
        30,
        initial_state=placed(env, guards, bandits),
    )
    return episode_mask(traj).sum(), traj


@pytest.mark.parametrize(
    ("ending", "steps"),
    [
        (None, 1),
        (MaxStepsOnly(), 20),
        (lambda *_: False, 20),
        (MaxDistanceTermination(45), 5),
        (LbgEventTermination(5, escape_radius_m=25), 3),
        (AnyOfTermination([MaxDistanceTermination(65), AnyOfTermination([lambda prev, state, config, t: t == 60])]), 6),
        (AnyOfTermination([MaxDistanceTermination(35), lambda prev, state, config, t: t == 60]), 4),
        (lambda *arguments: AnyOfTermination([MaxDistanceTermination(75), MaxStepsOnly()])(*arguments), 8),
    ],
)
def test_an_ending_replaces_the_games_but_not_the_time_limit(ending, steps):
    config = make_pursuit_evasion(capture_distance_m=1e4, max_horizon_s=200, termination_fn=ending)
    played, traj = steps_until_done(config, [[0, 1]], [[0, 0, 6, 0, 0, 0.95]] if steps != 3 else [[0, 0, 6, 0, 0, 0.8]])
    assert played == steps
    assert traj.sides.guard.reward[:steps].all()


def test_a_custom_ending_leaves_the_rewards_alone():
    config = orbital.make_lady_bandit_guard(max_horizon_s=50)
    _, natural = steps_until_done(config, [[0, 500]], [[0, 900]])
    played, cut = steps_until_done(replace(config, termination_fn=lambda *a: a[3] == 20), [[0, 500]], [[900]])
    assert played == 2 and abs(cut.sides.guard.reward[1]) < 1  # the potential is not dropped
    assert natural.sides.guard.reward[4] == pytest.approx(50 * 400 / 300)


def test_an_event_ending_may_wait_for_the_games_counters():
    config = orbital.make_lady_bandit_guard(termination_fn=LbgEventTermination(5, 50, catch_dwell_steps=4))
    assert steps_until_done(config, [[0, 500]], [[0, 520]])[0] == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reward_fn": lambda *_: [1, 2, 3]}, r"reward_fn for the guards must have shape \(\) or \(2,\)"),
        ({"reward_fn": operant.batched(lambda *_: 1)}, r"must have shape \(4,\) or \(4, 2\)"),
        ({"reward_fn": lambda *_: np.nan}, "reward_fn for the guards is nan"),
        ({"termination_fn": lambda *_: None}, "termination_fn is None"),
        ({"termination_fn": lambda *_: 0.3}, "must return true or false"),
        ({"guard_observation_fn": lambda *_: np.zeros(3)}, "guard_observation_fn must be a tuple of one or more"),
        ({"guard_observation_fn": lambda *_: (Observation(np.zeros((2, 2, 1)), True),)}, r"shape \(2, 3, 1\)"),
        ({"bandit_policy": lambda *_: np.zeros((1, 3))}, r"bandit_policy must return \(command, policy_state\)"),
        (
            {"bandit_policy": lambda *_: ([[0, np.nan, 0]], None)},
            "bandit_policy's command must be finite, but vehicle 0",
        ),
        ({"bandit_policy": operant.batched(lambda *_: (np.zeros((1, 3)), 1))}, r"needs an init_state\(\)"),
    ],
)
def test_a_bad_result_names_its_function(arguments, message):
    with pytest.raises(ValueError, match=message):
        envs = operant.make(make_pursuit_evasion(n_guards=2, **arguments), 4)
        envs.reset()
        envs.step(np.zeros((4, 6)))


class Ramp:
    """Burns harder at each step of an episode."""

    def init_state(self):
        return {"steps": 0, "flag": np.zeros(2, bool)}

    def __call__(self, state, view, seed, t):
        dv = 0.01 * np.asarray(state["steps"])[..., None, None] * np.ones((1, 3))
        return dv, {"steps": state["steps"] + 1, "flag": ~state["flag"]}


@operant.batched
class BatchedRamp(Ramp):
    pass


def wordy_ramp(text, view, seed, t):
    assert type(seed) is int and view.shape == (12,)
    return np.full((1, 3), 0.01 * len(text or "")), (text or "") + "x"


@pytest.mark.parametrize("policy", [Ramp(), BatchedRamp(), wordy_ramp])
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_a_python_opponent_keeps_its_state_through_an_episode_only(policy, mode):
    burns, failing = [], []

    @operant.batched
    def spy(prev_state, actions, next_state, side, config, t):
        if failing:
            raise failing.pop()
        burns.append((prev_state.step, actions.sides.bandit.dv[:, 0, 0]))
        return t

    envs = operant.make(
        make_pursuit_evasion(bandit_policy=policy, reward_fn=spy, max_horizon_s=50), 3, autoreset_mode=mode
    )
    envs.reset(seed=0)
    for t in range(14):
        if t == 2:
            envs.reset_envs([1])
        if t == 3:  # a step that fails is undone, the policy's state with it
            failing.append(KeyError())
            with pytest.raises(KeyError):
                envs.step(np.zeros((3, 3)))
        envs.step(np.zeros((3, 3)))
    steps, dv = map(np.array, zip(*burns, strict=True))
    assert np.allclose(dv[steps < 5], 0.01 * steps[steps < 5]) and set(steps[8:, 1]) >= {0, 4}


def test_a_numeric_policy_state_is_in_snapshots():
    envs = operant.make(make_pursuit_evasion(bandit_policy=Ramp()), 2, seed=0)
    envs.reset()
    for _ in range(3):
        envs.step(np.zeros((2, 3)))
    twin = operant.make(make_pursuit_evasion(bandit_policy=Ramp()), 2)
    twin.engine.set_state(pickle.loads(pickle.dumps(envs.engine.get_state())))
    assert_same(twin.step(np.zeros((2, 3))), envs.step(np.zeros((2, 3))))


def test_a_policy_state_must_keep_its_form():
    class Drifting(Ramp):
        def __call__(self, state, view, seed, t):
            return np.zeros((1, 3)), state | {"steps": 0.5}

    envs = operant.make(make_pursuit_evasion(bandit_policy=Drifting()), 2)
    envs.reset()
    with pytest.raises(ValueError, match=r"'state.steps': 'int64\[\]'.* not .*'float64\[\]'"):
        envs.step(np.zeros((2, 3)))


def test_a_subclass_of_any_of_still_ends_episodes():
    class Mine(AnyOfTermination):
        pass

    config = make_pursuit_evasion(max_horizon_s=200, termination_fn=Mine([MaxDistanceTermination(45)]))
    assert steps_until_done(config, [[0, 1]], [[0, 0, 6, 0, 0, 0.95]])[0] == 5


def play_everywhere(wrap):
    """The results of every interface, with each kind of Python function passed through ``wrap``."""

    def policy(state, view, seed, t):
        view = view.mean if isinstance(view, orbital.KFBelief) else view
        return 1e-4 * np.reshape(view, (*np.shape(t), -1))[..., None, :3], state

    game = make_pursuit_evasion(max_horizon_s=30)
    names = "reward_fn", "termination_fn", "guard_observation_fn", "bandit_observation_fn"
    config = replace(game, bandit_policy=wrap(policy), **{name: wrap(getattr(game, name)) for name in names})
    env, players = OrbitalGymEnv(config), SIDES.map(lambda _: wrap(policy))
    view, stm = orbital.SingleAgentView(env), orbital.hcw_transition(env.mean_motion, 10)
    results = []
    for seed in 0, [0, 1]:
        state, outputs = env.reset(seed)
        results += [state, outputs, env.step(seed, state, coasting(env)), view.step(seed, state, np.ones((1, 3)), None)]
    beginnings = SIDES.map(lambda _: wrap(lambda config, state, seed: state.guards.rtn + 1))
    beliefs = SIDES.map(lambda _: wrap(orbital.KFFromTruthInitializer(env.layout, 1)))
    updaters = SIDES.map(lambda _: wrap(orbital.KFBeliefUpdater(stm, stm[:, 3:], np.eye(6))))
    results += [rollout(env, players, beginnings, [0, 1], 4)]
    results += [belief_rollout(env, players, beginnings, beliefs, updaters, [0, 1], 4)]
    envs = operant.make(config, 2, seed=0)
    return [*results, envs.reset()[0], *(envs.step(np.ones((2, 3)))[:4] for _ in range(5))]


@pytest.mark.slow
@STYLES
def test_a_function_may_keep_and_change_every_array_that_it_is_given(style):
    kept = []

    def overwrite(array):
        if isinstance(array, np.ndarray) and array.flags.writeable:
            array[...] = 1
            kept.append(array)

    def careless(function):
        def wrapped(*arguments):
            result = copy.deepcopy(function(*arguments))
            orbital.tree_map(overwrite, arguments)
            return result

        return style(wrapped)

    results = play_everywhere(careless)
    assert_identical(results, play_everywhere(lambda function: style(lambda *arguments: function(*arguments))))
    assert kept and all((array == 1).all() for array in kept)
