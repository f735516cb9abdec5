import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import operant
from operant import ArgumentError

from support import MODES, TASKS, assert_same, play, python, random_actions


def midway(task, mode="NextStep", n=65):
    envs = operant.make(task, n, seed=1, autoreset_mode=mode, max_episode_steps=12)
    envs.reset()
    envs.set_params([0, n - 1], **{"gravity" if task != "Pendulum-v1" else "g": 0.003})
    actions = random_actions(envs.single_action_space, 60, n)
    play(envs, actions[:24])
    envs.reset_envs(np.arange(0, n, 2))
    play(envs, actions[24:25])
    return envs, actions[25:]


def test_a_run_continues_bit_for_bit_in_another_process(tmp_path):
    runs = [midway(task, mode) for task in TASKS for mode in MODES]
    (tmp_path / "runs").write_bytes(pickle.dumps(runs))
    np.savez(tmp_path / "state.npz", **runs[1][0].engine.get_state())
    code = """
        import pickle, numpy as np, operant
        from support import play
        runs = pickle.load(open("runs", "rb"))
        fresh = operant.make("CartPole-v1", 65, autoreset_mode="NextStep", max_episode_steps=12)
        fresh.engine.set_state(np.load("state.npz"))
        runs.append((fresh, runs[1][1]))
        pickle.dump([(play(*run), run[0].episode_stats()) for run in runs], open("results", "wb"))
    """
    python(code, cwd=tmp_path)
    expected = [(play(*run), run[0].episode_stats()) for run in runs]
    assert_same(pickle.loads((tmp_path / "results").read_bytes()), [*expected, expected[1]])


def test_a_snapshot_is_a_copy_and_can_rewind():
    envs, actions = midway("CartPole-v1")
    state = envs.engine.get_state()
    first = play(envs, actions)
    envs.set_params(gravity=1)
    envs.engine.set_state(state)
    assert_same(play(envs, actions), first)


def test_copies_of_environments_before_and_after_reset():
    envs = operant.make("Pendulum-v1", 3, seed=4, g=[1, 2, 3])
    early = copy.deepcopy(envs)
    with pytest.raises(operant.ResetNeededError):
        early.step(np.zeros((3, 1)))
    assert_same(early.reset(), envs.reset())
    env = gym.make("operant/CartPole-v1")
    env.reset(seed=0)
    twin = pickle.loads(pickle.dumps(env))
    assert_same([twin.step(1), twin.reset()], [env.step(1), env.reset()])


def test_a_callers_later_edits_do_not_reach_a_pickle(probes):
    pictures = np.arange(8).reshape(2, 2, 2)
    engine = operant.BatchedEngine.from_env(probes.Painter, 1, pictures=pictures)
    pictures += 1
    twin = copy.deepcopy(engine)
    twin.step_all([1])
    assert twin.field("image").tolist() == [[[4, 5], [6, 7]]]
    with pytest.raises(ArgumentError, match="tables"):
        operant.BatchedEngine.from_env(probes.Painter, 1, pictures=pictures).set_state(engine.get_state())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version is 3, but this engine's is 2. A newer Operant"),
        ({"environment": "Other", "code": "0"}, "environment is 'Other', but this engine's is 'Walk'"),
        ({"rules/wind": "0"}, "differs from this engine in wind"),
        ({"totals/episodes": -1}, "totals/episodes is -1"),
        ({"totals/return/0": "many"}, "must be one float"),
        ({"max_episode_steps": 7}, "max_episode_steps is 7"),
        ({"field/x": None}, "lacks 'field/x'"),
        ({"field/y": np.zeros(3)}, "unknown entry 'field/y'"),
        ({"field/x": [0, 0, 0]}, "must be an array"),
        ({"field/x": np.zeros(4, np.float32)}, r"shape \(3,\), but is float32 with shape \(4,\)"),
        ({"field/x": np.zeros(3)}, "but is float64"),
        ({"field/x": np.float32([0, 2e6, 0])}, r"x\[1\] is 2(e\+06|000000.0)"),
        ({"field/scale": np.float32([1, 1, np.nan])}, r"scale\[2\] is nan"),
        ({"engine/tick": np.array([0, -1, 0])}, r"tick\[1\] is -1"),
    ],
)
def test_a_bad_snapshot_changes_nothing(probes, change, message):
    engine = operant.BatchedEngine.from_env(probes.Walk, 3)
    state = engine.get_state() | change
    engine.step_all([0, 1, 0])
    before = engine.get_state()
    with pytest.raises(ArgumentError, match=message):
        engine.set_state({key: value for key, value in state.items() if value is not None})
    assert_same(engine.get_state(), before)


@pytest.mark.parametrize("state", [None, b"bytes", {}, [1]])
def test_something_that_is_no_snapshot(state):
    with pytest.raises(ArgumentError, match="get_state"):
        operant.make("CartPole-v1").engine.set_state(state)
