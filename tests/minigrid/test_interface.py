"""What needs no reference: arguments, spaces, fields, pictures, and a task from outside the package."""

import copy
import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import operant
from operant.minigrid import DoorKey, decode, encode
from operant.wrappers import FrameStack

from support import ROOT, assert_same, random_actions

DOOR_KEY = "MiniGrid-DoorKey-5x5-v0"


@pytest.fixture(scope="module")
def grids():
    return operant.load(ROOT / "tests/kernels/grids.pyx")


@pytest.mark.parametrize("arguments", [{}, {"mission_text": True}, {"fully_observed": True}, {"agent_view_size": 9}])
def test_gymnasiums_checks(arguments):
    check_env(gym.make("operant/MiniGrid-UnlockPickup-v0", render_mode="rgb_array", **arguments).unwrapped)


def test_the_mission_is_an_index_or_its_text():
    name = "operant/MiniGrid-KeyCorridorS3R1-v0"
    plain, text = gym.make(name), gym.make(name, mission_text=True)
    missions = plain.metadata["missions"]
    assert missions[0] == "pick up the red ball" and missions[5] == "pick up the grey ball"
    assert plain.observation_space["mission"] == gym.spaces.Discrete(6)
    assert operant.make(name, 2).metadata["missions"] == missions
    seen = [text.reset(seed=seed)[0]["mission"] for seed in range(40)]
    assert seen == [missions[plain.reset(seed=seed)[0]["mission"]] for seed in range(40)] and len(set(seen)) == 6
    assert pickle.loads(pickle.dumps(text)).step(0)[0]["mission"] == seen[-1]
    stacked = operant.adapters.GymEnv(FrameStack(name, 2), mission_text=True).reset(seed=39)[0]
    assert stacked["mission"] == seen[-1] and stacked["image"].shape == (2, 7, 7, 3)


def test_a_batch_has_no_text():
    with pytest.raises(operant.ConfigError, match="mission_text is for a single environment, but there are 2"):
        operant.make(DOOR_KEY, 2, mission_text=True)
    with pytest.raises(operant.ObserveError, match=r"observation\['mission'\] is text"):
        operant.make(DOOR_KEY, 1, mission_text=True)


@pytest.mark.parametrize("registered", ["as built in", "as a variant", "as a class"])
def test_max_steps_may_exceed_the_default_through_gymnasium(registered, own_ids):
    if registered != "as built in":
        operant.register("Mine-v0", DOOR_KEY if registered == "as a variant" else DoorKey, size=5)
    name = f"operant/{DOOR_KEY if registered == 'as built in' else 'Mine-v0'}"
    for limit, arguments in (250, {}), (400, {"max_steps": 400}):
        env = gym.make(name, **arguments)
        env.reset(seed=0)
        assert [env.step(0)[3] for _ in range(limit)].index(True) + 1 == limit == env.unwrapped.max_steps


def test_the_view_changes_no_episode():
    views = {}, {"fully_observed": True}, {"agent_view_size": 11}
    batches = [operant.make("MiniGrid-Dynamic-Obstacles-Random-6x6-v0", 70, seed=1, **view) for view in views]
    for envs in batches:
        envs.reset()
    for actions in random_actions(batches[0].single_action_space, 30, 70):
        usual, whole, wide = results = [envs.step(actions) for envs in batches]
        assert_same([result[1:4] for result in results], [usual[1:4]] * 3)
        assert_same(wide[0]["image"][:, 2:9, 4:], usual[0]["image"])
    expected = encode(batches[0].engine.field("grid"))
    x, y, direction = map(batches[0].engine.field, ["x", "y", "direction"])
    expected[np.arange(70), x, y] = np.stack([np.full(70, 10), np.zeros(70), direction], 1)
    assert_same(whole[0]["image"], expected)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (DOOR_KEY, {"agent_view_size": 4}, "agent_view_size must be odd, but is 4"),
        (DOOR_KEY, {"agent_view_size": 1}, "agent_view_size must be"),
        (DOOR_KEY, {"agent_view_size": 10**9 + 1}, "agent_view_size must be"),
        (DOOR_KEY, {"max_steps": 0}, "max_steps must be"),
        (DOOR_KEY, {"max_steps": 2.5}, "max_steps must be"),
        (DOOR_KEY, {"fully_observed": "no"}, "fully_observed must be True or False"),
        (DOOR_KEY, {"mission_text": 1}, "mission_text must be True or False"),
        (DOOR_KEY, {"size": 4}, "size must be"),
        (DOOR_KEY, {"size": 256}, "size must be"),
        (DOOR_KEY, {"max_step": 4}, "Did you mean 'max_steps'.*are size, max_steps, agent_view_size, fully_observed"),
        (DOOR_KEY, {"width": 4}, "unknown DoorKey parameter 'width'"),
        ("MiniGrid-Empty-5x5-v0", {"agent_start_pos": (3, 3)}, "agent_start_pos must be a free cell"),
        ("MiniGrid-Empty-5x5-v0", {"agent_start_pos": (0, 1)}, "agent_start_pos must be None or"),
        ("MiniGrid-Empty-5x5-v0", {"agent_start_pos": "ab"}, "agent_start_pos must be None or"),
        ("MiniGrid-Empty-Random-5x5-v0", {"agent_start_dir": 2}, "agent_start_dir is 2, but"),
        ("MiniGrid-Dynamic-Obstacles-5x5-v0", {"n_obstacles": 4}, "n_obstacles must be"),
        ("MiniGrid-LavaCrossingS9N1-v0", {"size": 8}, "size must be odd"),
        ("MiniGrid-LavaCrossingS9N1-v0", {"num_crossings": 7}, "num_crossings must be"),
        ("MiniGrid-MemoryS7-v0", {"size": 8}, "size must be odd"),
        ("MiniGrid-MultiRoom-N6-v0", {"num_rooms": 11}, "num_rooms must be"),
        ("MiniGrid-KeyCorridorS3R1-v0", {"num_rows": 17}, "num_rows must be"),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, arguments, message):
    with pytest.raises(operant.ConfigError, match=message):
        operant.make(name, **arguments)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Empty-Random-5x5", {"size": 4}),
        ("Dynamic-Obstacles-Random-5x5", {"size": 255, "n_obstacles": 128}),
        ("LavaCrossingS9N1", {"size": 5, "num_crossings": 2}),
        ("SimpleCrossingS9N1", {"size": 255, "num_crossings": 252, "agent_view_size": 63}),
        ("KeyCorridorS3R1", {"room_size": 16, "num_rows": 16, "fully_observed": True}),
        ("MultiRoom-N6", {"num_rooms": 10}),
        ("RedBlueDoors-6x6", {"size": 4}),
    ],
)
def test_the_extreme_arguments(name, arguments):
    envs = operant.make(f"MiniGrid-{name}-v0", 3, seed=0, max_steps=5, **arguments)
    assert envs.reset()[0] in envs.observation_space
    for actions in random_actions(envs.single_action_space, 12, 3):
        assert envs.step(actions)[0] in envs.observation_space
    assert envs.episode_stats()[0] >= 6


@pytest.mark.parametrize("name", [DOOR_KEY, "MiniGrid-Dynamic-Obstacles-5x5-v0"])
def test_without_walls_the_edge_is_one(name):
    envs = operant.make(name, 50, seed=0, max_steps=1000)
    envs.reset()
    envs.engine.set_field("grid", decode([1, 0, 0]))
    edges = 0
    for actions in random_actions(envs.single_action_space, 100, 50):
        envs.step_no_reset(actions)
        edges += np.isin(envs.engine.field("x"), [0, 4]).sum()
    envs.engine.set_state(envs.engine.get_state())  # which checks every bound
    assert edges > 50


def test_cells_and_codes():
    codes = np.array([[2, 5, 0], [4, 4, 2], [8, 1, 0], [7, 3, 0]], np.uint8)
    assert_same(encode(decode(codes)), codes)
    with pytest.raises(operant.ArgumentError, match=r"codes\[1\] is \[3, 0, 0\]"):
        decode([[1, 0, 0], [3, 0, 0]])
    with pytest.raises(operant.ArgumentError, match="last axis"):
        decode([1, 0])
    envs = operant.make(DOOR_KEY, 2, seed=0)
    before = envs.engine.get_state()
    for field, value in ("grid", 3), ("carrying", decode([2, 5, 0])):
        with pytest.raises(operant.ArgumentError, match=rf"{field}\[1.*not a cell that it can hold"):
            envs.engine.set_field(field, value, mask=[1])
    assert_same(envs.engine.get_state(), before)


def test_a_snapshot_of_another_task_is_refused():
    state = operant.make("MiniGrid-LavaCrossingS9N1-v0").engine.get_state()
    for other in "SimpleCrossingS9N1", "LavaCrossingS9N2":
        with pytest.raises(operant.ArgumentError):
            operant.make(f"MiniGrid-{other}-v0").engine.set_state(state)


def test_a_frame_shows_the_heading_and_what_is_carried():
    env = gym.make(f"operant/{DOOR_KEY}", render_mode="rgb_array").unwrapped
    env.reset(seed=0)
    frames = [env.render(), copy.deepcopy(env).render()]
    env.step(0)
    frames.append(env.render())
    env.engine.set_field("carrying", decode([5, 4, 0]))
    frames.append(env.render())
    assert [np.array_equal(a, b) for a, b in itertools.pairwise(frames)] == [True, False, False]


@pytest.mark.slow
def test_a_task_from_outside_the_package():
    envs = operant.make(operant.load(ROOT / "examples/fetch.pyx").Fetch, 500, seed=0, autoreset_mode="Disabled")
    missions = envs.reset()[0]["mission"]
    returns = np.zeros(500)
    for actions in random_actions(envs.single_action_space, 180, 500):
        observations, rewards, terminated, _, _ = envs.step_no_reset(actions)
        returns += rewards
    held = observations["image"][:, 3, 6]
    assert_same(terminated, held[:, 0] == 6)
    assert_same(returns > 0, terminated & (held[:, 1] == 2 * missions))
    assert (returns > 0).sum() > 100 and (terminated & (returns == 0)).sum() > 100


MISTAKES = ["leave the agent", "direction", "put was", "fill was", "no free cell", "not inside the grid"]
MISTAKES += ["no cell", "the mission", "could enter", "put_agent was"]


@pytest.mark.slow
@pytest.mark.parametrize(("mistake", "message"), list(enumerate(MISTAKES)))
def test_a_mistake_in_a_task_is_an_error(grids, mistake, message):
    with pytest.raises(operant.StepError, match=message):
        envs = operant.make(grids.Mistaken, 3, mistake=mistake)
        envs.reset()
        envs.step([0, 0, 0])


def test_a_python_hook_is_refused():
    class Mine(DoorKey):
        def lay_out(self, i): ...

    with pytest.raises(operant.ConfigError, match="Mine.lay_out is a Python method"):
        operant.make(Mine)


def test_a_success_after_max_steps_still_pays():
    envs = operant.make("MiniGrid-Empty-5x5-v0", max_steps=3, max_episode_steps=50)
    envs.reset()
    assert [envs.step([action])[1][0] for action in (2, 2, 1, 2, 2)] == [0, 0, 0, 0, np.float32(0.1)]


@pytest.mark.slow
def test_the_last_free_cells_are_equally_likely_and_a_task_may_overrule_the_goal(grids):
    envs = operant.make(grids.Crowded, 900, seed=0)
    envs.reset()
    counts = (encode(envs.engine.field("grid")[:, 20, 9:13])[..., 0] == 6).sum(axis=0)
    assert counts[0] == 0 and counts.sum() == 900 and counts[1:].min() > 250
    assert not envs.step(np.full(900, 2))[2].any() and (envs.engine.field("x") == 21).all()
    assert encode(envs.engine.field("grid")[0, 21, 9]).tolist() == [8, 1, 0]
