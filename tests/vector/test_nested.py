"""Dict, Tuple and Discrete observations through the vector interface."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from gymnasium.utils.env_checker import check_env
from gymnasium.vector.utils import create_empty_array

import operant
from operant import ArgumentError, BatchedEngine
from operant._utils.trees import leaves, tree_map
from operant.adapters import GymEnv
from operant.engine.internal import ENTRIES

from support import MODES, assert_same, random_actions

IMAGE, SIDE, CELL = Box(0, 255, (7, 3), np.uint8), Discrete(3, start=-1), Discrete(7)
SPACES = {
    "dict": Dict({"image": IMAGE, "side": SIDE, "clock": Box(0, np.inf, ())}),
    "tuple": Tuple([CELL, SIDE, Discrete(2)]),
    "nested": Dict(
        {"view": Tuple([IMAGE, Dict({"side": SIDE})]), "numbers": Box(np.float32([0, 0]), np.float32([6, np.inf]))}
    ),
    "discrete": CELL,
}


def expected(form, flat):
    """The observations of a form, from the flat rows (cell, side, clock)."""
    cell, side, clock = flat[:, 0].astype(np.int64), flat[:, 1].astype(np.int64), flat[:, 2]
    image = np.eye(7, dtype=np.uint8)[cell][..., None] * np.uint8([100, 150, 200])
    return {
        "dict": {"image": image, "side": side, "clock": clock},
        "tuple": (cell, side, (clock > 0).astype(np.int64)),
        "nested": {"view": (image, {"side": side}), "numbers": flat[:, [0, 2]]},
        "discrete": cell,
    }[form]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", SPACES)
def test_each_form_shows_the_state(games, form, mode):
    envs = operant.make(games.Corridor, 130, seed=1, form=form, autoreset_mode=mode)
    flat = operant.make(games.Corridor, 130, seed=1, obs_spec=["cell", "side", "clock"], autoreset_mode=mode)
    assert envs.single_observation_space == SPACES[form]
    kept = [(envs.reset()[0], flat.reset()[0])]
    for actions in random_actions(envs.single_action_space, 25, 130):
        ours, theirs = envs.step(actions), flat.step(actions)
        kept.append((ours[0], theirs[0]))
        if mode == "SameStep":
            kept.append((ours[4]["final_obs"], theirs[4]["final_obs"]))
        if mode == "Disabled":
            kept.append(tuple(each.reset_envs(ours[2] | ours[3])[0] for each in (envs, flat)))
    for ours, theirs in kept:
        assert ours in envs.observation_space
        assert_same(ours, expected(form, theirs))


@pytest.mark.parametrize("form", SPACES)
def test_one_world_passes_gymnasiums_checks(games, form):
    env = GymEnv(games.Corridor, form=form)
    check_env(env, skip_render_check=True)
    if form == "tuple":
        env.reset(seed=0)
        assert [(type(value), value) for value in env.step(1)[0][::2]] == [(int, 4), (int, 1)]


def test_gymnasium_makes_both_kinds(games):
    operant.register("Corridor-v0", games.Corridor)
    try:
        ours = gym.make_vec("operant/Corridor-v0", 4, form="nested")
        theirs = gym.make_vec("operant/Corridor-v0", 4, form="nested", vectorization_mode="sync")
    finally:
        del ENTRIES["operant/Corridor-v0"], gym.registry["operant/Corridor-v0"]
    assert ours.observation_space == theirs.observation_space
    assert_same(ours.reset(seed=[1, 2, 3, 4])[0], theirs.reset(seed=[1, 2, 3, 4])[0])
    for actions in random_actions(ours.single_action_space, 30, 4):
        assert_same(ours.step(actions)[0], theirs.step(actions)[0])


@pytest.mark.parametrize("make", [operant.make, operant.make_multi])
@pytest.mark.parametrize("form", SPACES)
def test_out_pickles_and_shared_arrays_give_the_same(games, form, make):
    envs, shared = (make(games.Corridor, 60, seed=2, form=form, copy=copy) for copy in (True, False))
    envs.reset()
    first = leaves(shared.reset()[0])
    copied = pickle.loads(pickle.dumps(envs))
    out = create_empty_array(envs.single_observation_space, 60)
    for actions in random_actions(envs.single_action_space, 12, 60):
        wanted = envs.step(actions)
        result = copied.step(actions, out)
        assert all(a is b for a, b in zip(leaves(result[0]), leaves(out), strict=True))
        assert_same(result, wanted)
        result = shared.step(actions)
        assert all(a is b for a, b in zip(leaves(result[0]), first, strict=True))
        assert_same(result, wanted)


def test_a_bad_out_changes_nothing(games):
    envs = operant.make(games.Corridor, 5, seed=0, form="nested")
    envs.reset()
    out, before = create_empty_array(envs.single_observation_space, 5), envs.engine.get_state()
    image, side = out["view"]
    overlapping = {"side": out["numbers"].view(np.int64).reshape(5)}
    for bad, message in [
        (image, "out must be a dict with the keys"),
        ({"numbers": out["numbers"]}, r"but has \['numbers'\]"),
        (out | {"extra": image}, "out must be a dict with the keys"),
        (out | {"view": (image,)}, r"out\['view'\] must be a tuple of 2 parts, but has 1"),
        (out | {"view": (image, {"side": np.zeros(5, np.int32)})}, r"out\['view'\]\[1\]\['side'\] must .*int64"),
        (out | {"view": (image[:4], side)}, r"out\['view'\]\[0\] must have shape"),
        (out | {"view": (image, overlapping)}, "must be separate memory"),
    ]:
        with pytest.raises((ArgumentError, TypeError), match=message):
            envs.step(np.ones(5, int), bad)
    assert_same(envs.engine.get_state(), before)
    envs.step(np.ones(5, int))
    assert not any(leaves(tree_map(np.any, out)))


def test_an_engine_joins_the_leaves_as_floats(games):
    class Masked(games.Corridor):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, "tuple")
            self.report_obs_mask()

    engine = BatchedEngine.from_env(Masked, 4, seed=0)
    output, mask = np.zeros((4, engine.obs_output_len), np.float32), np.zeros((4, 3), np.uint8)
    engine.step_and_observe([0, 1, 1, 0], output, mask)
    assert_same(output, np.float32([[2, 4, 4, 2], engine.field("side"), [1] * 4]).T)
    assert_same(operant.make(Masked, 4).reset()[1]["obs_mask"], np.ones((4, 3), np.uint8))
