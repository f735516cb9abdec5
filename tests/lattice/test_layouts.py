"""Fields that are drawn for each episode, and diffusion among walls."""

import io
import itertools
import pickle
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from lattice_kit import SPACES, Model, diffused, engine_of, noise, stepped

import operant
from operant import ArgumentError, BatchedEngine, ConfigError, StepError, WorldConfig
from operant.lattice import (
    Agent,
    Field,
    IdentityCopy,
    Lattice,
    LatticeTask,
    Line1D,
    MorphologicalOp,
    NoiseInjection,
    PythonPropagator,
    ReplayError,
    ReplayWriter,
    Ring1D,
    ScalarDiffusion,
    Scatter,
    SetField,
    Square4,
    verify_replay,
)


def laid_out(space, *on_reset, **initial):
    fields = [Field(name, "Static", initial=values) for name, values in {"u": None, **initial}.items()]
    return Lattice(space, [*fields, Field("idle")], [IdentityCopy("idle")], on_reset=on_reset)


def drawn(lattice, worlds):
    return BatchedEngine.from_env(lattice, worlds, seed=0).field("u")


def test_every_set_of_allowed_cells_is_equally_likely():
    masks = {"land": [1, 1, 1, 1, 1, 1, 0, 1], "rock": [0, 2, 0, 0, 0, 0, 0, 0], "pond": [0, 0, 0, -1, 0, 0, 0, 0]}
    u = drawn(laid_out(Line1D(8), Scatter("u", 2, 7, within="land", avoid=["rock", "pond"]), u=3, **masks), 4000)
    counts = Counter(tuple(np.flatnonzero(row == 7)) for row in u)
    assert set(counts) == set(itertools.combinations([0, 2, 4, 5, 7], 2)) and set(u.ravel()) == {3, 7}
    assert all(abs(n - 400) < 5 * 20 for n in counts.values())


def test_too_few_allowed_cells_are_all_taken():
    assert drawn(laid_out(Line1D(3), Scatter("u", 3, avoid="rock"), rock=[0, 1, 0]), 1).tolist() == [[1, 0, 1]]


def test_cells_are_set_with_their_probability_to_uniform_values():
    u = drawn(laid_out(Ring1D(50), Scatter("u", value=(2, 6), probability=0.25)), 400)
    values = np.sort(u[u != 0])
    assert abs(len(values) - 5000) < 5 * np.sqrt(5000 * 0.75)
    assert abs((values - 2) / 4 - np.linspace(0, 1, len(values))).max() < 2.5 / np.sqrt(len(values))


def test_each_part_of_a_reset_sees_those_before_it():
    parts = Scatter("patch", 1), MorphologicalOp("patch", "patch", radius=2), Scatter("u", 4, within="patch")
    engine = BatchedEngine.from_env(laid_out(Ring1D(30), *parts, Scatter("u", 1, 2, avoid="u"), patch=None), 50, seed=0)
    u, patch = engine.field("u"), engine.field("patch")
    assert (patch.sum(axis=1) == 5).all() and (u.sum(axis=1) == 6).all() and patch[u == 1].all()


def test_a_layout_follows_the_seed_and_differs_between_episodes():
    lattice = laid_out(Square4(8, 8), NoiseInjection("u"), Scatter("u", 9))
    engine = engine_of(lattice, 3)
    hashes = [engine.snapshot_hash(world) for world in range(3)]
    engine.reset_world(0, 2)
    assert len(set(hashes)) == 3 and engine.snapshot_hash(0) == hashes[2]
    envs = operant.make(LatticeTask(lattice, [Agent(observes=["u"])], warmup=2, max_episode_steps=1), 4, seed=0)
    episodes = [envs.reset()[0], *(envs.step([0] * 4)[0] for _ in range(3))]
    assert len({row.tobytes() for episode in episodes for row in episode}) == 16


def test_worlds_of_one_batch_may_have_their_own_layouts():
    lattices = [laid_out(Line1D(9)), *(laid_out(Line1D(9), Scatter("u", count)) for count in (2, 5))]
    engine = pickle.loads(pickle.dumps(BatchedEngine([WorldConfig(lattice) for lattice in lattices])))
    engine.reset_all()
    assert engine.field("u").sum(axis=1).tolist() == [0, 2, 5]
    with pytest.raises(ArgumentError):
        engine_of(lattices[1]).set_state(engine_of(lattices[2]).get_state())


def test_a_fixed_layout_is_made_once_before_a_warm_up():
    lattice = laid_out(Line1D(7), MorphologicalOp("u", "u"), u=np.eye(7)[3])
    assert drawn(LatticeTask(lattice, [Agent()], warmup=3), 1).tolist() == [[0, 0, 1, 1, 1, 0, 0]]


def test_python_may_lay_out_a_world_or_fail_to():
    divisors = [1, 0]

    def fill(reads, previous, writes, tick_id, *_):
        writes[0][:] = (tick_id + 5) / divisors.pop(0)

    engine = engine_of(laid_out(Line1D(2), PythonPropagator("fill", fill, writes=["u"])))
    assert engine.field("u").tolist() == [[5, 5]]
    with pytest.raises(StepError, match="ZeroDivisionError"):
        engine.reset_all()


def test_among_the_propagators_scatter_acts_in_every_tick():
    lattice = Lattice(Line1D(9), [Field("u")], [Scatter("u", 2, avoid="u")])
    assert stepped(lattice, 3, worlds=20).field("u").sum(axis=1).tolist() == [6] * 20


def walled(space, u, walls, **options):
    fields = [Field("u", initial=u), *(Field(f"wall{k}", "Static", initial=wall) for k, wall in enumerate(walls))]
    diffusion = ScalarDiffusion("u", "u", 0.08, walls=list(range(1, len(fields))), **options)
    return Lattice(space, fields, [diffusion], dt=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_diffusion_among_walls_equals_the_model_and_loses_nothing(space):
    walls = noise((2, space.cell_count), 1) > 1
    blocked, u = walls.any(axis=0), abs(noise(space.cell_count))
    found = stepped(walled(space, u, walls, decay=0.2)).field("u")[0]
    np.testing.assert_allclose(found, diffused(Model(space), u, 0.04, 0.1, blocked, 0), rtol=1e-5)
    assert stepped(walled(space, u, walls), 10).field("u").sum() == pytest.approx(u[~blocked].sum(), rel=1e-5)


def test_nothing_crosses_a_wall():
    lattice = walled(Line1D(5), [np.inf, 9, np.nan, 0, 0], [[0, 0, 1, 0, 0]], sources={2: 4})
    assert stepped(lattice, 5).field("u")[0, 2:].tolist() == [0, 0, 0]


def test_emissions_come_after_decay_and_before_the_sources_and_the_clamp():
    fields = [Field("u", initial=4), Field("a", "Static", initial=[1, 0, 9, 1]), Field("b", "Static", initial=1)]
    options = {"sources": {3: 1}, "clamp_max": 8, "linear_decay": True, "emissions": {"a": 2, "b": 0.5}}
    lattice = Lattice(Line1D(4), fields, [ScalarDiffusion("u", "u", decay=1, **options)], dt=0.5)
    assert stepped(lattice).field("u").tolist() == [[3.25, 2.25, 8, 1]]


def test_a_replay_log_holds_a_drawn_lattice_with_walls():
    lattice = Lattice(
        Square4(6, 6),
        [Field("rock", "Static"), Field("food", "Sparse"), Field("scent")],
        [ScalarDiffusion("scent", "scent", 0.1, walls="rock", emissions={"food": 1})],
        on_reset=[Scatter("rock", 6), Scatter("food", 3, (1, 2), avoid="rock")],
    )
    engine, file = BatchedEngine.from_env(lattice, 3), io.BytesIO()
    engine.reset_all()
    with ReplayWriter(file, engine, world=2) as log:
        for tick in range(6):
            commands = [[SetField("scent", (tick, 2), 1.0)]] * 3
            engine.step_all(commands)
            log.record(commands)
    for given in None, lattice:
        assert str(verify_replay(io.BytesIO(file.getvalue()), given)) == "6 ticks reproduced"
    with pytest.raises(ReplayError, match="another lattice"):
        verify_replay(io.BytesIO(file.getvalue()), replace(lattice, on_reset=lattice.on_reset[:1]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: laid_out(Line1D(3), Scatter("v")), r"on_reset\[0\] \(Scatter\) uses an unknown field 'v'"),
        (lambda: laid_out(Line1D(3), Scatter("u", avoid=["v"])), "unknown field 'v'"),
        (lambda: laid_out(Line1D(3), Scatter("u", 4)), "count is 4, but .* has 3 cells"),
        (lambda: laid_out(Line1D(3), "u"), r"on_reset\[0\] must be a Propagator"),
        (lambda: laid_out(Line1D(3), ScalarDiffusion("u", "u", 99)), r"on_reset\[0\] .* is stable only"),
        (lambda: laid_out(Line1D(3), PythonPropagator("twice", print, writes=["u", "u"])), "one writer"),
        (lambda: replace(laid_out(Line1D(3)), on_reset=Scatter("u")), "on_reset must be a list"),
        (lambda: Scatter("u", -1), "count must be"),
        (lambda: Scatter("u", value=(2, 1)), "low at most high"),
        (lambda: Scatter("u", value=(0, np.inf)), "each end of value must be"),
        (lambda: Scatter("u", probability=2), "probability must be"),
        (lambda: ScalarDiffusion("u", "u", walls=1.5), "walls must be a field's name or id"),
        (lambda: ScalarDiffusion("u", "u", emissions="u"), "emissions must be a list"),
        (lambda: ScalarDiffusion("u", "u", emissions={"v": -1}), "the rate of 'v' in emissions must be"),
    ],
)
def test_a_bad_layout_is_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()
