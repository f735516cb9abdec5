"""Short forms of benchmarks/endurance.py, and the counters near their limits."""

import gc
import os
import signal
import threading
import weakref

import numpy as np
import pytest

import operant
from operant.cli._options import make_any
from operant.engine.internal import layout_of

from support import ONE_OF_EACH, assert_same, random_actions


@pytest.mark.parametrize("tick", [2**31 - 2, 2**32 - 2, 2**53 - 1])
def test_ticks_and_limits_beyond_32_bits(tick):
    envs = operant.make("Pendulum-v1", 2, seed=0, max_episode_steps=tick + 3)
    envs.reset()
    envs.engine.set_state(envs.engine.get_state() | {"engine/tick": np.array([tick, 0])})
    flags = [envs.step_no_reset([[0], [0]])[3].tolist() for _ in range(4)]
    assert flags == [[False, False]] * 2 + [[True, False]] * 2
    assert [envs.engine.world_tick(i) for i in range(2)] == [tick + 3, 4]
    assert envs.episode_stats().mean_length == float(tick + 3)


def test_a_large_return_still_counts_each_reward():
    envs = operant.make("CartPole-v1", 1, seed=0, max_episode_steps=3)
    envs.reset()
    envs.engine.set_state(envs.engine.get_state() | {"engine/episode_return": np.array([[1e12]])})
    for action in 0, 1, 0:
        envs.step([action])
    assert envs.episode_stats().mean_return == 1e12 + 3


@pytest.mark.slow
def test_a_pendulum_is_as_accurate_after_a_hundred_thousand_turns():
    """Without gravity, at 8 rad/s, each step turns it by 0.4 rad."""
    envs = operant.make("Pendulum-v1", 1, seed=0, g=0, max_episode_steps=-1)
    envs.reset()
    torque = np.full((1, 1), 2, np.float32)
    for _ in range(1_600_000):
        envs.step(torque)
    points = np.array([envs.step(torque)[0][0, :2] for _ in range(100)], float) @ [1, 1j]
    np.testing.assert_allclose(np.angle(points[1:] / points[:-1]), 0.4, rtol=0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs /proc")
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_closing_leaves_no_memory_threads_or_files(name):
    def cycle():
        envs = make_any(name, 600, threads=2)
        envs.reset()
        envs.step(random_actions(envs.single_action_space, 1, 600)[0])
        envs.close()
        return [weakref.ref(field.storage.base) for field in layout_of(envs.engine.kernel).internals.values()]

    cycle()
    before = [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]
    memory = [reference for _ in range(5) for reference in cycle()]
    gc.collect()
    assert not any(reference() is not None for reference in memory)
    after = [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]
    assert after[0] <= before[0] and after[1] <= before[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_ctrl_c_leaves_every_world_at_the_end_of_one_step(name):
    envs, twin = (make_any(name, 1100, seed=0, threads=threads) for threads in (2, 1))
    assert_same(envs.reset(), twin.reset())
    (actions,) = random_actions(envs.single_action_space, 1, 1100)
    for delay in 0.001, 0.003, 0.01:
        timer, steps = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)), 0
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            while True:
                envs.step(actions)
                steps += 1
        timer.join()
        for _ in range(steps):
            twin.step(actions)
        if not np.array_equal(*(one.engine.get_state()["engine/tick"] for one in (envs, twin))):
            twin.step(actions)  # the signal came between a step and its count
        assert_same(envs.engine.get_state(), twin.engine.get_state())
