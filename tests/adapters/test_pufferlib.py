import contextlib
import copy
import functools
import importlib
import importlib.util
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from python_envs import Musical, Recycler, cartpole

import operant

from support import assert_same, python

pytestmark = pytest.mark.skipif(importlib.util.find_spec("pufferlib") is None, reason="PufferLib is not installed")


@pytest.fixture(scope="module", autouse=True)
def pufferlib(tmp_path_factory):
    """Importing it leaves a link in the working directory and changes the warning filters."""
    with contextlib.chdir(tmp_path_factory.mktemp("puffer")), warnings.catch_warnings():
        for name in "vector", "models", "pytorch":
            importlib.import_module(f"pufferlib.{name}")
    return importlib.import_module("pufferlib")


def buffers(rows):
    """Slices of larger arrays, as a backend passes them, full of values that a step must replace."""
    kinds = {"observations": np.float32, "rewards": np.float32, "actions": np.int32}
    names = "observations", "rewards", "terminals", "truncations", "masks", "actions"
    whole = {
        name: np.ones((rows + 2, 4) if name == "observations" else rows + 2, kinds.get(name, bool)) for name in names
    }
    return whole, {name: array[1:-1] for name, array in whole.items()}


@pytest.mark.parametrize("env", ["CartPole-v1", cartpole])
def test_it_writes_a_plain_batchs_results_into_the_buffers(pufferlib, env):
    whole, buf = buffers(9)
    ours = operant.puffer_env(env, 9, buf=buf, seed=2, max_episode_steps=15, log_interval=10)
    assert isinstance(ours, pufferlib.PufferEnv) and ours.num_agents == ours.agents_per_batch == 9
    twin = operant.puffer_env(env, 9, seed=2, max_episode_steps=15)
    assert_same(ours.reset(7), twin.reset(7))
    assert not (buf["rewards"].any() or buf["terminals"].any() or buf["truncations"].any())
    ends, limits, logs = 0, 0, []
    for actions in np.random.default_rng(0).integers(2, size=(9, 100)).T:  # strided int64
        *arrays, infos = ours.step(actions)
        observations, rewards, terminated, truncated, _ = twin.envs.step(actions)
        assert all(a is b for a, b in zip(arrays, buf.values(), strict=False))
        assert_same(arrays, [observations, np.float32(rewards), terminated | truncated, truncated])
        ends, limits, logs = ends + buf["terminals"].sum(), limits + (truncated & ~terminated).sum(), logs + infos
    assert limits and len(logs) == 10 and sum(log["episodes"] for log in logs) == ends
    mean = sum(log["episodes"] * log.get("episode_return", 0) for log in logs) / ends
    assert mean == pytest.approx(twin.envs.episode_stats().mean_return)
    assert buf["masks"].all() and all((array[[0, -1]] == 1).all() for array in whole.values())


@pytest.mark.parametrize("env", ["CartPole-v1", cartpole])
def test_no_two_seedings_share_a_world(env):
    def starts(own, at_reset):
        return operant.puffer_env(env, 4, seed=own).reset(at_reset)[0]

    rows = np.concatenate([starts(own, at_reset) for own in (0, 1, 2, None) for at_reset in (None, 0, 1, 2)])
    assert len(np.unique(rows, axis=0)) == 64
    assert_same([starts(1, None), starts(1, 2)], [rows[16:20], rows[28:32]])
    assert (starts(None, None) != starts(None, None)).all()
    envs = operant.puffer_env(env, 4)
    assert (envs.reset()[0].copy() != envs.reset()[0]).all()


def test_agents_that_have_left_are_padded_and_masked():
    env = operant.puffer_env(Musical, log_interval=3)
    env.async_reset(0)
    steps = []
    for _ in range(3):
        env.send(np.ones(3, np.int32))
        observations, rewards, terminals, _, infos, _, masks = env.recv()
        steps.append([part.tolist() for part in (observations[:, 0], rewards, terminals, masks)])
    assert steps == [
        [[11, 0, 31], [1, 2, 3], [0, 1, 0], [1, 1, 1]],
        [[12, 0, 0], [1, 0, 3], [0, 1, 1], [1, 0, 1]],
        [[10, 20, 30], [1, 0, 0], [1, 1, 1], [1, 1, 1]],
    ]
    returns = {"episode_return/zoe": 3, "episode_return/max": 2, "episode_return/ada": 6, "episode_return": 11 / 3}
    assert infos == [{"episodes": 1, "episode_length": 3, "zoe/age": 3, **returns}]


@pytest.mark.parametrize("case", ["Party", "Duel", "Pendulum-v1", "flags", "nested"])
def test_the_default_policy_plays_on_the_serial_backend(pufferlib, probes, case):
    import torch

    nested = Dict(picture=Box(0, 255, (3,), np.uint8), place=Box(-1, 1, (2,)), side=Discrete(3))
    python_envs = {
        "flags": lambda: Recycler(Box(0, 1, (2,), bool)),
        "nested": lambda: Recycler(nested, Discrete(2, start=4)),
    }
    creator = functools.partial(
        operant.puffer_env, python_envs.get(case) or getattr(probes, case, case), 2, max_episode_steps=3
    )
    vecenv = pufferlib.vector.make(creator, backend="Serial", num_envs=2)
    policy = pufferlib.models.Default(vecenv.driver_env, 8)
    observations, ended = torch.from_numpy(vecenv.reset()[0]), False
    assert observations.numpy().dtype in pufferlib.pytorch.numpy_to_torch_dtype_dict
    for _ in range(4):
        actions = pufferlib.pytorch.sample_logits(policy(observations)[0])[0].numpy()
        if actions.dtype.kind == "f":
            actions = actions.clip(vecenv.action_space.low, vecenv.action_space.high)
        ended |= vecenv.step(actions)[2]
    assert ended.all() and observations.any()
    if case == "nested":
        theirs = pufferlib.pytorch.nativize_tensor(observations, pufferlib.pytorch.nativize_dtype(vecenv.emulated))
        ours = vecenv.driver_env.unpack(observations)
        assert_same([theirs[key].numpy().ravel() for key in nested], [ours[key].numpy().ravel() for key in nested])


@pytest.mark.slow
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_worker_processes_step_distinct_worlds_correctly(tmp_path, start_method):
    python(
        """
        import functools, multiprocessing, sys, numpy as np, operant, pufferlib.vector
        multiprocessing.set_start_method(sys.argv[1])
        threaded = operant.make("CartPole-v1", 2048, threads=2)  # a forked child must not wait for these threads
        threaded.reset()
        settings = {"threads": 2, "max_episode_steps": 12, "log_interval": 5}
        creator = functools.partial(operant.puffer_env, "CartPole-v1", 1024, **settings)
        vecenv = pufferlib.vector.make(creator, backend="Multiprocessing", num_envs=4, num_workers=2, overwork=True)
        try:
            observations = vecenv.reset(seed=3)[0]
            assert len(np.unique(observations, axis=0)) == 4096
            twins = [creator(seed=index) for index in range(4)]
            for index, twin in enumerate(twins):
                twin.reset(3 + index // 2 + index % 2)  # the second and the third get the same seed
            ends = logged = 0
            for actions in np.random.default_rng(0).integers(2, size=(15, 4, 1024)):
                *found, infos = vecenv.step(actions.ravel())
                wanted = zip(*(twin.step(own)[:4] for twin, own in zip(twins, actions)))
                assert all((a == np.concatenate(b)).all() for a, b in zip(found, wanted, strict=True))
                ends, logged = ends + found[2].sum(), logged + sum(info["episodes"] for info in infos)
            assert ends == logged == 4096
        finally:
            vecenv.close()
        """,
        start_method,
        cwd=tmp_path,
        PYTHONPATH=operant.__path__[0] + "/..",
    )


def test_a_failed_world_does_not_hide_the_others_ends(probes):
    env = operant.puffer_env(probes.Walk, 2, max_episode_steps=1, log_interval=1)
    env.reset()
    with pytest.raises(operant.StepError) as caught:
        env.step([0, 2])
    assert env.terminals.tolist() == [True, False] and caught.value.result[4][0]["odd"] == 1


def test_bad_arguments():
    buf = buffers(3)[1]
    for arguments, message in [
        ({"buf": buffers(4)[1]}, r"buf\['observations'\] must have shape \(3, 4\), but has \(4, 4\)"),
        ({"buf": buf | {"rewards": np.zeros(3)}}, r"buf\['rewards'\] must be .* float32 .* has dtype float64"),
        ({"buf": {}}, "buf must be a dict with the keys"),
        ({"seed": 0.5}, "seed must be"),
        ({"log_interval": 0}, "log_interval must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            operant.puffer_env("CartPole-v1", 3, **arguments)
    env = operant.puffer_env("CartPole-v1", 3, render_mode="rgb_array")
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0, 0])
    before = env.reset()[0].copy()
    with pytest.raises(operant.ArgumentError, match=r"actions\[2\] is 2"):
        env.step([0, 0, 2])
    assert_same(env.observations, before)
    assert env.render().shape == (400, 600, 3)


def test_a_native_dict_is_a_packed_record(games, pufferlib):
    env, plain = operant.puffer_env(games.Corridor, 6), operant.make(games.Corridor, 6)
    env.reset()
    plain.engine.set_state(env.envs.engine.get_state())
    for actions in np.random.default_rng(0).integers(0, 2, (12, 6)):
        records = env.step(actions)[0].view(env.emulated["emulated_observation_dtype"])[:, 0]
        wanted = plain.step(actions)[0]
        assert_same({key: records[key] for key in records.dtype.names}, wanted)
    tensors = pufferlib.pytorch.nativize_tensor(
        importlib.import_module("torch").from_numpy(env.observations), pufferlib.pytorch.nativize_dtype(env.emulated)
    )
    assert_same(tensors["image"].numpy(), wanted["image"])


def test_a_row_that_waits_for_its_turn_is_not_masked(games):
    env = operant.puffer_env(games.TicTacToe, 1)
    env.reset()
    for move in 0, 3, 1, 4, 2:
        _, rewards, terminals, *_ = env.step(np.array([move, move]))
        assert env.masks.all()
    assert (rewards.tolist(), terminals.tolist()) == ([1, -1], [True, True])


@pytest.mark.parametrize("env_id", ["CartPole-v1", "MiniGrid-Empty-Random-5x5-v0", "MPE-SimpleSpread-v4"])
def test_a_pickle_or_a_copy_continues_bit_for_bit(env_id):
    env = operant.puffer_env(env_id, 3, log_interval=8, max_episode_steps=4)
    env.reset(seed=0)
    for _ in range(5):
        env.step(env.action_space.sample())
    copies = pickle.loads(pickle.dumps(env)), copy.deepcopy(env)
    for other in copies:
        assert_same(other.observations, env.observations)
    for _ in range(20):
        actions = env.action_space.sample()
        wanted = env.step(actions)
        for other in copies:
            assert_same(other.step(actions), wanted)


def test_it_follows_an_assignment_that_builds_the_kernel_again():
    env = operant.puffer_env("FrozenLake-v1", 16)
    env.reset(seed=0)
    env.envs.is_slippery = False
    assert env.step(np.ones(16, int))[0].ravel().tolist() == env.envs.s.tolist() == [4] * 16
