"""Whose memory the results are in, for native and emulated environments alike."""

import numpy as np
import pytest
from python_envs import cartpole

import operant

from support import assert_same

MAKERS = {
    "native": lambda **arguments: operant.make("CartPole-v1", 4, seed=0, **arguments),
    "emulated": lambda **arguments: operant.emulate(cartpole, 4, seed=0, **arguments),
    "workers": lambda **arguments: operant.emulate(cartpole, 4, 2, seed=0, **arguments),
}
ACTIONS = np.array([0, 1, 1, 0])


@pytest.fixture(params=MAKERS)
def make(request):
    made = []

    def make(**arguments):
        made.append(MAKERS[request.param](**arguments))
        made[-1].reset()
        return made[-1]

    yield make
    for envs in made:
        envs.close()


@pytest.mark.parametrize("route", ["from_numpy", "from_dlpack"])
def test_a_tensor_shares_our_memory_and_is_never_overwritten(make, route):
    torch = pytest.importorskip("torch")
    envs, held = make(), []
    for _ in range(60):
        *arrays, info = envs.step(torch.from_numpy(ACTIONS))
        for array in *arrays, info["final_obs"]:
            tensor = getattr(torch, route)(array)
            assert tensor.data_ptr() == array.ctypes.data
            held.append((tensor[1:], array[1:].copy()))  # only a slice of the tensor survives
    assert_same([tensor.numpy() for tensor, _ in held], [values for _, values in held])


def test_copy_false_reuses_the_arrays(make):
    envs = make(copy=False)
    assert all(a is b for a, b in zip(envs.step(ACTIONS)[:4], envs.step(ACTIONS)[:4], strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["step", "step_auto_reset", "step_no_reset"])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_observations_go_straight_into_a_rollout(make, method, library):
    envs, twin = make(), make()
    rollout = np.zeros((31, 4, 4), np.float32)
    given = pytest.importorskip("torch").from_numpy(rollout) if library == "torch" else rollout
    for t in range(30):
        found = getattr(envs, method)(ACTIONS, out=given[t])
        assert found[0].ctypes.data == rollout[t].ctypes.data
        assert_same(found, getattr(twin, method)(ACTIONS))
    before = rollout.copy()
    envs.step_no_reset(ACTIONS)
    assert_same(rollout, before)
    assert not rollout[30].any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((3, 4), np.float32), r"shape \(4, 4\), but has \(3, 4\)"),
        (np.zeros((4, 4)), "has dtype float64"),
        (np.zeros((4, 8), np.float32)[:, ::2], "not contiguous"),
        (np.frombuffer(bytes(64), np.float32).reshape(4, 4), "read-only"),
        ([[0] * 4] * 4, "is a list"),
    ],
)
def test_a_bad_buffer_is_refused_before_anything_moves(make, out, message):
    envs, twin = make(), make()
    with pytest.raises(operant.ArgumentError, match=message):
        envs.step(ACTIONS, out=out)
    assert_same(envs.step(ACTIONS), twin.step(ACTIONS))


def test_each_agent_has_its_own_buffer(probes):
    envs = operant.make_multi(probes.Duel, 2)
    envs.reset()
    out = {"pusher": np.zeros((2, 1), np.float32), "chooser": np.zeros((2, 2), np.float32)}
    actions = {"chooser": [5, 7], "pusher": np.ones((2, 2))}
    envs.step(actions, out=out)
    assert out["pusher"].tolist() == [[5], [7]] and out["chooser"].all()
    with pytest.raises(operant.ArgumentError, match="out must be a dict with the keys"):
        envs.step(actions, out=out["pusher"])


def test_a_halted_world_stands_still(make):
    envs = make()
    before = envs.step(ACTIONS)[0]
    envs.halt_envs([1, 2])
    observations, rewards, terminated, truncated, _ = envs.step_no_reset(ACTIONS)
    assert (observations == before).all(axis=1).tolist() == (rewards == 0).tolist() == [False, True, True, False]
    assert not (terminated | truncated).any() and envs.episode_stats().count == 0
    envs.reset_envs([1])
    assert envs.step_no_reset(ACTIONS)[1].tolist() == [1, 1, 0, 1]
