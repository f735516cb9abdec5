"""What a result says of its environment, its model and each episode's final info."""

import dataclasses
import enum
import functools
import math
import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Counter, Recorder, balance, idle, raising, run

import operant
from operant import RunResult, orbital
from operant.classic.cartpole import CartPole
from operant.engine.internal import ENTRIES, look_up
from operant.evaluation._result.infos import join_infos
from operant.evaluation._result.plain import plain
from operant.orbital.policies import LeadInterceptPursuer
from operant.wrappers import FrameStack, Normalize

RANDOM = operant.RandomModel()
CART, PURSUIT = "operant/CartPole-v1", "operant/PursuitEvasion-v0"


def with_force():
    envs = operant.make("CartPole-v1", 2, gravity=[1.6, 1.6], max_episode_steps=9)
    envs.set_params(force=2.5)
    return envs


def heavy_pendulum():
    env = gym.make("Pendulum-v1")
    env.unwrapped.g = 20.0
    return env


def copies(result):
    return [RunResult.loads(result.to_json()), RunResult.loads(result.to_csv()), pickle.loads(pickle.dumps(result))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "given", "name", "params"),
    [
        (lambda: "CartPole-v1", {}, CART, {}),
        (lambda: CartPole, {"gravity": 9.8, "force": 3.3}, CART, {"force": 3.3}),
        (with_force, {}, CART, {"gravity": 1.6, "force": 2.5, "max_episode_steps": 9}),
        (lambda: gym.make(CART, gravity=2.5), {}, CART, {"gravity": 2.5}),
        (lambda: gym.make(CART, max_episode_steps=5), {}, CART, {"max_episode_steps": 5}),
        (lambda: gym.make_vec(CART, 2), {}, CART, {}),
        (lambda: FrameStack(CartPole, 4), {}, CART, {"wrappers": [{"class": "FrameStack", "size": 4}]}),
        (
            lambda: Normalize(FrameStack(CART, 2), observations=False),
            {},
            CART,
            {"wrappers": [{"class": "FrameStack", "size": 2}, {"class": "Normalize", "observations": False}]},
        ),
        (lambda: operant.make("MiniGrid-DoorKey-6x6-v0", 1), {}, "operant/MiniGrid-DoorKey-6x6-v0", {"size": 6}),
        (lambda: "operant/FrozenLake8x8-v1", {"map_name": "4x4"}, "operant/FrozenLake8x8-v1", {"map_name": "4x4"}),
        (orbital.make_sun_blocking, {}, "operant/SunBlocking-v0", {}),
        (lambda: orbital.make_pursuit_evasion(n_guards=2), {"dt": 5}, PURSUIT, {"n_guards": 2, "dt": 5}),
        (lambda: PURSUIT, {"controlled_side": "bandit"}, PURSUIT, {"controlled_side": "bandit"}),
        (lambda: operant.make(PURSUIT, 2, guard_isp_s=90), {}, PURSUIT, {"guard_isp_s": 90}),
        (lambda: look_up("HeatSeeker-v0").source, {}, "operant/HeatSeeker-v0", {}),
        (lambda: gym.spec("Pendulum-v1"), {"g": 3.5}, "Pendulum-v1", {"g": 3.5}),
        (heavy_pendulum, {}, "Pendulum-v1", {"g": 20}),
        (lambda: operant.emulate(lambda: gym.make("Pendulum-v1", g=1.5), 2), {}, "Pendulum-v1", {"g": 1.5}),
        (
            lambda: gym.wrappers.ClipReward(gym.make("Pendulum-v1"), -1, 0),
            {},
            "Pendulum-v1",
            {"wrappers": [{"class": "ClipReward", "min_reward": -1, "max_reward": 0}]},
        ),
        (lambda: lambda scale: gym.make("Pendulum-v1"), {"scale": math.inf}, "Pendulum-v1", {"scale": math.inf}),
    ],
)
def test_a_result_names_its_task(make, given, name, params):
    result = run(RANDOM, make(), params=given, max_episode_steps=2)
    for each in result, *copies(result):
        assert (each.env, each.params, each.operant_version) == (name, params, operant.__version__)


def test_a_registered_variant_shows_what_it_varies(monkeypatch):
    monkeypatch.setitem(ENTRIES, "operant/Moon-v0", dataclasses.replace(look_up(CART), params={"gravity": 1.6}))
    for env in "Moon-v0", operant.make("Moon-v0", 1):
        result = run(RANDOM, env)
        assert (result.env, result.params) == ("operant/Moon-v0", {"gravity": 1.6})
    assert "Parameters   gravity=1.6\nModel        RandomModel" in str(result)
    assert run(RANDOM, "Moon-v0", params={"gravity": 9.8}).params == {"gravity": 9.8}


def test_descriptions_show_their_settings():
    task = dataclasses.replace(look_up("HeatSeeker-v0").source, warmup=3)
    result = run(RANDOM, task, max_episode_steps=1)
    assert (result.env, result.params["warmup"], result.params["lattice"]["space"]["rows"]) == ("LatticeTask", 3, 16)
    config = orbital.make_pursuit_evasion(bandit_policy=LeadInterceptPursuer(max_dv_mps=0.25))
    (policy,) = run(RANDOM, config, max_episode_steps=1).params.values()
    assert (policy["class"], policy["max_dv_mps"]) == ("LeadInterceptPursuer", 0.25)


def test_emulated_worlds_that_differ_have_a_value_each():
    gravities = iter([1.0, 2.0])
    envs = operant.emulate(lambda: gym.make("Pendulum-v1", g=next(gravities)), 2)
    assert run(idle, envs, max_episode_steps=1).params == {"g": {"by world": [1, 2]}}


def test_a_password_is_not_recorded():
    result = run(idle, lambda api_key: gym.make("Pendulum-v1"), params={"api_key": "1234"}, max_episode_steps=1)
    assert result.params == {"api_key": "<hidden>"}


class Pusher:
    def __init__(self, side, memory):
        self.side, self.memory = side, memory

    def __call__(self, observations):
        return np.full(len(observations), self.side)


def push(observations, side):
    return np.full(len(observations), side)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (balance, "balance"),
        (operant.Model(balance), "balance"),
        (operant.RandomModel, "RandomModel"),
        (Pusher(1, object()), "Pusher(side=1)"),
        (Pusher(0, "a password").__call__, "Pusher(side=0).__call__"),
        (functools.partial(push, side=1), "push(side=1)"),
    ],
)
def test_a_result_names_its_model(model, name):
    assert {each.model for each in copies(run(model, CART))} == {name}


def test_policies_are_told_apart_by_their_weights():
    envs = operant.make(CART, 1)
    spaces = envs.single_observation_space, envs.single_action_space
    first, again, other = (run(operant.Policy(*spaces, hidden=(4,), seed=seed), envs).model for seed in (0, 0, 1))
    assert first == again != other and first.startswith("Policy(hidden=(4,)")


def test_each_agent_has_its_model():
    def coast(observations):
        return np.zeros((len(observations), 3))

    result = run({"guard_0": coast, "bandit_0": RANDOM}, operant.parallel_env(PURSUIT, max_horizon_s=10))
    for each in copies(result):
        assert each.model == {"guard_0": "coast", "bandit_0": "RandomModel"}
        assert each.success_rate == {"guard_0": 1, "bandit_0": 0}


@pytest.mark.parametrize(
    ("env", "params"), [("operant/Taxi-v4", {}), ("LadyBanditGuard-v0", {"catch_radius_m": 1990, "action_bound": 0.5})]
)
def test_final_infos_are_the_last_steps_on_every_path(env, params):
    envs = operant.make(env, 1, **params)
    policy = operant.Policy(envs.single_observation_space, envs.single_action_space, hidden=(4,), seed=0)
    play = functools.partial(run, policy, env, episodes=7, max_episode_steps=9, params=params)
    ahead, stepped = play(num_envs=3), play(hooks=(hooks := Recorder()))
    last = {event.episode: event.info for event in hooks.events}
    expected = [{key: np.asarray(value).tolist() for key, value in last[k].items()} for k in range(7)]
    for result in stepped, ahead, *copies(ahead):
        assert [episode.final_info for episode in result.episodes] == expected
        assert {key: values.dtype for key, values in result.final_info.items()} == {
            key: values.dtype for key, values in stepped.final_info.items()
        }


class Colour(enum.Enum):
    RED = "red"


class Hostile:
    def __repr__(self):
        raise RuntimeError


def awkward_values():
    loop = [1]
    loop.append(loop)
    return {
        "loop": (loop, [1, "..."]),
        "_loop": (False, False),
        "lock": (threading.Lock(), "<lock>"),
        "hostile": (Hostile(), "<Hostile>"),
        "enum": (Colour.RED, "red"),
        "big": (10**30, 10**30),
        "bytes": (b"\xff", "b'\\xff'"),
        "none": (None, None),
        "set": ({2, 1}, [1, 2]),
        "keys": ([{1: "a", "1": "b", "$": -math.inf}], [{"1": "a", "1'": "b", "$": -math.inf}]),
        "text": ("=1+1,\x1b[2J;#\n\ud800", "=1+1,\x1b[2J;#\n\ud800"),
        "long": ("x" * 200_000, "x" * 200_000),
        "nested": ({"a": {"b": np.arange(2)}}, {"a": {"b": [0, 1]}}),
        "image": (np.zeros((99, 99), np.uint8), "<uint8 array of shape (99, 99) "),
    }


def test_awkward_values_never_fail_a_run_or_a_save():
    values = awkward_values()
    result = run(idle, lambda: Counter(info=lambda seed, step: {key: values[key][0] for key in values}), seeds=[1])
    for each in result, *copies(result):
        info = each.episodes[0].final_info
        assert info.pop("image").startswith(values["image"][1])
        assert info == {key: values[key][1] for key in info} and len(info) == len(values) - 1


def test_a_value_that_could_never_be_written_out_is_cut():
    shared = [0]
    for _ in range(12):
        shared = [shared] * 9
    assert "<list of 9 items>" in str(plain(shared))


def uneven(seed, step):
    return [{"a": 1, "b": 0.5}, {"a": "one"}, {}][seed - 1]


def test_keys_and_types_may_differ_between_episodes():
    result = run(idle, lambda: Counter(info=uneven), seeds=[1, 2, 3], num_envs=1)
    for each in result, *copies(result):
        assert [episode.final_info for episode in each.episodes] == [uneven(seed, 0) for seed in (1, 2, 3)]
        assert each.final_info["b"].tolist() == [0.5, None, None]
    shards = [run(idle, lambda: Counter(info=uneven), seeds=[seed]).info_columns for seed in (1, 2, 3)]
    joined = join_infos(shards, [1, 1, 1])
    assert {key: column.masked().tolist() for key, column in joined.items()} == {
        key: column.tolist() for key, column in result.final_info.items()
    }


@pytest.mark.parametrize("num_envs", [1, 4])
def test_integers_among_floats_are_floats_on_any_batch(num_envs):
    class Bonus(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            self.bonus = 0.5 if seed % 2 else 0
            return 0, {}

        def step(self, action):
            return 0, 0.0, True, False, {"bonus": self.bonus}

    bonus = run(RANDOM, Bonus, episodes=4, num_envs=num_envs).final_info["bonus"]
    assert bonus.dtype == np.float64 and bonus.tolist() == [0, 0.5, 0, 0.5]


def test_a_partial_result_has_the_infos_of_its_episodes():
    hooks = Recorder(react=raising(ZeroDivisionError, ("episode_end", 2)))
    with pytest.raises(ZeroDivisionError) as caught:
        run(idle, lambda: Counter(info=lambda seed, step: {"age": step}), seeds=[1, 5, 2], hooks=hooks)
    assert caught.value.partial_result.final_info["age"].tolist() == [1, 2]


def test_an_older_pickle_of_an_episode_has_no_final_info():
    episode = run(balance, CART, max_episode_steps=1).episodes[0]
    older = object.__new__(type(episode))
    older.__setstate__(episode.__getstate__()[:-1])
    assert older == episode and older.final_info == {}


@pytest.mark.parametrize(("action", "rate"), [(2, 1), (0, 0)])
def test_minigrid_has_a_success_rate_and_an_empty_info(action, rate):
    actions = iter([2, 2, 1, 2, action])
    result = run(lambda observations: [next(actions)], "operant/MiniGrid-Empty-5x5-v0", max_episode_steps=5)
    assert (result.success_rate, result.final_info) == (rate, {})
