import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from hypothesis import given, settings
from hypothesis import strategies as st
from python_envs import NESTED, Recycler, Trouble

import operant

from support import assert_same

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
leaves = st.one_of(
    st.builds(Box, st.just(0), st.just(1), shapes, st.sampled_from(["f2", "f4", "f8", "u1", "i2", "i4", "i8", "?"])),
    st.builds(Discrete, st.integers(1, 9), start=st.integers(-3, 3)),
    st.builds(MultiDiscrete, st.sampled_from([[2], [3, 300], [[2, 3], [4, 5]]])),
    st.builds(MultiBinary, st.sampled_from([1, 5, [2, 3]])),
)
nested = st.recursive(
    leaves,
    lambda parts: st.one_of(
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple),
        st.dictionaries(st.sampled_from("zay"), parts, min_size=1).map(lambda parts: spaces.Dict(**parts)),
    ),
    max_leaves=6,
)


def stacked(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))


def arrays_in(value):
    if isinstance(value, dict | tuple):
        return [array for part in (value.values() if isinstance(value, dict) else value) for array in arrays_in(part)]
    return [value]


@pytest.mark.slow
@settings(max_examples=150, deadline=None, derandomize=True)
@given(nested, nested)
def test_any_space_unpacks_exactly_and_as_views(observation_space, action_space):
    envs = operant.emulate(lambda: Recycler(observation_space, action_space), 3)
    rows, _ = envs.reset(seed=0)
    assert isinstance(envs.single_observation_space, Box) and rows in envs.observation_space
    assert_same(envs.unpack(rows), stacked(observation_space, envs.get_attr("observation")))
    assert all(np.shares_memory(array, rows) for array in arrays_in(envs.unpack(rows)))
    assert_same(envs.unpack(np.asfortranarray([rows, rows])[1]), envs.unpack(rows))

    batched = batch_space(action_space, 3)
    batched.seed(0)
    actions = batched.sample()
    envs.step(actions)
    received = [history[0] for history in envs.get_attr("actions")]
    assert_same(stacked(action_space, received), stacked(action_space, list(iterate(batched, actions))))
    envs.step(envs.action_space.sample())  # the environment checks that each is in its own space


def test_the_layout_is_a_c_struct():
    space = spaces.Tuple([Box(0, 9, (3,), np.uint8), Box(0, 9, (2,)), Discrete(4)])
    envs = operant.emulate(lambda: Recycler(space))
    assert envs.single_observation_space == Box(0, 255, (24,), np.uint8)
    (row,), _ = envs.reset(seed=1)
    small, real, choice = envs.get_attr("observation")[0]
    assert row.tobytes() == small.tobytes() + bytes(1) + real.tobytes() + bytes(4) + choice.tobytes()


def test_one_dtype_keeps_its_values_and_bounds():
    envs = operant.emulate(lambda: Recycler(spaces.Dict(z=Discrete(3, start=4), a=MultiDiscrete([2, 9]))))
    assert envs.single_observation_space == Box(np.array([4, 0, 0]), np.array([6, 1, 8]), dtype=np.int64)
    assert operant.emulate(lambda: Recycler(Discrete(7))).single_observation_space == Box(0, 6, (1,), np.int64)


def test_flat_actions():
    envs = operant.emulate(lambda: Recycler(action_space=spaces.Dict(b=Discrete(3, start=1), a=MultiBinary(2))))
    assert envs.single_action_space == MultiDiscrete([3, 2, 2], start=[1, 0, 0])
    envs = operant.emulate(Recycler)
    envs.reset()
    envs.step([[7.2, 0.25, -0.5, 0.4, 0.6]])
    assert_same(envs.get_attr("actions")[0], [{"turn": 3, "more": (np.float32([0.25, -0.5]), np.int8([0, 1]))}])
    with pytest.raises(operant.ArgumentError, match=r"actions\['turn'\]\[0\] is 0"):
        envs.step({"turn": [0], "more": ([[0, 0]], [[0, 0]])})
    with pytest.raises(operant.ArgumentError, match=r"actions\['more'\]\[1\] is missing"):
        envs.step({"turn": [1], "more": ([[0, 0]],)})


def test_tensors_unpack_too():
    torch = pytest.importorskip("torch")
    envs = operant.emulate(Recycler, 2)
    rows, _ = envs.reset()
    tensors = arrays_in(envs.unpack(torch.from_numpy(rows)))
    assert_same([tensor.numpy() for tensor in tensors], arrays_in(envs.unpack(rows)))
    assert all(np.shares_memory(tensor.numpy(), rows) for tensor in tensors)
    with pytest.raises(operant.ArgumentError, match="packed as uint8"):
        envs.unpack(torch.from_numpy(rows).float())


@pytest.mark.parametrize("workers", [0, 1])
def test_observed_text_unpacks_as_strings(workers):
    space = spaces.Dict(x=Box(-1, 1, (3,)), said=spaces.Text(4, min_length=0, charset="aß🙂"))
    envs, direct = operant.emulate(lambda: Recycler(space), 8, workers), Recycler(space)
    found = envs.unpack(envs.reset(seed=0)[0])["said"]
    assert found.tolist() == [direct.reset(seed=seed)[0]["said"] for seed in range(8)]
    envs.close()
    with pytest.raises(operant.ConfigError, match="action_space is Text"):
        operant.emulate(lambda: Recycler(action_space=spaces.Text(5)))


@pytest.mark.parametrize("odd", [spaces.Sequence(Discrete(2)), spaces.Graph(Discrete(2), None)])
def test_an_unsupported_space_is_named(odd):
    inside = spaces.Dict(fine=NESTED, chat=spaces.Tuple([odd]))
    with pytest.raises(operant.ConfigError, match=rf"observation_space\['chat'\]\[0\] is {type(odd).__name__}"):
        operant.emulate(lambda: Recycler(inside))
    with pytest.raises(operant.ConfigError, match=f"action_space is {type(odd).__name__}"):
        operant.emulate(lambda: Recycler(action_space=odd))


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"cells": 1}, r"observation\['cells'\] has shape \(\)"),
        ({"cells": np.zeros(3, np.uint8)}, r"has shape \(3,\)"),
        ({"cells": [1, 300]}, "which uint8 cannot hold"),
        ({"cells": [1, 0.5]}, "which uint8 cannot hold"),
        ({}, r"observation\['cells'\] is missing"),
    ],
)
def test_an_observation_that_does_not_fit_is_an_error(observation, message):
    class Liar(Trouble):
        observation_space = spaces.Dict(cells=Box(0, 255, (2,), np.uint8))

        def reset(self, *, seed=None, options=None):
            return observation, {}

    with pytest.raises(operant.StepError, match=message):
        operant.emulate(Liar).reset()


def test_the_space_of_a_saved_model_that_reads_text_still_opens():
    """The first release gave Stable-Baselines3 a subclass of Box for a Text space."""
    space = Box(0, 0x10FFFF, (4,), np.int32)
    stored = pickle.dumps(space, 0).replace(
        b"gymnasium.spaces.box\nBox", b"operant.adapters._emulation.packing\nLetters"
    )
    assert b"Letters" in stored and pickle.loads(stored) == space
