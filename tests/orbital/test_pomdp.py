"""The flat state and ``POMDPAdapter``, against orbitalgym's numbers and against ``OrbitalGymEnv``."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from orbital.scenarios import DYNAMICS, GAMES, INCLINED, assert_identical, commands, placed, row, scattered, under

from operant import orbital
from operant.orbital import OrbitalGymEnv, POMDPAdapter, Side, flatten_observations, make_game

RECORDED = json.loads((Path(__file__).parent / "recordings/pomdp.json").read_text())


def adapter(game="lady_bandit_guard", action_repeat=1, discount=1.0, **arguments):
    return POMDPAdapter(OrbitalGymEnv(make_game(game, **arguments)), action_repeat, discount)


def random_action(model, rng, *batch):
    return 0.2 * rng.normal(size=(*batch, model.guard_action_flat_dim + model.bandit_action_flat_dim))


def as_commands(model, a):
    guard, bandit = np.split(a, [model.guard_action_flat_dim])
    return commands(model.env, *(dv.reshape(-1, model.action_dim_per_side) for dv in (guard, bandit)))


@pytest.mark.parametrize("case", RECORDED.values(), ids=RECORDED)
def test_it_gives_orbitalgyms_numbers(case):
    model = adapter(case["game"], case["action_repeat"], case["discount"], **case["arguments"])
    assert {name: getattr(model, name) for name in case["sizes"]} == case["sizes"]
    assert model.discount() == pytest.approx(case["discount"] ** case["action_repeat"], rel=1e-15)
    for step in case["steps"]:
        s_next, reward, done = model.step_with_termination(step["s"], step["a"], 0, Side.GUARD)
        triple = step["s"], step["a"], s_next
        found = s_next, reward, model.reward(*triple, "bandit"), model.observation(*triple, "bandit")
        for value, name in zip(found, ("next", "guard", "bandit", "observation"), strict=True):
            np.testing.assert_allclose(value, step[name], rtol=1e-12, atol=1e-8, err_msg=name)
        assert done == step["done"]


def test_the_flat_state_has_each_side_in_order_with_its_reserved_zeros():
    assert make_game("lady_bandit_guard").layout.flat_dim == 19
    parts = {"guard_components": ("mass", "eci"), "bandit_components": ("eci",)}
    env = OrbitalGymEnv(make_game("lady_bandit_guard", n_guards=2, truth_dynamics="j2_eci", **parts))
    state = env.reset([3, 4])[0]
    flat = env.layout.flatten(state.guards, state.bandits)
    guards, bandits = row(state.guards, 1), row(state.bandits, 1)
    arrays = guards.propellant_mass, guards.eci, guards.rtn, np.zeros(6), bandits.eci, bandits.rtn, np.zeros(3)
    np.testing.assert_array_equal(flat[1], np.concatenate(arrays, axis=None))
    assert_identical(env.layout.unflatten(flat), (state.guards, state.bandits))
    assert not np.shares_memory(env.layout.unflatten(flat)[0].eci, flat)


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_transitions_follow_the_environment_bit_for_bit(dynamics):
    settings = {"n_guards": 2, "ic_sampler": scattered(), "reference_orbit": INCLINED, **under(dynamics, mass=True)}
    model, rng = adapter(**settings), np.random.default_rng(0)
    state, s = model.env.reset(5)[0], model.initialstate(5)
    for _ in range(6):
        a = random_action(model, rng)
        result = model.env.step(0, state, as_commands(model, a))
        state, s_next = result.state, model.transition(s, a, 0)
        assert_identical(model.unpack(s_next), state)  # the reference orbit too
        for side in Side:
            assert model.reward(s, a, s_next, side) == model.step(s, a, 0, side)[1] == result.outputs.get(side).reward
        s = s_next


@pytest.mark.parametrize("game", GAMES)
def test_a_repeated_action_stops_with_the_episode_and_each_row_is_its_own_world(game):
    model, rng = adapter(game, 4, 0.9, max_horizon_s=60), np.random.default_rng(1)
    s, a = model.initialstate(range(4)), random_action(model, rng, 4)
    s[:, -3] = 0, 2, 3, 5
    s[:, -4] = 10 * s[:, -3]
    s_next, rewards, done = model.step_with_termination(s, a, 0, "bandit")
    assert s_next[:, -3].tolist() == [4, 6, 6, 6]
    assert done.tolist() == [False, True, True, True]
    for i, steps in enumerate([4, 4, 3, 1]):
        state, total = model.unpack(s[i]), 0
        for k in range(steps):
            result = model.env.step(0, state, as_commands(model, a[i]))
            state, total = result.state, total + 0.9**k * result.outputs.bandit.reward
        assert_identical(model.pack(state), s_next[i])
        assert rewards[i] == pytest.approx(total, rel=1e-14)
        assert_identical(model.step_with_termination(s[i], a[i], 0, "bandit"), (s_next[i], rewards[i], done[i]))
    assert_identical(model.reward(s, a, s, "bandit"), rewards)  # it does not read the next state


def test_a_catch_ends_a_repeated_action_and_is_paid_once():
    model = adapter(action_repeat=5, shaping_gain=0)
    s = model.pack(placed(model.env, [[0, 500]], [[0, 565, 0, 0, -1]]))
    s_next, reward, done = model.step_with_termination(s, np.zeros(6), 0, "guard")
    state = model.unpack(s_next)
    assert (reward, done, state.step, state.dwell_catch[0]) == (1000, True, 2, 1)


def test_one_state_goes_with_a_batch_of_actions_and_rewards_may_be_by_vehicle():
    def effort(before, actions, state, side, config, t):
        return -np.square(actions.sides.get(side).dv).sum(axis=-1)

    model = adapter("pursuit_evasion", 2, 0.5, n_guards=2, reward_fn=effort)
    s, a = model.initialstate(0), random_action(model, np.random.default_rng(0), 3)
    s_next, rewards = model.step(s, a, 0, "guard")
    np.testing.assert_allclose(rewards, -1.5 * np.square(a[:, :6]).reshape(3, 2, 3).sum(axis=-1), rtol=1e-14)
    assert_identical(s_next[2], model.transition(s, a[2], 0))


def test_a_single_step_scores_the_pair_that_it_is_given():
    model = adapter("pursuit_evasion")
    elsewhere = model.pack(placed(model.env, [[30, 0]], [[0, 40]]))
    assert model.reward(model.initialstate(0), np.zeros(6), elsewhere, "guard") == 50


def test_an_observations_noise_follows_its_seed():
    model, a = adapter(guard_observation_fn=orbital.OnboardGPSObservation()), np.full(6, 0.1)
    s = model.initialstate(0)
    s_next = model.transition(s, a, 0)
    seen = model.observation(s, a, s_next, "guard", seed=[0, 7])
    assert_identical(seen[0], model.observation(s, a, s_next, "guard"))
    result = model.env.step(7, model.unpack(s), as_commands(model, a))
    assert_identical(seen[1], flatten_observations(result.outputs.guard.obs))
    assert (seen[0, :6] != seen[1, :6]).all()


def test_an_observation_function_is_given_the_action():
    def burns(state, actions, side, config, seed, t):
        return (orbital.Observation(np.stack([actions.sides.guard.dv, actions.sides.bandit.dv], 1), np.ones((1, 2))),)

    model, a = adapter(guard_observation_fn=burns), np.arange(6.0)
    s = model.initialstate(0)
    assert_identical(model.observation(s, a, s, "guard"), a)


def test_an_environment_that_was_stored_without_components_in_its_layout_can_flatten():
    env = adapter().env
    env.layout = type(env.layout)(1, 1, 6)
    with pytest.raises(ValueError, match="config's own layout"):
        env.layout.unflatten(np.zeros(19))
    assert pickle.loads(pickle.dumps(env)).layout.flat_dim == 19


def test_it_survives_pickling():
    model = adapter(action_repeat=3, discount=0.9)
    arguments = model.initialstate(0), np.full(6, 0.1), 0, "guard"
    assert_identical(pickle.loads(pickle.dumps(model)).step(*arguments), model.step(*arguments))


@pytest.mark.parametrize(
    ("name", "value"),
    [("action_repeat", value) for value in (0, 1.5, True, "2")]
    + [("discount", value) for value in (0, 1.01, np.nan, None)],
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(ValueError, match=name):
        adapter(**{name: value})


@pytest.mark.parametrize(
    ("index", "value", "wanted"),
    [(0, np.nan, "finite"), (6, -1, "propellant"), (20, 1.5, "whole"), (20, 1e15, "10,000,000"), (21, -1, "whole")],
)
def test_a_bad_entry_of_a_state_is_named(index, value, wanted):
    model = adapter()
    s = model.initialstate(0)
    s[index] = value
    with pytest.raises(ValueError, match=rf"s\[{index}\] is .*{wanted}"):
        model.transition(s, np.zeros(6), 0)


def test_bad_shapes_are_refused():
    model = adapter()
    s, state = model.initialstate(0), model.env.reset(0)[0]
    for call, message in [
        (lambda: model.unpack(s[1:]), r"s must have shape \(23,\)"),
        (lambda: model.transition(s, np.zeros(3), 0), r"a must have shape \(6,\)"),
        (lambda: model.transition(s, np.full(6, np.inf), 0), r"a\[0\] is inf"),
        (lambda: model.transition([s, s], np.zeros((3, 6)), 0), "a must have a row for each of the 2 worlds"),
        (lambda: model.reward(s, np.zeros(6), s[:5], "guard"), "s_next must have shape"),
        (lambda: model.step(s, np.zeros(6), 0, "lady"), "side"),
        (lambda: model.pack(s), "state must be EnvState"),
        (lambda: model.layout.unflatten(s), r"vec must have shape \(19,\)"),
        (lambda: model.layout.flatten(state.bandits, state.guards), "guards.propellant_mass is missing"),
        (lambda: POMDPAdapter(model.env.config), "env must be OrbitalGymEnv"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
