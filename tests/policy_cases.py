"""Policies of every kind with random weights, and inputs for them, for the tests of files, exports and gradients."""

import copy
import functools

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector.utils import batch_space

import operant
from operant._utils.trees import leaves, paths
from operant.learning._model.treatment import BOTH, DECLARED, NUMBER, SEEN, Treatment

VECTOR = Box(-3, 3, (5,))
# Its first, third and last cells are categories, and the others are numbers.
GRID = Box(np.array([[-1, 0], [2, -500], [0, 0]]), np.array([[1, 1], [9, 500], [255, 3]]), dtype=np.int16)
NESTED = Dict(
    [
        ("where", Box(-1, 1, (2,), np.float64)),
        ("parts", Tuple([Discrete(4, start=-2), Dict({7: MultiBinary(3)}), GRID])),
        ("image", Box(0, 255, (2, 3), np.uint8)),
    ]
)
OBSERVATIONS = {
    "vector": VECTOR,
    "scalar": Box(-1, 1, ()),
    "half": Box(-2, 2, (3,), np.float16),
    "double": Box(-5, 5, (2, 2), np.float64),
    "image": Box(0, 255, (4, 3, 2), np.uint8),
    "flags": Box(0, 1, (3,), bool),
    "wide integers": Box(0, 1000, (3,), np.int64),
    "unsigned": Box(0, 1000, (2,), np.uint32),
    "grid": GRID,
    "discrete": Discrete(7, start=3),
    "multi-discrete": MultiDiscrete([[2, 3], [4, 1]], start=[[0, -1], [5, 2]]),
    "multi-binary": MultiBinary([2, 2]),
    "text": Text(3, charset="abc"),
    "nested": NESTED,
    "alike parts": Tuple([Box(-1, 1, (2,)), Box(-9, 9, (3,))]),
}
ACTIONS = {
    "discrete": Discrete(5, start=-1),
    "multi-discrete": MultiDiscrete([3, 3, 2, 4], start=[0, 1, -2, 0]),
    "integer box": Box(-1, 2, (2, 2), np.int8),
    "multi-binary": MultiBinary(3),
    "box": Box(np.float32([-2, 0, -np.inf]), np.float32([2, 10, np.inf])),
    "double box": Box(99, 101, (2, 1), np.float64),
    "scalar box": Box(-1, 1, ()),
    "nested choices": Dict([("b", Discrete(3, start=1)), ("a", Tuple([MultiBinary(2), MultiDiscrete([4])]))]),
    "nested mixture": Tuple([Discrete(4), Box(-1, 1, (2,))]),
}
AGENTS = ("zoe", "max", "ada")
# Integers of each width, with so few values that random rows have usual, known and unknown ones, and midpoints.
INTEGERS = Dict(
    [
        ("signed", Box(-6, 6, (70,), np.int8)),
        ("high", Box(120, 135, (3,), np.uint8)),
        ("speed", Box(-1, 1, (2,))),
        ("short", Box(-305, -295, (2,), np.int16)),
        ("wide", Box(2**51, 2**51 + 9, (3,), np.int64)),
        ("unsigned", Box(2**40, 2**40 + 9, (2,), np.uint64)),
        ("flags", Box(0, 1, (2,), bool)),
    ]
)
KINDS = [SEEN] * 67 + [DECLARED, BOTH, SEEN, SEEN, BOTH, NUMBER, NUMBER, NUMBER, BOTH, SEEN, SEEN, BOTH] + [SEEN] * 5
SEEN_INTEGERS = {"categorical": Treatment(bytes(KINDS), 250)}
# The name of a case -> the arguments of its policy. Widths are odd, so that none fills a vector register.
CASES = {
    **{f"sees {name}": (space, ACTIONS["box"], {}) for name, space in OBSERVATIONS.items()},
    **{f"plays {name}": (VECTOR, space, {}) for name, space in ACTIONS.items()},
    "tanh": (NESTED, ACTIONS["multi-discrete"], {"activation": "tanh", "hidden": (17, 3, 9)}),
    "agents": (VECTOR, ACTIONS["discrete"], {"agents": AGENTS}),
    "agents and categories": (NESTED, ACTIONS["box"], {"agents": AGENTS, "activation": "tanh"}),
    "linear": (VECTOR, ACTIONS["multi-binary"], {"hidden": ()}),
    "linear with embeddings": (NESTED, ACTIONS["discrete"], {"hidden": (), "agents": AGENTS}),
    "table": (Discrete(6), ACTIONS["box"], {"hidden": ()}),
    "observed mask": (Dict(action_mask=MultiBinary(5), board=GRID), ACTIONS["discrete"], {}),
    "declared by choice": (NESTED, ACTIONS["box"], {"categorical": {"image": True, "parts": False}}),
    "seen": (INTEGERS, ACTIONS["box"], SEEN_INTEGERS),
    "seen by agents, linear": (INTEGERS, ACTIONS["discrete"], {**SEEN_INTEGERS, "agents": AGENTS, "hidden": ()}),
    "seen alone": (Box(0, 9, (2, 2), np.uint8), ACTIONS["box"], {"categorical": Treatment(bytes([SEEN] * 4), 14)}),
    "memory": (VECTOR, ACTIONS["discrete"], {"memory": True}),
    "memory in one layer": (NESTED, ACTIONS["nested choices"], {"memory": True, "hidden": (13,), "activation": "tanh"}),
    "memory and all else": (INTEGERS, ACTIONS["box"], {**SEEN_INTEGERS, "agents": AGENTS, "memory": True}),
}


def observations_of(space, rows, seed=0):
    batch = batch_space(copy.deepcopy(space), rows)
    batch.seed(seed)
    return _without_tuples_of_text(batch.sample())


def _without_tuples_of_text(sample):
    return np.array(sample) if isinstance(sample, tuple) and isinstance(sample[0], str) else sample


def random_policy(case, **changes):
    """No weight or statistic has its first value, and the limit clips some inputs."""
    observation_space, action_space, arguments = CASES[case]
    policy = operant.Policy(observation_space, action_space, **{"hidden": (19, 7), **arguments, **changes})
    rng, statistics, inputs = np.random.default_rng(0), policy.statistics, policy._architecture.inputs
    for array in policy.parameters.values():
        array[...] = rng.normal(0, array.shape[1] ** -0.5 if array.ndim == 2 and array.size else 0.3, array.shape)
    parts = inputs.packing.split(inputs.rows(observations_of(observation_space, 50, seed=1))[0])
    values = np.hstack([part.reshape(50, -1).astype(float) for part in parts])
    numbers = values[:, np.concatenate([cells.is_number for cells in inputs.cells])]
    if inputs.num_seen:
        _fill_vocabulary(statistics, values[:, np.concatenate([cells.is_seen for cells in inputs.cells])])
    statistics.update(input_mean=numbers.mean(0), input_deviation=numbers.std(0) + 0.1, input_limit=1.25)
    statistics.update(value_mean=-40, value_deviation=7)
    if "log_deviation" in policy.parameters:
        policy.parameters["log_deviation"] = rng.uniform(-1, -0.1, policy.parameters["log_deviation"].shape)
        statistics["action_centre"] += 0.125
        statistics["action_scale"] *= 1.5
    return policy


def _fill_vocabulary(statistics, values):
    """From the first four rows. Entries are in no order, and free ones lie among them."""
    statistics["usual_values"] = values[0]
    others = [(cell, value) for cell, own in enumerate(values[:4].T) for value in sorted(set(own) - {own[0]})]
    entries = np.random.default_rng(1).permutation(len(statistics["category_cells"]))[: len(others)]
    statistics["category_cells"][entries], statistics["category_values"][entries] = np.transpose(others)


@functools.cache
def _trained_on_minigrid():
    settings = {"num_envs": 32, "horizon": 16, "minibatch": 128, "hidden": (19, 7), "learning_rate": 0.01}
    return operant.train("MiniGrid-MemoryS7-v0", steps=4096, memory=True, threads=1, **settings).policy


def minigrid_play():
    """A policy with memory and seen categories as ``train`` left it, and a rollout that starts in mid-episode."""
    policy = copy.deepcopy(_trained_on_minigrid())
    assert policy._architecture.inputs.num_seen
    envs = operant.make("MiniGrid-MemoryS7-v0", 9, seed=1, max_episode_steps=11)
    envs.reset()
    operant.collect(envs, policy, 3)
    return policy, operant.collect(envs, policy, 20)


def inputs_for(policy, rows, *, masked=False):
    """Observations, masks and agents. Some masks allow nothing."""
    rng, size = np.random.default_rng(2), policy._architecture.head.mask_size
    mask = rng.random((rows, size)) < 0.4 if masked and size else None
    agent = rng.integers(len(policy.agents), size=rows) if policy.agents else None
    return observations_of(policy.observation_space, rows), mask, agent


def cue_policy():
    """It plays the one bit that a float64 observation has on top of 1e9."""
    policy = operant.Policy(Box(0, 2e9, (1,), np.float64), Discrete(2), ())
    policy.statistics.update(input_mean=1e9 + 0.5, input_deviation=0.5)
    policy.parameters["action.weight"] = [[-1], [1]]
    return policy


def assert_same_actions(actions, wanted):
    """Choices are equal, and continuous actions differ only by float32's rounding."""
    assert [path for path, _ in paths(actions)] == [path for path, _ in paths(wanted)]
    for got, own in zip(leaves(actions), leaves(wanted), strict=True):
        got, own = np.asarray(got), np.asarray(own)
        assert (got.shape, got.dtype) == (own.shape, own.dtype)
        np.testing.assert_allclose(got, own, rtol=0, atol=2e-5 if own.dtype.kind == "f" else 0)
