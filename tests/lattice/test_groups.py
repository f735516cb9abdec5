"""Diffusion that runs in several worlds at once gives the bits of one world at a time."""

from dataclasses import replace

import numpy as np
import pytest
from lattice_kit import SPACES, Model, engine_of, noise, still

import operant
from operant import BatchedEngine, WorldConfig
from operant.lattice import (
    Agent,
    AgentEmission,
    Deposit,
    Eat,
    Fcc12,
    Field,
    GradientCompute,
    Hex2D,
    IdentityCopy,
    Lattice,
    LatticeTask,
    Line1D,
    NoiseInjection,
    Propagator,
    PythonPropagator,
    Reward,
    ScalarDiffusion,
    SetField,
    Square4,
    Square8,
)
from operant.lattice._runtime import groups, lattice_kernel

from support import assert_same

SIZES = [Line1D(16), Line1D(17, "Clamp"), Square4(16, 32), Fcc12(8, 8, 8), Fcc12(1, 1, 33)]
SMALL_SPACES = [*(space for space in SPACES if 16 <= space.cell_count <= 512), *SIZES]
AWKWARD = np.array([0, -0.0, 1e-39, -1e-39, 1.2e-38, -1.3e-38, 3e38, -3e38, np.inf, -np.inf, np.nan], np.float32)


@pytest.fixture
def both_ways(monkeypatch):
    """Builds something as usual, and again with no groups."""

    def build(make):
        usual = make()
        with monkeypatch.context() as patch:
            patch.setattr(groups, "MAX_CELLS", 0)
            patch.setattr(lattice_kernel, "idle_stages", lambda stages: [])
            return usual, make()

    return build


def bits(values):
    return np.where(np.isnan(values), np.float32(np.nan), values).view(np.uint32)


def assert_same_fields(engines, lattice):
    for field in lattice.fields:
        np.testing.assert_array_equal(*(bits(engine.field(field.name)) for engine in engines), field.name)


@pytest.mark.parametrize(("seed", "space"), list(enumerate(SMALL_SPACES)), ids=repr)
def test_a_group_gives_the_same_bits_on_every_space(both_ways, seed, space):
    rng, cells = np.random.default_rng(seed), space.cell_count
    sources = [(0, 3.0), (cells - 1, -3.0), (0, 0.5)]
    stages = [
        ScalarDiffusion("u", "u", 0.03, 0.01, sources, clamp_min=-1, clamp_max=1.5, linear_decay=seed % 2 == 1),
        ScalarDiffusion("v", "v", 0.04),
    ]
    lattice = Lattice(space, [Field("u"), Field("v", "Sparse")], stages, dt=1)
    assert groups.grouped_stages(lattice.space, lattice.fields, stages) == {0: 0, 1: 1}
    worlds = 33 + seed % 16  # so that the last group has every size
    values = noise((worlds, cells), seed)
    values[::3] = rng.choice(AWKWARD[:6], values[::3].shape)
    values[1::3, ::7] = rng.choice(AWKWARD, values[1::3, ::7].shape)
    engines = both_ways(lambda: engine_of(lattice, worlds))
    for engine in engines:
        engine.set_field("u", values)
        engine.set_field("v", values[::-1])
    for _ in range(3):
        for engine in engines:
            engine.step_all(None)
        assert_same_fields(engines, lattice)


ROOM = Square8(5, 7)
FIELDS = [Field("u", initial=noise(35)), Field("v", initial=noise(35, 1)), Field("mark"), Field("slope", components=2)]
SPREAD = ScalarDiffusion("u", "u", 0.1, 0.02)
NEIGHBOURLY = {
    "it comes second": ([GradientCompute("u", "slope"), SPREAD], {1: 0}),
    "another reads its old values": ([SPREAD, ScalarDiffusion("u", "v", 0.1)], {0: 0}),
    "another reads its new values": ([SPREAD, Propagator(reads=["u"], writes=["v"])], {}),
    "an idle stage": ([IdentityCopy("v"), SPREAD], {1: 0}),
    "noise follows": ([SPREAD, NoiseInjection("v")], {0: 0}),
    "it emits": ([SPREAD, AgentEmission("u", "v")], {0: 0}),
    "walls": ([ScalarDiffusion("u", "u", 0.1, walls="mark"), ScalarDiffusion("v", "v", 0.1)], {1: 1}),
    "emissions": ([ScalarDiffusion("u", "u", 0.1, emissions={"v": 1}), ScalarDiffusion("v", "v", 0.1)], {1: 1}),
    "a gradient": ([ScalarDiffusion("u", "u", 0.1, gradient_field="slope")], {}),
    "Python": ([SPREAD, PythonPropagator("idle", lambda *_: None, writes=[("v", "Incremental")])], {}),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("case", NEIGHBOURLY)
def test_commands_and_other_propagators_see_the_same(both_ways, case, threads):
    stages, grouped = NEIGHBOURLY[case]
    lattice, rng = Lattice(ROOM, FIELDS, stages, dt=1), np.random.default_rng(0)
    assert groups.grouped_stages(lattice.space, lattice.fields, stages) == grouped
    engines = both_ways(lambda: engine_of(lattice, 43, threads=threads))
    for _ in range(4):
        commands = [
            [SetField(name, ROOM.cells[rng.integers(35)], rng.normal()) for name in ("u", "v", "mark")]
            for _ in range(43)
        ]
        for engine in engines:
            engine.step_all(commands)
        assert_same_fields(engines, lattice)


def test_worlds_with_their_own_lattices_keep_their_own_rates():
    first = Lattice(ROOM, FIELDS, [SPREAD], dt=1)
    second = replace(first, propagators=[ScalarDiffusion("u", "u", 0.05)])
    mixed = BatchedEngine([WorldConfig(lattice, seed=0) for lattice in [first, second] * 16])
    alike = [engine_of(lattice, 16) for lattice in (first, second)]
    for engine in mixed, *alike:
        engine.step_all(None)
    assert_same([mixed.field("u")[k::2] for k in range(2)], [engine.field("u") for engine in alike])


def test_a_profile_still_times_the_diffusion():
    metrics = engine_of(Lattice(ROOM, FIELDS, [SPREAD], dt=1), 32, profile=True).step_all(None).metrics
    assert all(each.propagator_us[0][1] > 0 for each in metrics)


def foraging():
    lattice = Lattice(Hex2D(5, 6), [Field("u", initial=noise(30) ** 2), Field("mark")], [SPREAD], dt=1)
    agent = Agent(
        "mark", reward=Reward(fields={"u": 1}), goals=[(2, 2)], actions=[Eat("u", 0.3, reward=1), Deposit("u")]
    )
    return LatticeTask(lattice, [agent, agent], max_episode_steps=9)


def crowd(mutability, *stages):
    """Three agents, of which two share a marker."""
    lattice = Lattice(Hex2D(4, 5), [Field("u", initial=noise(20)), Field("mark", mutability)], stages, dt=1)
    reward = Reward(step=-0.1, fields={"u": 0.3, "mark": 0.7}, goal=2, distance=0.1, meeting=3)
    agents = [Agent(marker, reward=reward, goals=[(2, 2)]) for marker in ("mark", None, "mark")]
    return LatticeTask(lattice, agents, max_episode_steps=9)


TASKS = {
    **{name: name for name in ("HeatSeeker-v0", "CrystalNav-v0", "LayeredHex-v0", "HexPursuit-v0")},
    "effects": foraging(),
    "a marker that fades": crowd("PerTick", SPREAD),
    "a marker that lasts": crowd("Sparse", IdentityCopy("u")),
    "a marker that diffuses": crowd("PerTick", SPREAD, ScalarDiffusion("mark", "mark", 0.1)),
    "noise": crowd("PerTick", SPREAD, NoiseInjection("mark")),
}


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("task", TASKS)
def test_a_task_plays_the_same(both_ways, task, mode):
    pair = both_ways(lambda: operant.make_multi(TASKS[task], 77, autoreset_mode=mode))
    assert_same(*(envs.reset(seed=3) for envs in pair))
    pair[0].action_space.seed(0)
    for _ in range(30):
        actions = pair[0].action_space.sample()
        assert_same(*(envs.step(actions) for envs in pair))


@pytest.mark.parametrize("space", [Fcc12(1, 1, 511), Square8(16, 16, "Wrap"), Hex2D(16, 17)], ids=repr)
def test_distances_follow_the_model_with_and_without_a_table(space):
    agents = [Agent(reward=Reward(distance=1)), Agent()]
    envs = operant.make_multi(LatticeTask(still(space, 0), agents), 50)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    rewards, model = envs.step(envs.action_space.sample())[1], Model(space)
    wanted = [model.distance(model.cells[a], model.cells[b]) for a, b in envs.get_attr("agent_cells")]
    assert rewards["agent_0"].tolist() == wanted
