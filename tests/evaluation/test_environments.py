import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Counter, Recorder, idle, run, wobble
from python_envs import Late, Recycler

import operant
from operant.classic.cartpole import CartPole

from support import MODES, assert_same


class Described:
    def build_kernel(self, num_worlds, **params):
        return CartPole(num_worlds, **params)


FORMS = {
    "full id": lambda: "operant/CartPole-v1",
    "kernel": lambda: CartPole,
    "description": Described,
    "vector": lambda: operant.make("CartPole-v1", 64, seed=5),
    **{mode: lambda mode=mode: operant.make("CartPole-v1", 3, autoreset_mode=mode, copy=False) for mode in MODES},
    "make_vec": lambda: gym.make_vec("operant/CartPole-v1", 4),
    "vector factory": lambda: lambda: operant.make("CartPole-v1", 4),
    "gymnasium": lambda: gym.make("operant/CartPole-v1"),
    "factory": lambda: lambda: gym.make("operant/CartPole-v1"),
    "emulated": lambda: operant.emulate(lambda: gym.make("operant/CartPole-v1"), 3, copy=False),
    "workers": lambda: operant.emulate(lambda: gym.make("operant/CartPole-v1"), 4, workers=2),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_episodes_again_and_again(form):
    expected, env, kept = run(wobble, "CartPole-v1", episodes=9).episodes, FORMS[form](), []

    def keeping(observations):
        kept.append((observations, observations.copy()))
        return wobble(observations)

    assert run(keeping, env, episodes=9).episodes == expected
    assert run(wobble, env, episodes=9, close_env=True).episodes == expected
    assert all(np.array_equal(*pair) for pair in kept)


def test_an_id_of_gymnasiums_with_params():
    def right(observations):
        assert observations.dtype == np.int64 and observations.ndim == 1
        return np.full(len(observations), 2)

    params = {"desc": ["SFG"], "is_slippery": False}
    result = run(right, "gymnasium.envs.toy_text:FrozenLake-v1", episodes=3, params=params)
    assert (result.env, result.mean_reward, result.total_steps) == ("FrozenLake-v1", 1, 6)


def test_params_reach_a_kernel():
    result = run(idle, "Pendulum-v1", params={"g": 1.0})
    assert result.episodes == run(idle, operant.make("Pendulum-v1", g=1.0)).episodes
    assert result != run(idle, "Pendulum-v1") and result.env == "operant/Pendulum-v1"


def test_a_model_sees_nested_observations_as_the_environment_gave_them():
    run(operant.RandomModel(), Recycler, seeds=[3, 4], max_episode_steps=1, hooks=(hooks := Recorder()))
    for event in hooks.events:
        assert_same(event.observation, Recycler().reset(seed=event.seed)[0])


@pytest.mark.parametrize(
    ("episodes", "native", "small", "large"), [(1, 1, 1, 1), (20, 20, 20, 10), (5000, 2500, 64, 16)]
)
def test_the_default_batch_is_no_larger_than_it_can_fill(episodes, native, small, large):
    token = operant.CancelToken()
    token.cancel()
    for env, expected in (
        ("Pendulum-v1", native),
        (Counter, small),
        (lambda: Recycler(gym.spaces.Box(0, 1, (64, 64))), large),
    ):
        with pytest.raises(operant.RunCancelled):
            run(idle, env, episodes=episodes, hooks=(hooks := Recorder()), cancel=token)
        assert hooks.context.num_envs == expected


def closed(envs):
    envs.close()
    return envs


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "CartPol-v1", "Did you mean 'CartPole-v1'"),
        (lambda: 3, "env must be an id"),
        (lambda: dict, "env must make a Gymnasium"),
        (lambda: gym.make_vec("CartPole-v1", 2), "a function that makes one environment"),
        (lambda: gym.wrappers.vector.ClipReward(operant.make("CartPole-v1"), 0, 1), "unwrapped"),
        (lambda: operant.make("CartPole-v1", 2, half_length=[0.4, 0.5]), "differ in half_length"),
        (lambda: closed(operant.make("CartPole-v1")), "closed"),
        (lambda: closed(operant.emulate(Counter)), "closed"),
    ],
)
def test_an_environment_that_cannot_be_scored(make, message):
    with pytest.raises((TypeError, ValueError, operant.ClosedError), match=message):
        run(wobble, make(), hooks=(hooks := Recorder()))
    assert hooks.log == []


def test_each_agent_has_its_model_and_is_not_asked_once_it_has_left(probes):
    asked = []

    def leaving_at(step):
        def model(observations, context):
            asked.extend((row.agent, row.predict_index) for row in context if row.episode_id == 2)
            return context.predict_index == step

        return model

    models = {"ada": leaving_at(9), "zoe": leaving_at(1), "max": leaving_at(0)}
    result = run(models, probes.Party, episodes=3, num_envs=2, hooks=(hooks := Recorder()))
    assert result.mean_reward == result.episodes[2].reward == {"zoe": 2, "max": 2, "ada": 18}
    assert sorted(asked) == [*[("ada", step) for step in range(6)], ("max", 0), ("zoe", 0), ("zoe", 1)]
    assert (result.episodes[0].steps, result.episodes[0].end_reason) == (6, "env_limit")
    assert [list(event.action) for event in hooks.events[:6:2]] == [["zoe", "max", "ada"], ["zoe", "ada"], ["ada"]]
    assert run(models | {"ada": leaving_at(2)}, probes.Party).episodes[0].end_reason == "terminated"
    assert "Reward of ada" in str(result)
    with pytest.raises(ValueError, match=r"agents \['zoe', 'max', 'ada'\], but is a dict with the keys \['zoe'\]"):
        run({"zoe": idle}, probes.Party)


def test_a_game_gives_the_same_result_on_any_batch(probes):
    models = dict.fromkeys(["zoe", "max", "ada"], operant.RandomModel())
    one, *others = (run(models, probes.Party, episodes=50, num_envs=n) for n in (1, 7, 50))
    assert others == [one, one]
    assert not np.array_equal(2 * one.columns["reward"][:, 0], one.columns["reward"][:, 1])  # they draw apart


def test_a_pettingzoo_game_whose_agent_joins_late():
    def model(observations, context):
        asked.append((context.agent, observations[0, 0]))
        return np.ones(len(observations), int)

    for env in Late, Late():
        asked = []
        result = run(dict.fromkeys(Late.possible_agents, model), env, episodes=1)
        assert asked == [("zoe", 10), ("zoe", 11), ("ada", 31), ("zoe", 12)]
        assert result.mean_reward == {"zoe": 3, "max": 0, "ada": 3}
