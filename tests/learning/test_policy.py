import re
import threading

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Graph, MultiBinary, MultiDiscrete, Text, Tuple
from policies import outputs_of, scrambled
from scipy import special, stats

import operant
from operant import Policy
from operant.learning import NotFiniteError

from support import assert_same

SEEN, FREE = Box(-9, 9, (3,)), Box(-np.inf, np.inf, (5,))
ROWS = np.random.default_rng(0).normal(0, 2, (203, 3)).astype(np.float32)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("hidden", [(), (1,), (64, 64), (7, 17, 33), (100, 41, 57)])
def test_the_network_is_the_plain_one(hidden, activation):
    policy = scrambled(SEEN, FREE, hidden, activation=activation)
    actions = policy(ROWS)
    assert actions.dtype == np.float32
    np.testing.assert_allclose(actions, outputs_of(policy, ROWS)[0], atol=2e-6)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"])
def test_numbers_of_every_dtype(dtype):
    space = Box(0, 1 if dtype == "?" else 100, (2, 3), np.dtype(dtype).type)
    rows = (np.random.default_rng(0).random((70, 2, 3)) * 3 - 1.5 * (dtype[0] in "fi")).astype(dtype)
    rows[0] = 1e-6  # a subnormal float16
    policy = scrambled(space, FREE, (8,))
    np.testing.assert_allclose(policy(rows), outputs_of(policy, rows.reshape(70, 6))[0], atol=2e-6)


def test_floats_are_centred_in_their_own_precision():
    policy = Policy(Box(0, 2e9, (1,), np.float64), FREE)
    policy.statistics["input_mean"] = 1e9
    assert_same(policy(1e9 + np.array([[0.0], [1]])), Policy(Box(0, 1, (1,)), FREE)([[0], [1]]))


@pytest.mark.parametrize("hidden", [(), (10, 6)])
def test_nested_observations_with_categories_and_agents(hidden):
    cells = Box(np.array([0, 0, 0]), np.array([3, 1, 200]), dtype=np.uint8)  # only the first is categorical
    space = Dict({"a": Discrete(4, start=-1), "b": Tuple((SEEN, cells)), "c": MultiDiscrete([2, 3])})
    policy = scrambled(space, FREE, hidden, agents=["x", "y"])
    assert len(policy.parameters["embedding"]) == 4 + 4 + 5 + 2
    random = np.random.default_rng(1)
    a, b, c, who = (random.integers(0, n, (203, np.size(n))) for n in (4, [4, 2, 5], [2, 3], 2))
    nested = {"a": a[:, 0] - 1, "b": (ROWS, b), "c": c}
    chosen = np.hstack([a, 4 + b[:, :1], np.add(c, [8, 10]), 13 + who])
    actions = policy(nested, agent=who[:, 0])
    np.testing.assert_allclose(actions, outputs_of(policy, np.hstack([ROWS, b[:, 1:]]), chosen)[0], atol=3e-6)
    assert_same(policy(nested, agent="y")[who[:, 0] == 1], actions[who[:, 0] == 1])


def test_text_and_nested_actions():
    played = Dict({"turn": Discrete(3, start=1), "push": Box(-1, 1, (2,))})
    policy = scrambled(Text(4), played)
    policy.statistics["input_deviation"] = 100
    actions = policy(["ab", "abcd"])
    assert_same(actions, policy([[97, 98, 0, 0], [97, 98, 99, 100]]))
    assert policy("ab") in played
    with pytest.raises(operant.ArgumentError, match="at most 4 characters long"):
        policy(["abcde"])


@pytest.mark.parametrize(
    "space",
    [
        Discrete(5, start=-2),
        MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-3, 0]]),
        MultiBinary((2, 2)),
        Box(-3, 4, (2,), np.int16),
        Box(-0.01, 0.02, (2, 2)),
        Box(1e9, 1e9 + 1, (), np.float64),
        Box(np.float32([0, 2, -np.inf]), np.float32([np.inf, 2, 3e38])),
    ],
    ids=str,
)
def test_actions_are_in_the_space_and_rows_are_independent(space):
    policy = scrambled(SEEN, space)
    policy.parameters["action.weight"] *= 20
    modes, draws = policy(ROWS), policy.sample(ROWS, range(203))
    for actions in modes, draws:
        assert actions.dtype == space.dtype and len(np.unique(actions, axis=0)) > 1
        assert all(np.asarray(action) in space for action in actions)
    for rows in slice(7, 8), slice(3, 70), slice(None, None, -3), slice(0, 0):
        assert_same(policy(ROWS[rows]), modes[rows])
        assert_same(policy.sample(ROWS[rows], range(203)[rows]), draws[rows])
    assert_same(policy(ROWS[9]), modes[9])


def constant(space, outputs):
    policy = Policy(SEEN, space, ())
    policy.parameters.update({"action.weight": 0, "action.bias": outputs})
    return policy


def test_draws_follow_the_distribution():
    rows, odds = np.zeros((100_000, 3)), np.array([0.2, 0.8, 0.1, 0.3, 0.6])
    pairs = constant(MultiDiscrete([2, 3]), np.log(odds) + 7).sample(rows, 0)
    assert stats.chisquare(np.bincount(pairs @ [3, 1]), 1e5 * np.outer(odds[:2], odds[2:]).ravel()).pvalue > 1e-3
    bits = constant(MultiBinary(2), special.logit([0.2, 0.9])).sample(rows, 0)
    assert stats.chisquare(np.bincount(bits @ [2, 1]), 1e5 * np.outer([0.8, 0.2], [0.1, 0.9]).ravel()).pvalue > 1e-3
    policy = constant(Box(0, 20, (2,)), [0.1, -0.2])
    policy.parameters["log_deviation"] = np.log([0.05, 0.1])
    reals = policy.sample(rows, 0)
    assert min(stats.kstest(reals[:, k], stats.norm(*p).cdf).pvalue for k, p in enumerate([(11, 0.5), (8, 1)])) > 1e-3
    assert abs(np.corrcoef(reals.T)[0, 1]) < 0.015


def test_the_deviation_is_bounded():
    policy = constant(FREE, 0)
    policy.parameters["log_deviation"] = [-1e4, -5, 0, 3, 1e4]
    np.testing.assert_allclose(policy.sample(np.zeros((20_000, 3)), 0).std(0), np.exp([-5, -5, 0, 0, 0]), rtol=0.03)


def test_a_masked_action_is_never_played():
    policy, rows = constant(MultiDiscrete([4, 2]), [1e30, 0, 0, 500, 0, 9]), np.zeros((5000, 3))
    mask = np.tile(np.int8([0, 1, 1, 0, 0, 0]), (5000, 1))  # the second part allows nothing, and so is free
    assert np.unique(policy(rows, mask), axis=0).tolist() == [[1, 1]]
    draws = policy.sample(rows, 0, mask)
    assert set(draws[:, 0]) == {1, 2} and draws[:, 1].mean() > 0.99
    assert_same(policy.sample(rows, 0, (mask[:, :4], mask[:, 4:])), draws)


def test_an_observations_mask_is_the_default():
    policy = scrambled(Dict({"action_mask": MultiBinary(3), "x": SEEN}), Discrete(3))
    only = np.arange(203) % 3
    seen = {"action_mask": np.eye(3)[only], "x": ROWS}
    assert_same([policy(seen), policy.sample(seen, 1), policy(seen, np.eye(3)[2 - only])], [only, only, 2 - only])


def test_the_seed_sets_the_weights_and_nothing_else():
    first, same, other = (Policy(SEEN, FREE, seed=seed) for seed in (1, 1, 2))
    assert_same(first.parameters, same.parameters)
    assert not np.array_equal(first(ROWS), other(ROWS))
    other.parameters.update(first.parameters)
    assert_same(other.sample(ROWS, 4), first.sample(ROWS, 4))
    assert not np.array_equal(first.sample(ROWS, None), first.sample(ROWS, None))


def test_the_first_weights_are_orthogonal():
    first, second = (Policy(SEEN, FREE, (40, 24)).parameters[f"layers.{k}.weight"] for k in (0, 1))
    np.testing.assert_allclose(first.T @ first, 40 / 3 * np.eye(3), atol=1e-5)
    np.testing.assert_allclose(second @ second.T, 2 * np.eye(24), atol=1e-5)


def test_changes_to_the_weights_take_effect_or_are_refused():
    policy = constant(Discrete(3), [0, 1, 0])
    policy.parameters["action.bias"][2] = 2
    assert policy(ROWS[0]) == 2
    policy.parameters["action.bias"] = [3, 0, 0]
    assert policy(ROWS[0]) == 0
    with pytest.raises(operant.ArgumentError, match=r"must have shape \(1,\), but has \(2,\)"):
        policy.parameters.update({"action.bias": 0, "value.bias": [1, 2]})
    with pytest.raises(operant.ArgumentError, match="Did you mean 'action.bias'"):
        policy.parameters["action.bais"] = 0
    with pytest.raises(TypeError, match="not added or removed"):
        del policy.parameters["action.bias"]
    for name in "parameters", "hidden", "action_space":
        with pytest.raises(AttributeError):
            setattr(policy, name, None)
    assert policy.parameters["action.bias"].tolist() == [3, 0, 0]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("layers.1.weight", np.nan, "parameters['layers.1.weight'][0, 0] is nan"),
        ("log_deviation", np.inf, "parameters['log_deviation'][0] is inf"),
        ("input_mean", np.inf, "statistics['input_mean'][0] is inf"),
        *(
            (name, 0, "must be above 0")
            for name in ("input_deviation", "input_limit", "value_deviation", "action_scale")
        ),
        ("layers.1.weight", 3e38, "overflow for row"),
    ],
)
def test_a_broken_policy_is_refused(name, value, message):
    policy = Policy(SEEN, FREE)
    (policy.parameters if name in policy.parameters else policy.statistics)[name] = value
    with pytest.raises(ValueError, match=re.escape(message)):
        policy(ROWS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hidden": 64}, "hidden must be a tuple of at most 32 widths, such as (64, 64), but is 64"),
        ({"hidden": (8, 0)}, "hidden[1] must be an integer from 1"),
        ({"hidden": (8,) * 33}, "at most 32 widths"),
        ({"hidden": (65536, 65536)}, "at most 268,435,456 weights"),
        ({"seed": 1.5}, "seed must be an integer"),
        ({"activation": "gelu"}, "unknown activation 'gelu'"),
        ({"agents": "ab"}, "agents must be a list of distinct names"),
        ({"agents": ["a", "a"]}, "agents must be a list of distinct names"),
        ({"observation_space": (3,)}, "observation_space must be a Gymnasium space"),
        ({"observation_space": Graph(SEEN, None)}, "observation_space is Graph"),
        ({"observation_space": Discrete(2**60)}, "at most 268,435,456 weights"),
        ({"observation_space": MultiBinary(10**12)}, "may have 16,777,216 values"),
        ({"action_space": MultiBinary(10**9)}, "may have 65,536 values"),
        ({"action_space": Discrete(2**30)}, "at most 65,536 outputs"),
    ],
)
def test_bad_settings(arguments, message):
    with pytest.raises(operant.ConfigError, match=re.escape(message)):
        Policy(**{"observation_space": SEEN, "action_space": FREE, **arguments})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"x": np.zeros((2, 4))},
            "observations['x'] must have shape (3,), or a batch axis before that, but has (2, 4)",
        ),
        ({"x": np.zeros((3, 3))}, "must have one batch size"),
        ({"x": np.float32([[0, 0, 0], [0, np.inf, 0]])}, "observations['x'][1, 1] is inf, but must be finite"),
        ({"x": np.full((2, 3), 1e300)}, "a finite value that float32 can hold"),
        ({"k": [0, 3]}, "observations['k'][1] is 3, but must be in Discrete(3)"),
        ({"k": [-1, 0]}, "observations['k'][0] is -1"),
        ({"k": [0.5, 0]}, "observations['k'][0] is 0.5"),
        ({"mask": np.ones((2, 3))}, "mask must have shape (2, 2), but has (2, 3)"),
        ({"mask": [[0, -np.inf], [0, 0]]}, "mask[0, 1] is -inf, but must be 0 or 1"),
        ({"agent": None}, "it needs agent="),
        ({"agent": "c"}, "unknown agent 'c'"),
        ({"agent": [0, 2]}, "agent[1] is 2, but must be from 0 to 1"),
        ({"agent": [0, 1, 0]}, "an index for each of 2 rows"),
        ({"state": np.zeros(2)}, "this policy has no memory"),
    ],
)
def test_bad_calls(change, message):
    policy = scrambled(Dict({"k": Discrete(3), "x": SEEN}), Discrete(2), agents=["a", "b"])
    given = {"k": [0, 1], "x": ROWS[:2], "agent": "a", **change}
    with pytest.raises(operant.ArgumentError, match=re.escape(message)):
        policy({key: given.pop(key) for key in "kx"}, **given)


def test_the_whole_vector_is_assigned_in_place():
    policy = constant(Discrete(3), [0, 1, 0])
    policy.parameters.vector = -policy.parameters.vector
    assert policy.parameters["action.bias"].tolist() == [0, -1, 0] and policy(ROWS[0]) == 0
    with pytest.raises(operant.ArgumentError, match=r"parameters.vector must have shape \(16,\)"):
        policy.parameters.vector = np.zeros(3)


def test_an_action_too_large_for_its_dtype_is_the_largest():
    policy = constant(FREE, [1, -1, 0, 0, 0])
    policy.statistics["action_scale"] = 1e300
    assert_same(policy(ROWS[0]), np.finfo(np.float32).max * np.float32([1, -1, 0, 0, 0]))


def test_an_integer_name_is_not_taken_for_an_index():
    policy = scrambled(SEEN, FREE, agents=[1, 2])
    assert_same([policy(ROWS, agent=name) for name in (1, 2)], [policy(ROWS, agent=np.full(203, k)) for k in (0, 1)])
    with pytest.raises(operant.ArgumentError, match="unknown agent 0"):
        policy(ROWS, agent=0)


def test_a_policy_without_agents_acts_alike_for_any():
    policy = scrambled(SEEN, FREE)
    assert_same([policy(ROWS, agent="red"), policy(ROWS, agent=2)], [policy(ROWS)] * 2)
    with pytest.raises(operant.ArgumentError, match="agent must be a name"):
        policy(ROWS, agent=0.5)


def test_only_discrete_choices_take_a_mask():
    with pytest.raises(operant.ArgumentError, match="only discrete choices can be masked"):
        Policy(SEEN, FREE)(ROWS, np.ones((203, 5)))
    assert issubclass(NotFiniteError, operant.BatchError)


def test_threads_may_share_a_policy():
    policy, results = scrambled(SEEN, FREE), {}
    batches = [np.tile(ROWS + k, (50, 1)) for k in range(4)]
    threads = [threading.Thread(target=lambda k=k: results.update({k: policy(batches[k])})) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same([results[k] for k in range(4)], [policy(batch) for batch in batches])


def test_an_activation_without_a_hidden_layer_warns():
    with pytest.warns(UserWarning, match="activation='tanh' has no effect"):
        Policy(SEEN, Discrete(2), hidden=(), activation="tanh")
