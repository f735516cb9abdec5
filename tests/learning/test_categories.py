"""Integer inputs that go through embeddings: by their bounds, by what play shows, and by request."""

import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from learning.small_runs import UPDATE, assert_same_run, stop_at, train
from pettingzoo import ParallelEnv
from policies import outputs_of, scrambled

import operant
from operant import ArgumentError, ConfigError
from operant.adapters.internal import ObservationPacking
from operant.learning._model.treatment import BOTH, DECLARED, NUMBER, SEEN, Treatment, seen_treatment
from operant.learning._ppo.categories import VocabularyGrower

from support import assert_same

NESTED = Dict(fuel=Box(0, 1, (1,)), parts=Tuple([Discrete(4), Box(0, 99, (2,), np.int32)]), shape=MultiBinary(2))
N, D = NUMBER, DECLARED


def kinds_of(policy):
    return list(policy._architecture.inputs.treatment.kinds)


@pytest.mark.parametrize(
    ("categorical", "kinds", "rows"),
    [
        (None, [N, D, N, N, N, N], 4),
        (True, [N, D, D, D, D, D], 208),
        (False, [N, N, N, N, N, N], 0),
        (np.array(["shape"]), [N, D, N, N, D, D], 8),
        (["shape"], [N, D, N, N, D, D], 8),
        ({"parts.0": False, "parts": True}, [N, N, D, D, N, N], 200),
    ],
)
def test_a_request_overrides_the_bounds(categorical, kinds, rows):
    policy = operant.Policy(NESTED, Discrete(2), categorical=categorical)
    assert kinds_of(policy) == kinds
    assert len(policy.parameters.get("embedding", ())) == rows


def test_a_flat_observation_is_asked_for_by_place():
    policy = scrambled(Box(0, 40, (3,), np.uint8), Discrete(2), (5,), categorical=[2, 0])
    values = outputs_of(policy, [[7]], np.array([[40, 41 + 3]]))[1]
    np.testing.assert_allclose(policy.value([[40, 7, 3]]), values, rtol=1e-6)
    with pytest.raises(ArgumentError, match=r"observations\[0, 2\] is 41"):
        policy([[40, 7, 41]])


@pytest.mark.parametrize(
    ("space", "categorical", "message"),
    [
        (Box(0, 1, (2,)), True, "categorical needs integers, but the observation has only floats"),
        (NESTED, ["fuel"], "its part 'fuel' has only floats"),
        (NESTED, ["shapes"], "key in categorical.*shape"),
        (NESTED, "shape", "categorical must be True, False, a list"),
        (NESTED, [], "categorical must be True, False, a list"),
        (NESTED, [True, False], "categorical must be True, False, a list"),
        (NESTED, {"shape": 1}, r"categorical\['shape'\] must be True or False"),
        (Box(0, 9, (3,), np.uint8), [3], "from 0 to 2"),
        (Box(0, 9, (3,), np.uint8), [-1], "from 0 to 2"),
        (Box(0, 2**20, (2, 2), np.int32), True, r"65,536 values, but the bounds of observations\[0, 0\] allow"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(space, categorical, message):
    with pytest.raises(ConfigError, match=message):
        operant.Policy(space, Discrete(2), categorical=categorical)


def treatment_for(space, categorical, *columns):
    sample = np.stack([np.resize(column, 600) for column in columns], axis=1).astype(space.dtype)
    return list(seen_treatment(ObservationPacking(space, ""), categorical, sample).kinds)


def test_what_play_shows_decides():
    codes, counter = [3, 77, 200], np.arange(17)
    assert treatment_for(Box(0, 255, (3,), np.uint8), None, codes, counter, 0) == [BOTH, NUMBER, BOTH]
    assert treatment_for(Box(0, 255, (2,), np.uint8), True, codes, counter) == [SEEN, SEEN]
    assert treatment_for(Box(0, 255, (2,), np.uint8), {"0": False}, codes, codes) == [NUMBER, BOTH]
    assert treatment_for(Box(0, 9, (1,), np.uint8), None, [1, 2]) == [DECLARED]
    assert treatment_for(Box(0, 2**62, (1,), np.int64), None, [0, 2**60]) == [NUMBER]
    grid = Box(-1000, 1000, (41,), np.int64)
    assert treatment_for(grid, None, *[codes] * 40, counter) == [SEEN] * 40 + [NUMBER]
    assert treatment_for(Box(0, 255, (80,), np.uint8), None, *[0] * 40, *[counter] * 40) == [NUMBER] * 80  # a picture
    with pytest.raises(ConfigError, match=r"observations\[40\] has taken 300 in random play"):
        treatment_for(grid, True, *[codes] * 40, np.arange(300))


@pytest.mark.parametrize(
    ("sizes", "categorical", "kinds"),
    [((33, 2), None, [SEEN, BOTH]), ((33, 2), {"1": True}, [SEEN, SEEN]), ((17, 16), None, [SEEN, SEEN])],
)
def test_a_few_counts_beside_a_grid_stay_numbers_too(sizes, categorical, kinds):
    packing = ObservationPacking(Tuple(Box(0, 255, (size,), np.uint8) for size in sizes), "")
    sample = packing.pack([np.zeros((3, size), np.uint8) for size in sizes])
    assert list(seen_treatment(packing, categorical, sample).kinds) == np.repeat(kinds, sizes).tolist()


def test_a_huge_observation_stays_numbers():
    space, sample = Box(0, 255, (2**15 + 1,), np.uint8), np.zeros((3, 2**15 + 1), np.uint8)
    packing = ObservationPacking(space, "")
    assert set(seen_treatment(packing, None, sample).kinds) == {NUMBER}
    with pytest.raises(ConfigError, match=r"32,768 categorical inputs whose values are learned, but .* 32,769"):
        operant.Policy(space, Discrete(2), categorical=seen_treatment(packing, True, sample))


@pytest.mark.parametrize(("colours", "categorical", "kind"), [(8, None, SEEN), (9, None, NUMBER), (9, True, SEEN)])
def test_a_large_picture_of_few_colours_stays_numbers(colours, categorical, kind):
    packing = ObservationPacking(Box(0, 255, (64, 64), np.uint8), "")
    sample = np.arange(colours, dtype=np.uint8).repeat(64 * 64).reshape(colours, 64, 64)
    assert set(seen_treatment(packing, categorical, sample).kinds) == {kind}


def seen_policy(dtype, cells, capacity, random):
    """Its vocabulary has random values in a random order, and free entries among them."""
    low, high = (0, 1) if dtype is bool else (max(np.iinfo(dtype).min, -300), min(np.iinfo(dtype).max, 300))
    treatment = Treatment(bytes([SEEN] * cells), capacity)
    policy = scrambled(Box(low, high, (cells,), dtype), Discrete(3), (70, 5), categorical=treatment)
    usual = random.integers(low, high + 1, cells)
    pairs = {(random.integers(cells), random.integers(low, high + 1)) for _ in range(capacity // 2)}
    pairs = [(cell, value) for cell, value in sorted(pairs) if value != usual[cell]]
    pairs = random.permutation(pairs + [(-1, 0)] * (capacity - len(pairs)))
    policy.statistics.update(usual_values=usual, category_cells=pairs[:, 0], category_values=pairs[:, 1])
    observations = np.where(random.random((90, cells)) < 0.5, usual, random.integers(low, high + 1, (90, cells)))
    return policy, observations.astype(dtype)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, bool, np.int16, np.uint32, np.int64])
@pytest.mark.parametrize("cells", [1, 16, 64, 147])
def test_each_cell_adds_the_embedding_of_its_nearest_known_value(dtype, cells):
    policy, observations = seen_policy(dtype, cells, 8 * cells, np.random.default_rng(cells))
    statistics, wanted = policy.statistics, []
    known = [[(value, None)] for value in statistics["usual_values"]]
    for entry in np.flatnonzero(statistics["category_cells"] >= 0):
        known[int(statistics["category_cells"][entry])].append((statistics["category_values"][entry], entry))
    for row in observations.astype(float):
        nearest = [min(own, key=lambda pair: (abs(pair[0] - x), pair[0])) for x, own in zip(row, known, strict=True)]
        entries = np.array([entry for _, entry in nearest if entry is not None], int)
        wanted.append(outputs_of(policy, np.zeros(0), entries)[1])
    np.testing.assert_allclose(policy.value(observations), wanted, atol=2e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_a_new_value_joins_without_changing_any_output(dtype):
    policy, observations = seen_policy(dtype, 20, 2000, np.random.default_rng(0))
    observations, grower = observations[:10], VocabularyGrower(policy)
    for row in observations[:, None]:
        before = policy.value(row)
        grower.add_observations(row, np.arange(1))
        assert_same(policy.value(row), before)
    statistics = policy.statistics
    known = {*zip(statistics["category_cells"], statistics["category_values"], strict=True)}
    known |= {*enumerate(statistics["usual_values"])}
    assert {(cell, value) for row in observations for cell, value in enumerate(row)} <= known


class Codes(gym.Env):
    """Its first cell has one of some codes, and every second code pays for action 1. The others are blank."""

    action_space = Discrete(2)

    def __init__(self, codes, cells, later=()):
        self.observation_space, self.codes, self.later, self.age = Box(0, 255, (cells,), np.uint8), codes, later, 0

    def look(self):
        codes = [*self.codes, *self.later] if self.age > 400 else self.codes
        self.place, seen = self.np_random.integers(len(codes)), np.zeros(self.observation_space.shape, np.uint8)
        seen[0] = codes[self.place]
        if len(self.later) > 16 and self.age > 400:
            seen[:] = self.np_random.choice(codes, len(seen))
        return seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        self.age, reward = self.age + 1, float(action == self.place % 2)
        return self.look(), reward, True, False, {}


LINEAR = {"hidden": (), "num_envs": 16, "horizon": 16, "epochs": 2, "minibatch": 64, "learning_rate": 0.05}


@pytest.mark.slow
@pytest.mark.parametrize(("cells", "categorical", "learns"), [(1, None, True), (40, None, True), (40, False, False)])
def test_a_linear_policy_learns_codes_that_no_line_separates(cells, categorical, learns):
    """The last two turn up only in training."""
    codes, later = [3, 4, 77, 200], [201, 255]
    policy = operant.train(lambda: Codes(codes, cells, later), steps=8000, categorical=categorical, **LINEAR).policy
    observations = np.zeros((6, cells), np.uint8)
    observations[:, 0] = codes + later
    assert (policy(observations).tolist() == [0, 1] * 3) == learns


@pytest.mark.slow
def test_a_full_vocabulary_is_reported_once():
    with pytest.warns(UserWarning, match=r"no embedding for observations\[\d+\] = \d+.*categorical=") as caught:
        operant.train(lambda: Codes([0, 1], 40, range(2, 200)), steps=8000, **LINEAR)
    assert len(caught) == 1


class Unlike(ParallelEnv):
    """One agent sees a code, and the other a float."""

    possible_agents = agents = ("reader", "feeler")
    spaces = Dict(reader=Dict(code=Box(0, 255, (1,), np.uint8)), feeler=Dict(warmth=Box(0, 1, (1,))))

    def observation_space(self, agent):
        return self.spaces[agent]

    def action_space(self, agent):
        return Codes.action_space

    def reset(self, seed=None, options=None):
        seen = {"reader": {"code": np.uint8([7])}, "feeler": {"warmth": np.float32([0])}}
        return seen, {agent: {} for agent in self.agents}

    def step(self, actions):
        (seen, infos), zeros = self.reset(), dict.fromkeys(self.agents, 0)
        return seen, zeros, zeros, zeros, infos


@pytest.mark.slow
@pytest.mark.parametrize(("categorical", "kind"), [(True, SEEN), (["code"], SEEN), ({"code": False}, NUMBER)])
def test_in_a_game_a_request_applies_to_the_agents_that_it_suits(categorical, kind):
    policies = operant.train(Unlike, steps=1, num_envs=1, horizon=2, categorical=categorical).policies
    assert {agent: kinds_of(policy) for agent, policy in policies.items()} == {"reader": [kind], "feeler": [NUMBER]}


@pytest.mark.parametrize("key", ["cod", "warmth"])
def test_in_a_game_a_request_that_suits_nobody_is_refused(key):
    with pytest.raises(ConfigError, match=f"'{key}'"):
        operant.train(Unlike, steps=1, num_envs=1, categorical=["code", key])


def test_a_minigrid_view_costs_no_product():
    policy = train("MiniGrid-DoorKey-5x5-v0").policy
    assert policy.parameters["layers.0.weight"].size == 0
    assert policy.statistics["usual_values"].shape == (147,)
    plain = train("MiniGrid-DoorKey-5x5-v0", categorical={"image": False}).policy
    assert plain.parameters["layers.0.weight"].shape == (8, 147)


@pytest.mark.slow
@pytest.mark.parametrize("categorical", [None, True, False, {"direction": False}])
def test_a_resumed_run_keeps_its_categories_and_goes_on_finding_values(categorical, tmp_path):
    env, counts = "MiniGrid-KeyCorridorS3R2-v0", []
    arguments = {"categorical": categorical, "steps": 60 * UPDATE}
    whole = train(env, **arguments, callback=lambda state: counts.append(state.policy.statistics.get("category_cells")))
    train(env, **arguments, output=tmp_path, callback=stop_at(2 * UPDATE))
    assert_same_run(operant.train(env, resume=tmp_path, threads=2), whole)
    assert categorical is False or (counts[-1] >= 0).sum() > (counts[1] >= 0).sum()
    with pytest.raises(ConfigError, match=re.escape("categorical is {'mission': False}, which conflicts")):
        operant.train(env, resume=tmp_path, categorical={"mission": False})
