import array
import gc
from dataclasses import dataclass

import numpy as np
import pytest

import operant
from operant import ArgumentError, BatchedEngine, ConfigError, ObsEntry, ObsSpec, WorldConfig
from operant.classic.cartpole import CartPole

from support import assert_same


def cartpoles(n=4, **arguments):
    return BatchedEngine([WorldConfig("CartPole-v1", seed=i) for i in range(n)], **arguments)


def buffers(engine):
    shape = engine.num_worlds, engine.obs_output_len
    return np.empty(shape, np.float32), np.zeros(shape, np.uint8)


def test_worlds_with_their_own_parameters_equal_each_alone():
    configs = [WorldConfig("CartPole-v1", seed=i, half_length=0.4 + i / 100) for i in range(600)]
    configs[3] = WorldConfig(CartPole, seed=3, gravity=2)
    spec = ObsSpec([ObsEntry("x"), ObsEntry("theta")])
    engine = BatchedEngine(configs, spec, threads=2)
    assert (engine.num_worlds, engine.obs_output_len, engine.obs_mask_len) == (600, 2, 2)
    assert engine.field("half_length")[3] == 0.5
    output, mask = buffers(engine)
    for _ in range(5):
        result = engine.step_and_observe(np.ones(600, int), output, mask)
    assert mask.all()
    assert_same(result.tick_ids, np.full(600, 5))
    for i in 0, 3, 599:
        alone = BatchedEngine([configs[i]], spec)
        for _ in range(5):
            alone.step_all([1])
        assert output[i].tolist() == [alone.field("x")[0], alone.field("theta")[0]]


def test_an_ended_world_waits_for_its_reset():
    engine = cartpoles(2)
    engine.set_field("x", 5.0, mask=[1])
    first = engine.step_all([0, 0])
    frozen = engine.field("theta")[1]
    second = engine.step_all([0, 1])
    assert (first.rewards.tolist(), second.rewards.tolist()) == ([1, 1], [1, 0])
    assert first.terminated.tolist() == second.terminated.tolist() == [False, True]
    assert (first.tick_ids.tolist(), second.tick_ids.tolist()) == ([1, 1], [2, 1])
    assert engine.field("theta")[1] == frozen
    engine.reset_world(1, 1)
    assert [engine.world_tick(i) for i in (-1, 0, 1, 2, 2**70)] == [None, 2, 0, None, None]
    assert engine.field("x")[1] == cartpoles(2).field("x")[1]
    engine.reset_all([0, 1])
    assert_same(engine.step_all([0, 0]).tick_ids, np.ones(2, np.int64))
    assert engine.episode_stats() == (1, 1, 1)


def test_observe_all_takes_any_memory_and_leaves_the_tail():
    engine = cartpoles(3)
    engine.step_all([0, 1, 0])
    output, mask = array.array("f", [9] * 13), bytearray([9] * 13)
    metadata = engine.observe_all(output, mask)
    expected = np.column_stack([engine.field(name) for name in ("x", "v", "theta", "omega")])
    assert (list(output), list(mask)) == ([*expected.flat, 9], [1] * 12 + [9])
    assert list(metadata) == metadata[:] == [operant.ObsMetadata(1, 0, 1.0, 1, 0)] * 3


def test_timings_need_profile_and_change_no_result():
    plain, profiled = cartpoles(70), cartpoles(70, profile=True)
    for _ in range(8):
        quick, timed = plain.step_all(np.ones(70, int)), profiled.step_all(np.ones(70, int))
    assert_same(plain.get_state(), profiled.get_state())
    assert quick.metrics[-1].total_us is None
    assert len(timed.metrics) == 70
    assert all(metrics.total_us >= 0 and metrics.memory_bytes > 16 for metrics in timed.metrics)
    assert sum(metrics.total_us for metrics in timed.metrics) > 0


def test_a_field_is_a_live_read_only_view_that_outlives_its_engine():
    engine = cartpoles()
    view = engine.field("x")
    before = view.copy()
    engine.step_all([0] * 4)
    assert (view != before).all()
    engine.set_state(cartpoles().get_state())
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True
    del engine
    gc.collect()
    assert_same(view, before)


def test_set_field_refreshes_what_is_made_from_it():
    engine = BatchedEngine.from_env("Pendulum-v1", 3, seed=0)
    engine.set_field("theta", [0, np.nan, np.pi / 2], mask=np.array([True, False, True]))
    assert engine.field("sin_theta")[[0, 2]].tolist() == [0, 1]
    engine.set_field("g", 2)
    assert engine.field("pull").tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("x", [0, 2e6, 0], r"x\[1\] is 2000000.0, but must be at most 1(e\+06|000000.0)"),
        ("x", np.nan, "x is nan, but must be a finite float32"),
        ("x", [1, 2], r"shape \(3,\), but has shape \(2,\)"),
        ("x", "1", "x is '1', but must be a number"),
        ("steps", [0, 0, -1], r"steps\[2\] is -1, but must be at least 0"),
        ("steps", [0, 0.5, 0], r"steps\[1\] is 0.5, but must be a whole number"),
        ("steps", 2**40, "fits int32"),
        ("scale", 0, "above 0"),
        ("twice", 1, "twice is a derived field"),
        ("step", 1, "Did you mean 'steps'"),
    ],
)
def test_set_field_refuses(probes, name, values, message):
    engine = BatchedEngine.from_env(probes.Walk, 3)
    before = engine.get_state()
    with pytest.raises(ArgumentError, match=message):
        engine.set_field(name, values)
    assert_same(engine.get_state(), before)


def read_only(buffer):
    buffer.flags.writeable = False
    return buffer


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e, o, m: e.step_and_observe([0] * 4, o[:3], m), "output must hold at least 16 values, but holds 12"),
        (lambda e, o, m: e.step_and_observe([0] * 4, o, m[:3]), "mask must hold at least 16"),
        (lambda e, o, m: e.step_and_observe([0] * 4, read_only(o), m), "output .* is read-only"),
        (lambda e, o, m: e.step_and_observe([0] * 4, o, bytes(16)), "mask .* is read-only"),
        (lambda e, o, m: e.step_and_observe([0] * 4, o.astype(float), m), "has dtype float64"),
        (lambda e, o, m: e.step_and_observe([0] * 4, o.T, m), "not contiguous"),
        (lambda e, o, m: e.step_and_observe([0] * 4, o.tolist(), m), "is a list"),
        (lambda e, o, m: e.step_and_observe([0] * 4, None, m), "is a NoneType"),
        (lambda e, o, m: e.step_and_observe([0] * 4, o, o.view(np.uint8)), "overlap"),
        (lambda e, o, m: e.step_and_observe([0] * 3, o, m), r"shape \(4,\)"),
        (lambda e, o, m: e.step_and_observe([0, 0, 0, 2], o, m), r"actions\[3\] is 2"),
        (lambda e, o, m: e.observe_all(o[:1], m), "at least 16"),
        (lambda e, o, m: e.reset_world(4, 0), "from 0 to 3, but is 4"),
        (lambda e, o, m: e.reset_world(-1, 0), "from 0 to 3, but is -1"),
        (lambda e, o, m: e.reset_world(0, 2**64), "fits 64 bits"),
        (lambda e, o, m: e.reset_all([1, 2, 3]), "4 worlds, but there are 3"),
        (lambda e, o, m: e.reset_all([1, 2, 3.0, 4]), r"seed\[2\]"),
        (lambda e, o, m: e.world_tick(1.5), "must be an integer"),
    ],
)
def test_refused_calls_change_nothing(call, message):
    engine = cartpoles()
    output, mask = np.full((4, 4), 9, np.float32), np.full((4, 4), 9, np.uint8)
    before = engine.get_state()
    with pytest.raises(ArgumentError, match=message):
        call(engine, output, mask)
    assert_same(engine.get_state(), before)
    assert (output == 9).all() and (mask == 9).all()


@pytest.mark.parametrize(
    ("configs", "message"),
    [
        ([], "at least one"),
        (WorldConfig("CartPole-v1"), "must be a list"),
        (["CartPole-v1"], r"configs\[0\] must be a WorldConfig"),
        ([WorldConfig("CartPole-v1")] * 2 + [WorldConfig("Acrobot-v1")] * 2, "world 2 is .*Acrobot"),
        ([WorldConfig("CartPole-v1"), WorldConfig("CartPole-v1", dt=-1)], r"dt\[1\] is -1"),
        ([WorldConfig("CartPole-v1"), WorldConfig("CartPole-v1", dt=[1, 2])], "dt of world 1 must have shape"),
        ([WorldConfig("CartPole-v1"), WorldConfig("CartPole-v1", gravty=1)], "Did you mean 'gravity'"),
    ],
)
def test_batches_that_cannot_be_built(configs, message):
    with pytest.raises(ConfigError, match=message):
        BatchedEngine(configs)


def test_an_id_and_its_class_share_a_batch():
    assert BatchedEngine([WorldConfig("CartPole-v1"), WorldConfig(CartPole)]).max_episode_steps == 500


def test_worlds_must_agree_on_what_is_no_parameter(probes):
    with pytest.raises(ConfigError, match="world 2 differs from world 0 in 'high'"):
        BatchedEngine([WorldConfig(probes.Dice, high=high) for high in (3, 3, 4, 5)])


@dataclass(frozen=True)
class Planet:
    gravity: object

    def build_kernel(self, num_worlds, **params):
        return CartPole(num_worlds, gravity=self.gravity, **params)


class MergingPlanet(Planet):
    @classmethod
    def merge(cls, planets):
        return cls([planet.gravity for planet in planets])


def test_descriptions():
    engine = BatchedEngine([WorldConfig(Planet(2), dt=dt) for dt in (0.5, 0.25)])
    assert (engine.field("gravity").tolist(), engine.field("dt").tolist()) == ([2, 2], [0.5, 0.25])
    assert BatchedEngine([WorldConfig(MergingPlanet(g)) for g in (1, 2)]).field("gravity").tolist() == [1, 2]
    with pytest.raises(ConfigError, match="world 1 is Planet"):
        BatchedEngine([WorldConfig(Planet(g)) for g in (1, 2)])


def test_the_error_family():
    for error in ConfigError, operant.ObserveError, ArgumentError:
        assert issubclass(error, operant.BatchError) and issubclass(error, ValueError)
    assert issubclass(operant.StepError, operant.BatchError) and issubclass(operant.StepError, RuntimeError)
