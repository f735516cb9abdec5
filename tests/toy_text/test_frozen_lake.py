import copy
import re

import numpy as np
import pytest
from toy_text.toy_kit import assert_alike, ours, started, theirs, through_a_pickle

import operant
from operant.cli import main
from operant.engine import ArgumentError, ConfigError
from operant.toy_text._maps import draw_map

ROWS = ["SFH", "FFG"]


@pytest.mark.parametrize(
    "desc",
    [
        ROWS,
        tuple(ROWS),
        [list(row) for row in ROWS],
        [row.encode() for row in ROWS],
        np.array(ROWS),
        np.array([list(row) for row in ROWS]),
        np.array(ROWS, dtype="c"),
    ],
)
def test_a_map_may_take_several_forms(desc):
    reference = theirs("FrozenLake-v1", desc=ROWS).unwrapped
    for env in ours("FrozenLake-v1", desc=desc).unwrapped, operant.make("FrozenLake8x8-v1", 2, desc=desc):
        assert (env.nrow, env.ncol, env.desc.dtype) == (2, 3, reference.desc.dtype)
        assert env.desc.tolist() == reference.desc.tolist()
        assert env.P == reference.P


@pytest.mark.parametrize(
    ("desc", "message"),
    [
        (["SFF", "FG"], "row 1 has 2 letters and row 0 has 3"),
        (["SFF", "FxG"], "row 1, column 1 of desc must be 'S', 'F', 'H' or 'G', but is 'x'"),
        (["Sé"], "row 0, column 1 of desc"),
        ([["S", "FG"]], "row 0, column 1 of desc"),
        ([["S", ""]], "row 0, column 1 of desc"),
        ([["S", 1]], "row 0, column 1 of desc"),
        (np.zeros((2, 2, 2)), "row 0, column 0 of desc"),
        (["FF", "FG"], "must have an 'S'"),
        ([], "desc must have 1 to 256 rows, but has 0"),
        ([""], "row 0 of desc must have 1 to 256 letters, but has 0"),
        ("SFFG", "desc must be a list of rows"),
        (b"SFFG", "desc must be a list of rows"),
        (np.array("SG"), "desc must be a list of rows"),
        ({"SG"}, "desc must be a list of rows"),
        (4, "desc must be a list of rows"),
        (["SG", None], "row 1 of desc must be a string or a list of letters, but is None"),
        (["S"] * 257, "1 to 256 rows, but has 257"),
        (["S" * 257], "1 to 256 letters, but has 257"),
        (np.broadcast_to(b"S", (10**6, 10**6)), "1 to 256 rows, but has 1,000,000"),
    ],
)
def test_a_bad_map_is_refused(desc, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        operant.make("FrozenLake-v1", 2, desc=desc)


def test_the_largest_and_the_smallest_map_work():
    desc = ["F" * 256] * 255 + ["F" * 254 + "SG"]
    env = ours("FrozenLake-v1", desc=desc, is_slippery=False, render_mode="rgb_array")
    assert env.reset(seed=0)[0] == 65_534
    first = env.render()
    assert env.step(2)[:3] == (65_535, 1, True)
    assert first.shape == env.render().shape == (512, 512, 3) and (first != env.render()).any()

    env = ours("FrozenLake-v1", desc=["S"])
    env.reset(seed=0)
    assert env.step(1)[:3] == (0, 0, False)


@pytest.mark.slow
def test_random_maps_are_distributed_as_gymnasiums():
    theirs("FrozenLake-v1")
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    rng = np.random.default_rng(0)
    maps = np.array([draw_map(rng) for _ in range(4000)], dtype="c")
    their_maps = np.array([generate_random_map(seed=seed) for seed in range(4000)], dtype="c")
    assert (maps[:, 0, 0] == b"S").all() and (maps[:, -1, -1] == b"G").all()
    holes, their_holes = maps == b"H", their_maps == b"H"
    assert_alike(holes.sum(axis=(1, 2)), their_holes.sum(axis=(1, 2)))
    assert_alike(np.argwhere(holes)[:, 1:], np.argwhere(their_holes)[:, 1:])
    near_ends = np.s_[:, [0, 1, 6, 7], [1, 0, 7, 6]]  # where the need for a path shows most
    assert_alike(holes[near_ends], their_holes[near_ends])


def random_lake(seed=0):
    return started("FrozenLake-v1", 64, seed=seed, map_name=None)


def test_a_random_map_is_drawn_once_for_each_batch():
    envs = random_lake()
    desc = envs.desc.tolist()
    envs.reset(seed=5)
    assert envs.desc.tolist() == desc


def test_a_random_map_follows_from_the_first_seed():
    def lake(seed, worlds=2):
        return operant.make("FrozenLake-v1", worlds, seed=seed, map_name=None).desc.tobytes()

    assert lake(7) == lake(7, 30) == lake([7, 1]) == lake(np.array([7, 2]))
    assert len({lake(seed) for seed in (0, 1, 2, None, None)}) == 5


@pytest.mark.slow
def test_a_training_run_keeps_its_random_map(tmp_path, capsys):
    flags = ["-p", "map_name=None", "-p", "is_slippery=False", "--seed", "5", "-t", "1"]
    assert main(["train", "FrozenLake-v1", *flags, "--steps", "20000", "-o", str(tmp_path)]) == 0
    assert "could not be scored" not in capsys.readouterr().err
    desc = operant.make("FrozenLake-v1", seed=5, map_name=None).desc
    assert all(row.tobytes().decode() in (tmp_path / "settings.json").read_text() for row in desc)
    assert main(["train", "--resume", str(tmp_path)]) == 0


def through_a_snapshot(envs):
    with pytest.raises(ArgumentError, match="tables"):
        random_lake(seed=1).engine.set_state(envs.engine.get_state())
    other = started("FrozenLake-v1", 64, desc=envs.desc)
    other.engine.set_state(envs.engine.get_state())
    return other


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_a_pickle, through_a_snapshot])
def test_a_copy_keeps_the_random_map(duplicate):
    envs = random_lake()
    other = duplicate(envs)
    assert other.desc.tolist() == envs.desc.tolist()
    assert other.P == envs.P
    for actions in np.random.default_rng(0).integers(4, size=(200, 64)):
        np.testing.assert_equal(other.step(actions), envs.step(actions))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_a_pickle])
def test_a_copy_of_one_world_keeps_the_random_map(duplicate):
    env = ours("FrozenLake-v1", map_name=None, render_mode="rgb_array")
    env.reset(seed=0)
    other = duplicate(env)
    assert other.unwrapped.P == env.unwrapped.P
    assert (other.render() == env.render()).all()


def test_set_params_says_that_the_arguments_belong_to_the_batch():
    with pytest.raises(ArgumentError, match=r"'is_slippery', because FrozenLake has no parameter .* when you make"):
        operant.make("FrozenLake-v1", 2).set_params(is_slippery=False)
