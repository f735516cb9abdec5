import copy
import dataclasses
import enum
import functools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from learning.small_runs import (
    SAMPLE,
    SAMPLES,
    SMALL,
    UPDATE,
    Doors,
    Unequal,
    assert_same_policy,
    assert_same_run,
    stop_at,
    train,
)
from python_envs import Musical, cartpole

import operant
from operant.classic.cartpole import CartPole
from operant.learning import NotFiniteError, Settings, _settings
from operant.learning.internal import load_policies

from support import assert_same, named_in


def test_the_result():
    result = train(steps=2 * UPDATE + 1, params={"gravity": 5})
    assert (result.steps, type(result.settings), result.settings.seed) == (3 * UPDATE, Settings, 0)
    assert result.seconds > 0
    assert_same(result.history["steps"], np.int64([64, 128, 192]))
    names = "steps episodes mean_return mean_length policy_loss value_loss entropy approx_kl"
    assert {name: len(column) for name, column in result.history.items()} == dict.fromkeys(names.split(), 3)
    assert result.policy.trained_on == {
        "environment": "CartPole-v1",
        "params": {"gravity": 5},
        "settings": {**result.settings, "hidden": [8]},
        "agents": ["agent_0"],
        "steps": 192,
        "operant_version": operant.__version__,
    }
    assert_same_run(result, operant.train("CartPole-v1", params={"gravity": 5}, **result.settings))


def test_every_form_of_a_native_environment_gives_the_same_weights():
    envs = operant.make("CartPole-v1", 8, gravity=5)
    first = train(params={"gravity": 5})
    assert_same_policy(first.policy, train(CartPole, params={"gravity": 5}).policy)
    assert_same_policy(first.policy, train(envs, num_envs=None, threads=2).policy)
    envs.step(np.zeros(8, int))  # it is still open
    assert (first.policy.parameters["action.weight"] != train().policy.parameters["action.weight"]).any()


def test_every_form_of_a_python_environment_gives_the_same_weights():
    params = {"is_slippery": False}
    lake = functools.partial(gym.make, "FrozenLake-v1")
    first = train("gymnasium:FrozenLake-v1", params=params)
    assert first.policy.trained_on["environment"] == "FrozenLake-v1"
    assert_same_run(first, train(lake, params=params))
    assert_same_run(first, train([lake] * 8, params=params, num_envs=None))
    assert_same_policy(first.policy, train(operant.emulate(lambda: lake(**params), 8), num_envs=None).policy)
    assert (first.history["entropy"] != train(lake).history["entropy"]).any()


@pytest.mark.parametrize("fails", [False, True])
def test_it_closes_what_it_built_and_nothing_else(fails):
    def closed_after(make_env):
        log = []
        try:
            train(make_env(lambda: Doors(log=log)), callback=lambda state: 1 / (not fails))
        except ZeroDivisionError:
            assert fails
        return log.count("closed")

    kept = []
    assert closed_after(lambda env_fn: env_fn) == 8
    assert closed_after(lambda env_fn: kept.append(operant.emulate(env_fn, 8)) or kept[0]) == 0


def test_agents_share_a_policy_where_their_spaces_are_equal():
    shared = train(Musical)
    assert shared.policy.agents == ("zoe", "max", "ada")
    assert {"mean_return/zoe", "mean_return/ada"} < set(shared.history)
    first, second, third = train(Unequal).policy.values()
    assert first is second
    assert (first.action_space.n, third.action_space.n) == (3, 2)


@pytest.mark.slow
@pytest.mark.parametrize("game", [Musical, Unequal])
@pytest.mark.parametrize(
    ("names", "stored"),
    [
        ([("red", 0), ("red", 1), ("blue", 0)], ["('red', 0)", "('red', 1)", "('blue', 0)"]),
        (list(enum.Enum("Seat", "A B C")), ["Seat.A", "Seat.B", "Seat.C"]),
        (list(enum.Enum("Seat", {"A": "a", "B": "b", "C": "c"}, type=str)), ["a", "b", "c"]),
        ([b"a", b"b", 0.5], ["b'a'", "b'b'", "0.5"]),
    ],
)
def test_agents_may_have_names_of_any_type(game, names, stored, tmp_path):
    class Renamed(game):
        possible_agents = names

        def action_space(self, agent):
            return Discrete(2 if game is Musical or agent == names[2] else 3)

    result = train(Renamed, output=tmp_path)
    assert list(result.history)[-3:] == [f"mean_return/{name}" for name in stored]
    policy = result.policy
    first = policy if game is Musical else policy[names[0]]
    assert list(first.agents) == stored[: len(first.agents)] and len(first.agents) > 1
    rows = np.float32(np.arange(99)[:, None])
    assert_same(first.sample(rows, 0, agent=names[1]), first.sample(rows, 0, agent=1))
    loaded, envs = load_policies(tmp_path), operant.emulate(Renamed, 2)
    score = operant.run(policy, Renamed)
    assert operant.run(loaded, Renamed).mean_reward == score.mean_reward
    for text in score.to_json(), score.to_csv():
        assert operant.RunResult.loads(text).mean_reward == dict(zip(stored, score.mean_reward.values(), strict=True))
    envs.reset()
    assert list(operant.collect(envs, loaded, 2)) == names


@pytest.mark.slow
def test_spreading_endless_python_episodes_costs_a_small_part_of_the_run():
    class Counted(Doors):
        calls = 0

        def step(self, action):
            Counted.calls += 1
            return super().step(action)

    steps = 32 * 10_000
    train(functools.partial(Counted, length=None), num_envs=32, steps=steps, callback=lambda state: True)
    assert 0.05 * steps < Counted.calls < 0.1 * steps


@pytest.mark.slow
def test_spreading_a_python_game_counts_every_agent():
    class Counted(Musical):
        steps = 0

        def step(self, actions):
            Counted.steps += len(actions)
            return super().step(actions)

    steps = 32 * 10_000
    train(functools.partial(Counted, stays=(0, 0, 0)), num_envs=32, steps=steps, callback=lambda state: True)
    assert 0.05 * steps < Counted.steps < 0.1 * steps


def test_names_that_are_stored_alike_are_refused():
    class Renamed(Musical):
        possible_agents = [1, "x", "1"]

    with pytest.raises(operant.ConfigError, match="names must differ as text"):
        train(Renamed)


def test_a_kernels_path_is_refused_with_advice():
    with pytest.raises(operant.ConfigError, match="load_kernel"):
        train("maze.pyx")


def test_a_preset_is_for_its_id_and_can_be_ignored(monkeypatch):
    monkeypatch.setattr(_settings, "_presets", lambda: {"operant/CartPole-v1": {"clip": 0.123, "epochs": 7}})
    assert (train().settings.clip, train().settings.epochs) == (0.123, 1)
    assert train(preset=False).settings.clip == train(CartPole).settings.clip == Settings().clip


def test_the_callback_sees_each_update_and_may_keep_it():
    states = []
    result = train(callback=states.append)
    assert [state.steps for state in states] == result.history["steps"].tolist()
    assert [state.metrics["entropy"] for state in states] == result.history["entropy"].tolist()
    assert (states[0].settings, states[0].envs.num_envs) == (result.settings, 8)
    stopped = train(callback=stop_at(np.int64(2 * UPDATE)))
    assert (stopped.steps, states[1].policy.trained_on["steps"]) == (2 * UPDATE, 2 * UPDATE)
    assert_same_policy(states[1].policy, stopped.policy)
    assert_same_run(result, train(callback=lambda state: state.policy))  # looking is free
    with pytest.raises(dataclasses.FrozenInstanceError):
        states[0].steps = 0


@pytest.mark.parametrize(
    "answer", [True, np.True_, np.array(True), 1, 12, 0.7, np.float64(1), "stop", [True], np.False_]
)
def test_only_true_stops_a_run(answer):
    stops = np.asarray(answer).dtype == bool and np.ndim(answer) == 0 and answer
    assert train(callback=lambda state: answer).steps == (UPDATE if stops else SMALL["steps"])


def test_training_goes_on_from_weights_that_the_callback_writes():
    def write(state):
        if state.steps == UPDATE:
            state.policy.parameters["action.bias"] = [0, 50]

    result = train(callback=write)
    assert result.policy.parameters["action.bias"][1] > 49
    assert result.history["entropy"][1] < 1e-6 < result.history["entropy"][0]


def test_a_reward_that_is_not_finite_is_named():
    with pytest.raises(NotFiniteError, match="reward in world 0 is nan"):
        train(Doors, params={"reward": lambda: np.nan})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ({"env": 3}, "a registered id"),
        ({"env": cartpole()}, "pass a function that makes it"),
        ({"env": []}, "env_fn must be"),
        ({"env": [cartpole] * 3}, "a list of 8"),
        ({"env": operant.make("CartPole-v1", 3)}, "already made, so it cannot take num_envs=8"),
        ({"env": operant.make("CartPole-v1", 8), "params": {"gravity": 1}}, "cannot take gravity"),
        ({"learning_rat": 0.1}, "Did you mean 'learning_rate'"),
        ({"gravity": 1}, "unknown setting 'gravity'"),
        ({"steps": 0}, "steps must be"),
        ({"seed": "1"}, "seed must be"),
        ({"threads": 0}, "threads must be"),
        ({"env": cartpole, "threads": 1.5}, "threads must be"),
        ({"params": [("gravity", 1)]}, "params must be a dict"),
        ({"params": {1: 1}}, "a name in params"),
        ({"params": {"gravty": 1}}, "Did you mean 'gravity'"),
        ({"params": {"seed": 1}}, "must not include 'seed'"),
        ({"callback": 3}, "callback must be"),
        ({"preset": "no"}, "preset must be"),
        ({"tensorboard": "logs"}, "tensorboard must be"),
        ({"tensorboard": True, "output": None}, "no output folder"),
        ({"output": 3}, "output must be"),
        ({"output": ""}, "output must be"),
        ({"resume": True}, "resume must be"),
        ({"resume": "nowhere"}, "cannot resume 'nowhere'"),
        ({"resume": "."}, "has no checkpoint.safetensors"),
    ],
)
def test_a_bad_argument_is_refused_by_name_and_leaves_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(operant.ConfigError, match=message):
        train(**{"output": "runs/new", **arguments})
    assert not list(tmp_path.iterdir())


def test_arguments_that_are_not_json_are_recorded_by_name():
    def pay():
        return 1.0

    described = train(Doors, params={"reward": pay, "length": np.int64(3), "log": [0] * 1000}).policy.trained_on
    assert described["params"] == {"reward": "<pay>", "length": 3, "log": "<list>"}


def test_a_result_pickles_by_public_names_and_a_stored_one_opens():
    result = train()
    assert_same_run(result, copy.deepcopy(result))
    assert not [name for name in named_in(pickle.dumps(result)) if name.startswith("operant.learning._")]
    stored = pickle.loads((SAMPLES / "train-result.pickle").read_bytes())
    assert (stored.steps, stored.settings.seed, len(stored.history["steps"])) == (SMALL["steps"], SAMPLE["seed"], 6)
    assert stored.policy(np.zeros((3, 4), np.float32)).shape == (3,)


def test_equal_settings_have_equal_hashes():
    first, second = ({"image": True, "fuel": False}, {"fuel": False, "image": True})
    assert len({Settings(categorical=first), Settings(categorical=second), Settings(), Settings()}) == 2
