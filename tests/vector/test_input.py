"""What the vector environment accepts, and how it refuses the rest."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

import operant
from operant import ArgumentError, ConfigError

from support import SANITIZED, assert_same, python


class Exported:
    """A tensor from a library that speaks only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


FORMS = [
    *(
        lambda a, t=t: a.astype(t)
        for t in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "u8", "f2", "f4", "f8", "g", ">i8", "O"]
    ),
    np.ndarray.tolist,
    tuple,
    np.asfortranarray,
    lambda a: np.repeat(a, 2, axis=0)[::2],
    lambda a: a[::-1].copy()[::-1],
    lambda a: np.broadcast_to(a, a.shape),
    np.ma.array,
    unaligned,
    Exported,
]
SPACES = [
    Discrete(2),
    MultiDiscrete([2, 3, 4]),
    MultiBinary([2, 2]),
    Box(-1, 1, (1,)),
    Box(0, 5, (2,), np.int16),
    Box(-1, 1, (2, 3)),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_in_any_form(probes, space):
    envs = operant.make(probes.Echo, 700, space=space, threads=2)
    envs.reset()
    for seed, form in enumerate(FORMS):
        actions = np.random.default_rng(seed).integers(2, size=(700, *space.shape))
        np.testing.assert_array_equal(envs.step(form(actions))[0], actions.reshape(700, -1))


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    envs, twin = (operant.make("Pendulum-v1", 3, seed=0) for _ in range(2))
    assert_same(envs.reset(), twin.reset())
    values = torch.tensor([[0.5], [-1.0], [2.0]])
    for tensor in values, values.bfloat16(), values.clone().requires_grad_(), values.repeat(1, 2)[:, :1]:
        assert_same(envs.step(tensor), twin.step(values.numpy()))


def test_each_component_has_its_own_range(probes):
    envs = operant.make(probes.Echo, 2, space=MultiDiscrete([2, 5], start=[-1, 10]))
    envs.reset()
    assert envs.step([[-1, 14], [0, 10]])[0].tolist() == [[-1, 14], [0, 10]]
    with pytest.raises(ArgumentError, match=r"actions\[1, 1\] is 9, but Echo takes whole numbers from 10 to 14"):
        envs.step([[0, 10], [0, 9]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda e: e.step([0, 1]), ArgumentError, r"shape \(3,\).*shape is \(2,\)"),
        (lambda e: e.step(np.zeros((3, 1))), ArgumentError, r"shape is \(3, 1\)"),
        (lambda e: e.step(1), ArgumentError, r"shape is \(\)"),
        (lambda e: e.step(None), ArgumentError, "actions is None"),
        (lambda e: e.step([0, None, 0]), ArgumentError, r"actions\[1\] is None"),
        (lambda e: e.step([0, 0, "1"]), ArgumentError, r"actions\[2\] is '1'"),
        (lambda e: e.step([0, 1j, 0]), ArgumentError, r"actions\[1\] is 1j"),
        (lambda e: e.step([0, 2**70, 0]), ArgumentError, r"actions\[1\]"),
        (lambda e: e.step([0, [0, 1], 0]), ArgumentError, "regular array"),
        (lambda e: e.step(np.uint64([0, 2**64 - 1, 0])), ArgumentError, r"actions\[1\] is 18446744073709551615"),
        (lambda e: e.step(np.ma.array([0, 0, 0], mask=[0, 1, 0])), ArgumentError, "masked"),
        (lambda e: e.reset(seed=[1, 2]), ArgumentError, "3 worlds, but there are 2"),
        (lambda e: e.reset(seed=2**64), ArgumentError, "fits 64 bits"),
        (lambda e: e.reset(seed=1.5), ArgumentError, "is 1.5"),
        (lambda e: e.reset(seed="123"), ArgumentError, "is '123'"),
        (lambda e: e.reset(seed=1, options={"low": [0, 0.1, 0]}), ArgumentError, "0.1 and 0.05 for world 1"),
        (lambda e: e.reset(options={"high": np.nan}), ArgumentError, "high is nan"),
        (lambda e: e.reset(options=[1]), ArgumentError, "must be a dict"),
        (lambda e: e.reset(options={"reset_mask": [True] * 3}), TypeError, "is a list"),
        (lambda e: e.reset(options={"reset_mask": np.ones(3)}), TypeError, "dtype float64"),
        (lambda e: e.reset(options={"reset_mask": np.ones(2, bool)}), ValueError, r"shape \(3,\)"),
        (lambda e: e.reset(options={"reset_mask": np.zeros(3, bool)}), ValueError, "all false"),
        (lambda e: e.reset_envs([0, 3]), ArgumentError, r"mask\[1\] is 3"),
        (lambda e: e.reset_envs([-1]), ArgumentError, r"mask\[0\] is -1"),
        (lambda e: e.reset_envs([0.0]), ArgumentError, "integer indices"),
        (lambda e: e.reset_envs([0, 0, 1]), ArgumentError, r"astype\(bool\)"),
        (lambda e: e.reset_envs(operant.ResetMask(4)), ArgumentError, r"shape \(3,\)"),
        (lambda e: e.set_params(gravity=1, pole_mas=1), ArgumentError, "Did you mean 'pole_mass'"),
        (lambda e: e.set_params(gravity=1, dt=[1, 0, 1]), ArgumentError, r"dt\[1\] is 0, but must be above 0"),
        (lambda e: e.set_params(sutton_barto_reward=2), ArgumentError, "at most 1"),
        (lambda e: e.set_params(x=1), ArgumentError, "unknown CartPole parameter 'x'"),
    ],
)
def test_bad_calls_change_nothing(call, error, message):
    envs, twin = (operant.make("CartPole-v1", 3, seed=0) for _ in range(2))
    assert_same(envs.reset(), twin.reset())
    with pytest.raises(error, match=message):
        call(envs)
    assert_same(envs.engine.get_state(), twin.engine.get_state())
    assert_same(envs.reset(), twin.reset())


def test_the_callers_options_are_left_alone():
    envs, options = operant.make("CartPole-v1", 2), {"reset_mask": np.array([True, False])}
    before = envs.reset()[0]
    assert (envs.reset(options=options)[0] == before).all(axis=1).tolist() == [False, True]
    assert list(options) == ["reset_mask"]


def test_before_reset_and_after_close():
    envs = operant.make("CartPole-v1", 2)
    steps = [envs.step, envs.step_auto_reset, envs.step_no_reset, envs.reset_envs]
    for call in steps:
        with pytest.raises(gym.error.ResetNeeded, match="call reset"):
            call([0, 1])
    envs.reset()
    envs.close()
    envs.close()
    for call in [*steps, lambda _: envs.reset(), lambda _: envs.set_params(dt=1)]:
        with pytest.raises(operant.ClosedError, match="closed"):
            call([0, 1])


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("cartpole", {}, "Did you mean 'CartPole-v1'"),
        ("operant/Pendulum-v0", {}, "Did you mean 'operant/Pendulum-v1'"),
        (3, {}, "a registered id, a Kernel class or a description"),
        (dict, {}, "a registered id"),
        ("CartPole-v1", {"half_lenght": 1}, "Did you mean 'half_length'"),
        ("CartPole-v1", {"num_envs": 2, "gravity": [1, 2, 3]}, r"shape \(2,\), but has shape \(3,\)"),
        ("CartPole-v1", {"gravity": None}, "gravity is None"),
        ("CartPole-v1", {"num_envs": 0}, "number of worlds"),
        ("CartPole-v1", {"num_envs": 2.0}, "number of worlds"),
        ("CartPole-v1", {"threads": 0}, "threads"),
        ("CartPole-v1", {"threads": 10**6}, "threads"),
        ("CartPole-v1", {"max_episode_steps": 0}, "max_episode_steps"),
        ("CartPole-v1", {"autoreset_mode": "next"}, "Did you mean 'NextStep'"),
        ("CartPole-v1", {"num_envs": 10**12}, "GiB of memory"),
        ("CartPole-v1", {"num_envs": 2**62}, "GiB of memory"),
    ],
)
def test_make_refuses(env, arguments, message):
    with pytest.raises(ConfigError, match=message):
        operant.make(env, **arguments)


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer reserves terabytes of addresses")
def test_a_batch_too_large_for_a_memory_cap():
    code = """
        import resource, operant
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        try:
            operant.make("CartPole-v1", 30_000_000)
        except MemoryError as error:
            print(error)
    """
    assert "may use 2.0 GiB" in python(code).stdout


def test_an_environment_whose_init_never_ran():
    with pytest.raises(RuntimeError, match="__init__ has not run"):
        operant.VectorEnv.__new__(operant.VectorEnv).step([0])


def test_options_may_be_a_list_with_a_dict_for_each_world(probes):
    envs = operant.make(probes.Walk, 3)
    starts = envs.reset(options=[{"start": 5}, None, {"start": -3, "other": 1}])[0][:, 0]
    assert np.floor(starts).tolist() == [5, 0, -3]
    with pytest.raises(operant.ArgumentError, match="a list of 3"):
        envs.reset(options=[{}])


def test_a_list_that_holds_itself_is_refused():
    envs, actions = operant.make("CartPole-v1", 2), []
    envs.reset()
    actions += [actions, actions]
    for call in envs.step, envs.reset_envs, lambda values: envs.set_params(gravity=values):
        with pytest.raises(operant.ArgumentError, match="must not contain itself"):
            call(actions)


@pytest.mark.parametrize("worlds", [1, 37, 1100])
@pytest.mark.parametrize("bad", [2, -1, 2**31, 2**32, 2**32 + 1, -(2**32), -(2**63), 2**63 - 1])
def test_an_action_is_checked_in_all_its_64_bits(worlds, bad):
    envs = operant.make("CartPole-v1", worlds, seed=0)
    envs.reset()
    before = envs.engine.field("x").copy()
    for place in {0, worlds // 2, worlds - 1}:
        actions = np.ones(worlds, np.int64)
        actions[place] = bad
        with pytest.raises(ValueError, match=rf"actions\[{place}\] is {bad}"):
            envs.step(actions)
    assert (envs.engine.field("x") == before).all()
