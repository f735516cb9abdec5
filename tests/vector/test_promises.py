"""Promises 1 to 4, over thread counts and batch sizes around the word and tile boundaries."""

import weakref

import numpy as np
import pytest

import operant

from support import MODES, TASKS, assert_same, play, random_actions

SIZES = [1, 63, 64, 65, 1000]
batches = pytest.mark.parametrize(("n", "threads"), [(n, threads) for n in SIZES for threads in (1, 2)])


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", TASKS)
def test_same_seed_same_bits(task, mode):
    actions = random_actions(operant.make(task).single_action_space, 70, 1000)
    name, default = ("g", 10) if task == "Pendulum-v1" else ("gravity", 0.0025 if "Mountain" in task else 9.8)
    gravity = default * np.where(np.arange(1000) % 7, 1, 1.1)

    def run(worlds, threads):
        arguments = {"autoreset_mode": mode, "max_episode_steps": 30, name: gravity[worlds]}
        envs = operant.make(task, len(worlds), seed=worlds, threads=threads, **arguments)
        envs.reset()
        return play(envs, actions[:, worlds])

    whole, rng = run(np.arange(1000), 1), np.random.default_rng(0)
    for n in SIZES:
        for threads in 1, 2, None:
            worlds = rng.permutation(1000)[:n]
            assert_same(run(worlds, threads), [column[:, worlds] for column in whole])
    alike = np.flatnonzero(gravity == default)  # these share one row of parameters
    assert_same(run(alike, 2), [column[:, alike] for column in whole])


@pytest.mark.slow
@batches
@pytest.mark.parametrize("task", ["CartPole-v1", "Acrobot-v1"])
def test_nothing_is_lost_at_an_episodes_end(task, n, threads):
    """Same-step autoreset reports what holding and resetting by hand shows."""
    auto, manual = (operant.make(task, n, seed=2, threads=threads, max_episode_steps=18) for _ in range(2))
    assert_same(auto.reset(), manual.reset())
    seen = set()
    for step, actions in enumerate(random_actions(auto.single_action_space, 200, n)):
        observations, *results, info = auto.step_auto_reset(actions)
        last, *expected, _ = manual.step_no_reset(actions)
        assert_same((info["final_obs"], *results), (last, *expected))
        ended = operant.ResetMask.from_done_flags(*expected[1:])
        assert_same(info["_final_obs"], np.asarray(ended))
        assert_same(observations, manual.reset_envs(ended)[0])
        assert_same(auto.reset_envs([step % n] * (step < 9)), manual.reset_envs([step % n] * (step < 9)))
        seen |= set(zip(*results[1:], strict=True))
    assert seen >= ({(True, False), (False, True)} if task == "CartPole-v1" else {(False, True)})
    assert_same(auto.episode_stats(), manual.episode_stats())


def arrays_of(result):
    return [*result[:4], result[4]["final_obs"], result[4]["_final_obs"]]


@pytest.mark.slow
@batches
@pytest.mark.parametrize("hold", [lambda a: a, lambda a: a[::2], lambda a: a.T[:][...], memoryview, np.from_dlpack])
def test_an_array_the_caller_holds_is_never_written_again(n, threads, hold):
    envs = operant.make("CartPole-v1", n, seed=0, threads=threads)
    envs.reset()
    held = []
    for step, actions in enumerate(random_actions(envs.single_action_space, 90, n)):
        if step % 3:
            envs.step(actions)
        else:
            held += [(hold(array), np.array(hold(array))) for array in arrays_of(envs.step(actions))]
    for view, original in held:
        assert_same(np.asarray(view), original)


@batches
def test_arrays_are_recycled_once_dropped_or_with_copy_false(n, threads):
    for copy in True, False:
        envs, actions = operant.make("CartPole-v1", n, seed=0, threads=threads, copy=copy), np.ones(n, int)
        envs.reset()
        addresses = set()
        for _ in range(20):
            result = envs.step(actions)
            addresses |= {array.ctypes.data for array in arrays_of(result)}
        assert len(addresses) == (12 if copy else 6)


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize(
    "tamper",
    [
        lambda a: a.setflags(write=False),
        lambda a: a.resize(a.size),
        lambda a: a.__setstate__(np.ones(1).__reduce__()[2]),
    ],
)
def test_an_array_that_the_caller_altered_is_not_reused(tamper, copy):
    envs, twin = operant.make("CartPole-v1", 9, seed=0, copy=copy), operant.make("CartPole-v1", 9, seed=0)
    tamper(envs.reset()[0])
    twin.reset()
    observations = envs.step([0] * 9)[0]
    assert observations.flags.writeable
    assert_same(observations, twin.step([0] * 9)[0])


def test_a_weak_reference_counts_as_holding():
    envs = operant.make("CartPole-v1", 9, seed=0)
    weak = weakref.ref(envs.reset()[0])
    original = weak().copy()
    envs.step([0] * 9)
    assert_same(weak(), original)


@pytest.mark.slow
@batches
@pytest.mark.parametrize("method", ["step", "step_auto_reset", "step_no_reset"])
@pytest.mark.parametrize(
    ("task", "bad", "takes"),
    [
        ("CartPole-v1", 2, "CartPole takes 0 or 1"),
        ("CartPole-v1", -1, "0 or 1"),
        ("CartPole-v1", 2**32, "0 or 1"),
        ("CartPole-v1", -(2**63), "0 or 1"),
        ("CartPole-v1", 0.5, "0 or 1"),
        ("Acrobot-v1", np.nan, "whole numbers from 0 to 2"),
        ("Pendulum-v1", np.nan, "finite"),
        ("Pendulum-v1", -np.inf, "finite"),
        ("Pendulum-v1", 1e300, "finite float32"),
    ],
)
def test_a_refused_step_names_the_row_and_changes_nothing(n, threads, method, task, bad, takes):
    envs = operant.make(task, n, seed=0, threads=threads, copy=False)
    envs.reset()
    actions = np.zeros(envs.action_space.shape, type(bad))
    result = getattr(envs, method)(actions)
    before = envs.engine.get_state(), [array.copy() for array in result[:4]]
    actions[n - 1] = bad
    with pytest.raises(operant.ArgumentError, match=rf"actions\[{n - 1}(, 0)?\] is .*{takes}"):
        getattr(envs, method)(actions)
    assert_same((envs.engine.get_state(), result[:4]), before)


def test_a_finite_action_outside_its_box_reaches_the_kernel():
    envs = operant.make("MountainCarContinuous-v0")
    envs.reset()
    assert envs.step([[30.0]])[1][0] == pytest.approx(-90)
