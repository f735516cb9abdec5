"""The spaces of nested observations, and the plans that copy fields to their leaves."""

import itertools

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

import operant
from operant import ObsEntry, ObserveError
from operant.engine import ObsLeaf
from operant.engine.internal import look_up
from operant.lattice import AgentRect, Rect

from support import assert_same

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


class Declared(operant.Kernel):
    def __init__(self, num_worlds, declare):
        super().__init__(num_worlds, Discrete(2), tile_size=40)
        declare(self)


def observing(*entries, worlds=3, **arguments):
    def declare(kernel):
        kernel.state("x", low=-1, high=1)
        kernel.state("wide", np.float64, 2)
        kernel.state("heading", np.int8, low=-2, high=1)
        kernel.state("count", np.int32, low=0)
        kernel.state("cells", np.uint8, (2, 3), high=9, low=0)
        kernel.state("lit", bool)
        kernel.state("lamps", bool, 2)
        kernel.action_mask()
        kernel.observes(*entries, **arguments)

    return operant.make(Declared, worlds, declare=declare)


@pytest.mark.parametrize(
    ("leaf", "space"),
    [
        ("x", Box(-1, 1, ())),
        ("wide", Box(-np.inf, np.inf, (2,), np.float64)),
        ("heading", Discrete(4, start=-2)),
        ("count", Box(0, 2**31 - 1, (), np.int32)),
        ("cells", Box(0, 9, (2, 3), np.uint8)),
        ("lit", Discrete(2)),
        ("lamps", Box(0, 1, (2,), bool)),
        ("action_mask", Box(0, 1, (2,), np.int8)),
        (ObsEntry("heading", normalize=(-2, 1)), Box(0, 1, ())),
        (ObsLeaf("count", high=5), Discrete(6)),
        (ObsLeaf("heading", discrete=False), Box(-2, 1, (), np.int8)),
        (ObsLeaf("heading", shape=1), Box(-2, 1, (1,), np.int8)),
        (ObsLeaf("heading", dtype=np.float32), Box(-2, 1, ())),
        (ObsLeaf("count", high=200, dtype=np.uint8), Box(0, 200, (), np.uint8)),
        (ObsLeaf("cells", high=255, shape=(3, 2)), Box(0, 255, (3, 2), np.uint8)),
        (ObsLeaf("cells", discrete=True), MultiDiscrete(np.full((2, 3), 10))),
        (ObsLeaf("heading", "lit", discrete=True), MultiDiscrete([4, 2], start=[-2, 0])),
        (ObsLeaf("x", "heading"), Box(np.float32([-1, -2]), np.float32([1, 1]))),
    ],
    ids=repr,
)
def test_a_leaf_takes_its_space_from_its_fields(leaf, space):
    envs = observing({"b": leaf, "a": ("x", leaf)})
    assert envs.single_observation_space == Dict({"b": space, "a": Tuple([Box(-1, 1, ()), space])})
    assert list(envs.single_observation_space) == ["a", "b"]
    observations, _ = envs.reset()
    assert observations in envs.observation_space
    assert (observations["b"].dtype, observations["b"].shape) == (space.dtype, (3, *space.shape))


def test_names_alone_still_give_one_flat_float_box():
    assert observing("heading").single_observation_space == Box(-2, 1, (1,))
    assert observing(ObsLeaf("heading")).single_observation_space == Discrete(4, start=-2)


def test_a_scalar_box_has_the_shape_of_its_observations():
    envs = observing("x", shape=())
    assert envs.single_observation_space == Box(-1, 1, ())
    assert envs.reset()[0] in envs.observation_space


@pytest.mark.parametrize(
    ("entries", "arguments", "message"),
    [
        ([{}], {}, "must hold something"),
        ([{"a": ()}], {}, r"observation\['a'\] must hold something"),
        ([{1: "x"}], {}, "non-empty strings"),
        ([{"a": ["x", "lit"]}], {}, r"observation\['a'\]: .* is a list"),
        ([{"a": ("x", "y")}], {}, r"observation\['a'\]\[1\]: .*unknown field 'y'"),
        ([{"a": 1.5}], {}, "by name or id"),
        ([{"a": "x"}, "lit"], {}, "the only entry"),
        ([{"a": "x"}], {"low": 0}, "give them to an ObsLeaf"),
        ([{"a": "x"}], {"dtype": np.float64}, "give them to an ObsLeaf"),
        ([{"a": ObsEntry("x", Rect((0,), (1,)))}], {}, "x is not a field of a grid"),
        ([{"a": ObsLeaf("cells", shape=5)}], {}, r"\['a'\]: .*cells has 6 values"),
        ([{"a": ObsLeaf("cells", low=[1, 2])}], {}, r"low for cells must be .* shape \(2, 3\)"),
        ([ObsLeaf("x", discrete=True)], {}, "x is float32"),
        ([ObsLeaf("count", discrete=True)], {}, "count is not bounded"),
        ([ObsLeaf("count", high=-1)], {}, "count cannot be discrete"),
        ([{"a": ObsLeaf("count", high=2.5)}], {}, r"\['a'\]: high is 2.5, but must be a whole number that fits int64"),
        ([ObsLeaf("count", high=np.inf)], {}, "high is inf"),
        ([ObsLeaf("cells", high=np.int64(1000))], {}, "high is 1000, but must be a whole number that fits uint8"),
        ([ObsLeaf("x", low=np.nan)], {}, "low is nan"),
        ([ObsLeaf("x", low="a")], {}, "low is 'a'"),
        ([ObsLeaf("x", low=2)], {}, "low is 2.0, but must be at most high"),
        ([ObsLeaf("heading", dtype=np.uint8)], {}, "heading is int8"),
        ([ObsLeaf("x", dtype=np.int32)], {}, "x is float32"),
    ],
)
def test_a_bad_declaration_is_refused(entries, arguments, message):
    with pytest.raises(ObserveError, match=message):
        observing(*entries, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("world_major", [False, True])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 7, 8, 13, 16, 17, 50, 300])
def test_every_dtype_is_copied_and_converted_as_numpy_does(size, world_major):
    rng, worlds = np.random.default_rng(size), 75
    values = {np.dtype(dtype).name: rng.integers(0, 256, (worlds, 8 * size), np.uint8) for dtype in INTEGERS}
    values = {name: np.ascontiguousarray(bits.view(name)[:, :size]) for name, bits in values.items()}
    values |= {name: rng.normal(size=(worlds, size)).astype(name) for name in ("float32", "float64")}
    values["bool"] = rng.integers(-1, 3, (worlds, size), np.intc)
    pairs = [
        (source, target)
        for source, target in itertools.product(values, values)
        if target in (source, "float32", "float64") or np.can_cast(source, target)
    ]

    def declare(kernel):
        for name in values:
            kernel.state(name, name, size, world_major=world_major)
        alone = tuple(ObsLeaf(source, dtype=target) for source, target in pairs)
        kernel.observes((alone, tuple(ObsLeaf(source, source, dtype=target) for source, target in pairs)))

    envs = operant.make(Declared, worlds, declare=declare)
    for name, value in values.items():
        envs.engine.set_field(name, value)
    values["bool"] = values["bool"] != 0
    wanted = [values[source].astype(target) for source, target in pairs]
    assert_same(envs.reset()[0], (wanted, [np.hstack([each, each]) for each in wanted]))


@pytest.mark.parametrize("world_major", [False, True])
@pytest.mark.parametrize(("worlds", "size"), [(1, 1), (45, 1), (45, 3), (45, 30), (19, 1030)])
def test_narrowing_and_normalizing_equal_numpy(worlds, size, world_major):
    rng, integers = np.random.default_rng(size), [np.dtype(dtype).name for dtype in INTEGERS]
    lows = {name: 0 if name[0] == "u" else -100 for name in [*integers, "float32", "float64"]}
    values = {name: rng.uniform(low, 100, (worlds, size)).astype(name) for name, low in lows.items()}
    pairs = [(source, target) for source in integers for target in integers if lows[target] <= lows[source]]

    def declare(kernel):
        for name, low in lows.items():
            kernel.state(name, name, size, low=low, high=100, world_major=world_major)
        scaled = [ObsEntry(name, normalize=(-20, 70)) for name in lows]
        narrowed = [ObsLeaf(source, dtype=target) for source, target in pairs]
        kernel.observes((tuple(narrowed), tuple(scaled), ObsLeaf(*scaled)))

    envs = operant.make(Declared, worlds, declare=declare)
    for name, value in values.items():
        envs.engine.set_field(name, value)
    scaled = [np.clip((value.astype(float) + 20) / 90, 0, 1).astype(np.float32) for value in values.values()]
    narrowed = [values[source].astype(target) for source, target in pairs]
    assert_same(envs.reset()[0], (narrowed, scaled, np.hstack(scaled)))


def test_a_region_is_the_same_as_a_leaf_and_in_a_packed_row():
    class Framed:
        def build_kernel(self, num_worlds):
            kernel = look_up("HeatSeeker-v0").source.build_kernel(num_worlds)
            kernel.state("level", np.uint8, low=0, high=3)
            kernel.observes(("level", ObsEntry(0, AgentRect((1, 1))), "level"))
            return kernel

    flat = operant.make("HeatSeeker-v0", 9, seed=0, obs_spec=[ObsEntry(0, AgentRect((1, 1)))])
    nested, rows = operant.make(Framed(), 9, seed=0), operant.AgentRows(Framed(), 9, seed=0)
    for envs in flat, nested, rows:
        envs.reset()
    for actions in np.random.default_rng(0).integers(0, 4, (40, 9)):
        wanted = np.zeros(9, np.int64), flat.step(actions)[0], np.zeros(9, np.int64)
        assert_same([nested.step(actions)[0], rows.unpack(rows.step(actions)[0])], [wanted, wanted])
    assert wanted[1].any()
