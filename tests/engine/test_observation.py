import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import operant
from operant import BatchedEngine, Kernel, ObsEntry, ObserveError, ObsSpec

DTYPES = ["f4", "f4", "f4", "f8", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]


class Store(Kernel):
    def __init__(self, num_worlds, fields):
        super().__init__(num_worlds, Discrete(1))
        for k, (dtype, shape, world_major) in enumerate(fields):
            self.state(f"f{k}", dtype, shape, world_major=world_major)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_any_fields_in_any_order_equal_numpy(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 3, 17, 64, 700]))
    shapes = [(), (), (), (1,), (3,), (2, 3), (9,)]
    dtypes = DTYPES if seed % 2 else DTYPES[:4]
    fields = [(rng.choice(dtypes), shapes[rng.integers(7)], rng.random() < 0.25) for _ in range(5)]
    entries = [
        ObsEntry(int(k), normalize=(10, 90) if rng.random() < 0.15 else None)
        for k in rng.integers(5, size=rng.integers(1, 7))
    ]
    engine = BatchedEngine.from_env(Store, n, obs_spec=ObsSpec(entries), threads=2, fields=fields)
    for k, (dtype, shape, _) in enumerate(fields):
        engine.set_field(k, rng.uniform(0 if dtype[0] == "u" else -120, 120, (n, *shape)).astype(dtype))
    parts = [engine.field(entry.field).reshape(n, -1).astype(float) for entry in entries]
    parts = [np.clip((x - 10) / 80, 0, 1) if entry.normalize else x for x, entry in zip(parts, entries, strict=True)]
    expected = np.concatenate(parts, axis=1).astype(np.float32)
    output, mask = np.empty(expected.shape, np.float32), np.zeros(expected.shape, np.uint8)
    engine.observe_all(output, mask)
    np.testing.assert_array_equal(output, expected)
    assert mask.all()


def test_a_spec_sets_the_vector_environments_observations(probes):
    entries = ["steps", ObsEntry("x", normalize=(0, 2)), ObsEntry("x", normalize=(1, 1)), "scale"]
    envs = operant.make(probes.Walk, 2, obs_spec=ObsSpec(entries), scale=[3, 4])
    assert envs.single_observation_space == Box(np.float32([0, 0, 0, -np.inf]), np.float32([np.inf, 1, 1, np.inf]))
    observations, x = envs.reset()[0], envs.engine.field("x")
    assert observations.tolist() == [[0, x[0] / 2, 0, 3], [0, x[1] / 2, 0, 4]]


def test_images_from_a_shared_table(probes):
    pictures = np.random.default_rng(0).integers(256, size=(4, 3, 5))
    envs = operant.make(probes.Painter, 21, pictures=pictures, max_episode_steps=2)
    assert envs.single_observation_space == Box(0, 255, (3, 5), np.uint8)
    envs.reset()
    actions, expected = np.arange(21) % 4, pictures.astype(np.uint8)
    pictures[...] = 0  # the table is a copy
    np.testing.assert_array_equal(envs.step(actions)[0], expected[actions], strict=True)
    observations, *_, info = envs.step(3 - actions)
    assert not observations.any()
    np.testing.assert_array_equal(info["final_obs"], expected[3 - actions], strict=True)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (lambda: [], "at least one entry"),
        (lambda: "x", "list of entries"),
        (lambda: ["thetta"], "Did you mean 'theta'"),
        (lambda: [99], "unknown field 99"),
        (lambda: [1.5], "name or id"),
        (lambda: [ObsEntry("x", normalize=(2, 1))], "min <= max"),
        (lambda: [ObsEntry("x", normalize=(0, np.inf))], "finite"),
        (lambda: [ObsEntry("x", normalize=3)], "is 3 for field 'x'"),
    ],
)
def test_bad_specs(entries, message):
    with pytest.raises(ObserveError, match=message):
        operant.make("CartPole-v1", obs_spec=ObsSpec(entries()))


def test_an_engine_with_nothing_to_observe(probes):
    engine = BatchedEngine.from_env(probes.Halver, 2, flush=False)
    assert (engine.obs_output_len, engine.obs_mask_len) == (0, 0)
    with pytest.raises(operant.ArgumentError, match="needs an obs_spec"):
        engine.observe_all(np.empty(9, np.float32), np.empty(9, np.uint8))
    with pytest.raises(operant.ConfigError, match="no actions"):
        operant.make(probes.Halver, flush=False)


@pytest.mark.parametrize("world_major", [False, True])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_each_agent_observes_its_own_row_of_an_output(shape, world_major):
    class Rows(Kernel):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, {"a": Discrete(1), "b": Discrete(1)})
            high = np.reshape([1000, 2000], (2, *[1] * len(shape)))
            self.output("seen", shape=shape, low=0, high=high, by_agent=True, world_major=world_major)
            self.view("seen")[...] = np.arange(self.view("seen").size).reshape(self.view("seen").shape)
            self.observes("seen")

    envs = operant.make_multi(Rows, 20)
    seen = envs.engine.field("seen").reshape(20, 2, -1)
    for k, observations in enumerate(envs.reset()[0].values()):
        np.testing.assert_array_equal(observations, seen[:, k])
    assert [space.high.max() for space in envs.single_observation_space.values()] == [1000, 2000]
    output, mask = np.empty(seen.shape, np.float32), np.empty(seen.shape, np.uint8)
    BatchedEngine.from_env(Rows, 20, obs_spec=ObsSpec(["seen"])).observe_all(output, mask)
    np.testing.assert_array_equal(output, seen)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("width", [7, 8, 9, 16, 21])
@pytest.mark.parametrize("n", [7, 8, 19, 520])
def test_wide_rows_beside_another_field(dtype, width, n):
    engine = BatchedEngine.from_env(
        Store, n, obs_spec=ObsSpec([0, 1, 0]), fields=[("i4", (), False), (dtype, width, False)]
    )
    values = np.arange(n * width).reshape(n, width)
    engine.set_field(1, values)
    output = np.full((n, width + 2), np.nan, np.float32)
    engine.observe_all(output, np.empty(output.shape, np.uint8))
    np.testing.assert_array_equal(output, np.pad(values, [(0, 0), (1, 1)]))
