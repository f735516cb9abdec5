"""MiniGrid's attribute names, used on ours and on the real one alike."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import operant

objects = pytest.importorskip("minigrid.core.world_object")

NAME = "MiniGrid-DoorKey-6x6-v0"


def facts(item):
    return item and (item.type, item.color, item.encode(), getattr(item, "is_locked", False))


@pytest.mark.slow
def test_a_world_that_is_copied_by_attribute_plays_alike():
    ours, theirs = gym.make(f"operant/{NAME}", mission_text=True).unwrapped, gym.make(NAME).unwrapped
    rng, ends = np.random.default_rng(0), set()
    ours.reset(seed=0)
    for seed in range(30):
        theirs.reset(seed=seed)
        theirs.carrying, theirs.step_count = objects.Key("yellow"), 20
        for env in ours, theirs:
            env.max_steps = 60 + seed % 2
        for name in "grid", "agent_pos", "agent_dir", "carrying", "step_count", "mission":
            setattr(ours, name, getattr(theirs, name))
        for env in ours, theirs:
            env.grid.set(1, 4, objects.Goal())
        while True:
            action = rng.integers(6)
            mine, wanted = ours.step(action), theirs.step(action)
            assert (mine[0]["image"] == wanted[0]["image"]).all() and mine[1:4] == pytest.approx(wanted[1:4])
            for name in "agent_pos", "agent_dir", "step_count", "front_pos", "dir_vec", "mission", "max_steps":
                assert np.array_equal(getattr(ours, name), getattr(theirs, name)), name
            assert (ours.steps_remaining, *ours.right_vec) == (theirs.steps_remaining, *theirs.right_vec)
            assert facts(ours.carrying) == facts(theirs.carrying)
            assert facts(ours.grid.get(*ours.front_pos)) == facts(theirs.grid.get(*theirs.front_pos))
            if any(mine[2:4]):
                break
        assert (ours.grid.encode() == theirs.grid.encode()).all()
        ends.add(mine[2:4])
    assert {(True, False), (False, True)} <= ends


def test_the_actions_have_their_names():
    ours, theirs = gym.make(f"operant/{NAME}").unwrapped, gym.make(NAME).unwrapped
    assert dict(pickle.loads(pickle.dumps(ours.actions)).__members__) == dict(theirs.actions.__members__)


def test_copies_of_a_grid_are_apart_from_the_world():
    envs = operant.make(NAME, 2)
    envs.reset(seed=0)
    grid = envs.grid[1]
    kept = [grid.copy(), copy.deepcopy(grid), pickle.loads(pickle.dumps(grid)), envs.get_attr("grid")[1]]
    grid.set(0, 0, None)
    assert [each.get(0, 0).type for each in kept] == ["wall"] * 4
    assert envs.engine.field("grid")[:, 0, 0].tolist() == [130, 1]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("agent_pos", (2, 6), "y is 6, but must be at most 5"),
        ("step_count", 360, "at most 359"),
        ("mission", "rest", "unknown mission 'rest'"),
        ("carrying", objects.Wall(), "not a cell that it can hold"),
        ("carrying", objects.Box("red", objects.Key()), "with nothing inside it"),
        ("see_through_walls", True, "built into DoorKey"),
        ("highlight", False, "built into DoorKey"),
        ("agent_pov", True, "built into DoorKey"),
        ("tile_size", 8, "built into DoorKey"),
        ("size", 8, "would change"),
    ],
)
def test_a_refused_assignment_changes_nothing(name, value, message):
    env = gym.make(f"operant/{NAME}").unwrapped
    env.reset(seed=0)
    before = env.engine.snapshot_hash(0), env.step_count
    with pytest.raises((AttributeError, operant.ArgumentError), match=message):
        setattr(env, name, value)
    assert (env.engine.snapshot_hash(0), env.step_count) == before


def test_a_policy_for_the_real_one_can_be_saved(tmp_path):
    envs = operant.emulate(lambda: gym.make(NAME), 2)
    policy, seen = operant.Policy(envs.unpacked_observation_space, envs.single_action_space), envs.reset(seed=0)[0]
    policy.save(tmp_path / "policy.safetensors")
    assert (operant.Policy.load(tmp_path / "policy.safetensors")(seen) == policy(seen)).all()
