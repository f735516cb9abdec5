import math
import pickle

import numpy as np
import pytest
from lattice_kit import SPACES, Model, engine_of, noise, stepped

from operant import BatchedEngine, ConfigError, WorldConfig
from operant.lattice import (
    AgentEmission,
    Field,
    FlowField,
    GradientCompute,
    Hex2D,
    IdentityCopy,
    Lattice,
    Line1D,
    MorphologicalOp,
    NoiseInjection,
    ResourceField,
    Ring1D,
    ScalarDiffusion,
    Square4,
    Square8,
    WavePropagation,
)

every_space = pytest.mark.parametrize("space", SPACES, ids=repr)


def close(engine, name, wanted):
    np.testing.assert_allclose(engine.field(name)[0], wanted, rtol=1e-5, atol=1e-5, err_msg=name)


def model_gradient(space, u):
    model, slopes = Model(space), np.zeros((len(u), 2))
    for i, links in enumerate(model.links):
        for axis in range(min(2, len(model.axes))):
            rises = [(u[j] - u[i]) / steps[axis] for j, steps in links if steps[axis]]
            slopes[i, 1 - axis] = sum(rises) / (2 if isinstance(space, Square4) else max(len(rises), 1))
    return slopes


@pytest.mark.slow
@every_space
def test_one_tick_of_everything_follows_the_model(space):
    model, dt, last = Model(space), 0.2, space.cell_count - 1
    u, v, stock = noise((3, space.cell_count))
    here = np.maximum(noise(space.cell_count, 1), 0)
    initial = {"u": u, "v": v, "here": here, "linear": stock, "logistic": stock, "trail": v, "glow": v}
    fields = [Field(name, initial=values) for name, values in initial.items()]
    fields += [Field(name, initial=9) for name in ("spread", "leaky", "grown", "shrunk")]
    fields += [Field(name, components=2, initial=9) for name in ("also", "slope", "flow", "unit")]
    propagators = [
        WavePropagation("u", "v", wave_speed=0.9, damping=0.3),
        ScalarDiffusion("u", "spread", 0.2, 0.4, [(0, 0.3), (last, 7)], -0.5, 0.8, "also"),
        ScalarDiffusion("u", "leaky", 0.1, 0.4, linear_decay=True),
        GradientCompute("u", "slope"),
        FlowField("u", "flow", normalize=False),
        FlowField("u", "unit"),
        MorphologicalOp("u", "grown", radius=2, threshold=1.7),
        MorphologicalOp("u", "shrunk", dilate=False, radius=3, threshold=-2),
        AgentEmission("here", "trail", 0.7),
        AgentEmission("here", "glow", 0.7, additive=False),
        ResourceField("linear", "here", 2, 0.5, 1.2),
        ResourceField("logistic", "here", 2, 0.5, 1.2, logistic=True),
    ]
    engine = stepped(Lattice(space, fields, propagators, dt))

    u = u.astype(float)
    n = np.array([len(own) for own in model.neighbours])
    mean = np.array([u[own].mean() if own else u[i] for i, own in enumerate(model.neighbours)])
    spread = (u + 0.2 * dt * n * (mean - u)) * math.exp(-0.4 * dt)
    spread[0], spread[last] = 0.3, 7
    velocity, slopes = v + (0.81 * (mean - u) - 0.3 * v) * dt, model_gradient(space, u)
    lengths, eaten = np.hypot(*slopes.T)[:, None], stock - 2 * dt * (here != 0)
    close(engine, "spread", spread.clip(-0.5, 0.8))
    close(engine, "leaky", u + 0.1 * dt * n * (mean - u) - 0.4 * dt * u)
    close(engine, "v", velocity)
    close(engine, "u", u + velocity * dt)
    close(engine, "also", slopes)
    close(engine, "slope", slopes)
    close(engine, "flow", -slopes)
    close(engine, "unit", -slopes / np.where(lengths > 1e-12, lengths, 1))
    close(engine, "grown", [(u[model.within(i, 2)] > 1.7).any() for i in range(len(u))])
    close(engine, "shrunk", [(u[model.within(i, 3)] > -2).all() for i in range(len(u))])
    close(engine, "trail", v + 0.7 * (here != 0))
    close(engine, "glow", 0.7 * (here != 0))
    close(engine, "linear", (eaten + 0.5 * dt).clip(0, 1.2))
    close(engine, "logistic", (eaten + (eaten > 0) * 0.5 * eaten * (1 - eaten / 1.2) * dt).clip(0, 1.2))


def diffusing(space, u, **settings):
    coefficient = 1 / max(space.max_degree, 1)
    return Lattice(space, [Field("u", initial=u)], [ScalarDiffusion("u", "u", coefficient, **settings)], dt=0.9)


@pytest.mark.slow
@every_space
def test_diffusion_without_decay_conserves_its_total(space):
    u = abs(noise(space.cell_count))
    assert stepped(diffusing(space, u), 50).field("u").sum(dtype=float) == pytest.approx(u.sum(dtype=float), rel=1e-5)


@pytest.mark.slow
@every_space
def test_nan_reaches_neighbours_and_nothing_else(space):
    """The loops read memory beside a cell that is not its neighbour, and must discard it."""
    for rank in 0, space.cell_count // 2, space.cell_count - 1:
        u = np.where(np.arange(space.cell_count) == rank, np.nan, 1)
        assert np.flatnonzero(np.isnan(stepped(diffusing(space, u)).field("u"))).tolist() == Model(space).within(
            rank, 1
        )


def test_a_large_torus_equals_numpy():
    u = noise((301, 203))
    around = sum(np.roll(u, offset, (0, 1)) for offset in Square8(3, 3).offsets)
    close(stepped(diffusing(Square8(301, 203, "Wrap"), u)), "u", (0.1 * u + 0.9 * around / 8).ravel())


def test_a_decaying_field_skips_the_subnormal_numbers():
    engine = engine_of(diffusing(Square4(5, 5), 1e-36, decay=0.5))
    for _ in range(20):
        engine.step_all(None)
        assert (((u := engine.field("u")) == 0) | (u >= np.finfo(np.float32).tiny)).all()
    assert not u.any()
    assert np.float32(1e-38) / np.float32(10) > 0  # this thread has its own mode back


def slopes_of(space, u, propagator=GradientCompute):
    return stepped(Lattice(space, [Field("u", initial=u), Field("g", components=2)], [propagator(0, 1)])).field("g")[0]


def test_f5_a_gradient_across_a_seam_divides_by_the_offset():
    assert slopes_of(Ring1D(4), [0, 1, 0, -1])[0].tolist() == [0, 1]


def test_the_gradient_on_hexagons_is_not_cartesian():
    space = Hex2D(3, 3)
    assert slopes_of(space, space.cells[:, 0])[4].tolist() == [-0.5, 1]


def test_a_flow_is_normalized_at_any_size_above_the_threshold():
    for size, wanted in (1e-13, -1e-13), (1e-11, -1), (1e30, -1), (0, 0):
        assert slopes_of(Line1D(2), [0, size], FlowField)[0].tolist() == [0, pytest.approx(wanted, rel=1e-6, abs=0)]


def test_a_huge_radius_stops_when_nothing_grows():
    room = Lattice(Line1D(50), [Field("u", initial=np.eye(50)[0])], [MorphologicalOp(0, 0, radius=2**31 - 1)])
    assert stepped(room).field("u").all()


def test_identity_copy_keeps_every_bit():
    u = np.float32([[np.nan, -0.0, 1e-45], [np.inf, 3, 0]])
    room = Lattice(Line1D(2), [Field("u", components=3, initial=u)], [IdentityCopy("u")])
    assert stepped(room, 3).field("u").tobytes() == u.tobytes()


def test_f6_noise_has_a_stream_for_each_seed_propagator_offset_and_tick():
    def draws(seeds, offset, order=1):
        stages = [NoiseInjection(name, seed_offset=offset) for name in "ab"][::order]
        room = Lattice(Line1D(64), [Field("a"), Field("b")], stages)
        engine, found = BatchedEngine([WorldConfig(room, seed=seed) for seed in seeds]), []
        for _ in range(3):
            engine.set_field("a", 0), engine.set_field("b", 0), engine.step_all(None)
            found.append([engine.field(name).copy() for name in "ab"])
        return np.array(found)

    everything = np.array([draws([0, 1], offset) for offset in (0, 1, 2)])
    assert len(np.unique(everything)) > 0.999 * everything.size
    np.testing.assert_array_equal(draws([1], 2, order=-1)[:, :, 0], everything[2, :, :, 1])


def build(propagator, dt=1.0, space=Square4(4, 4)):  # noqa: B008
    fields = [Field("a"), Field("b"), Field("wall", "Static"), Field("pair", components=2)]
    return Lattice(space, fields, [propagator], dt)


def test_f11_only_the_spaces_degree_limits_diffusion():
    build(ScalarDiffusion("a", "a", 0.25))
    build(ScalarDiffusion("a", "a", 0.5), space=Square4(2, 2))
    build(ScalarDiffusion("a", "a", 1e6), space=Square4(1, 1))
    with pytest.raises(ConfigError, match=r"\(ScalarDiffusion\) is stable only up to 1.0 "):
        build(ScalarDiffusion("a", "a", 0.25), dt=1.0000001)
    with pytest.raises(ConfigError, match="only up to 0.833"):
        build(ScalarDiffusion("a", "a", 0.1, max_degree=12))


def test_f12_the_wave_limit_counts_damping():
    build(WavePropagation("a", "b"), dt=0.5)
    build(WavePropagation("a", "b", damping=3.5), dt=0.5)  # both bounds exactly
    for damping, dt in (0, 0.501), (10, 0.5), (3.501, 0.5):
        with pytest.raises(ConfigError, match="WavePropagation"):
            build(WavePropagation("a", "b", damping=damping), dt)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ScalarDiffusion("a", "wall"), "'wall', which is Static"),
        (lambda: ScalarDiffusion("pair", "a"), "'pair' to have components=1, but it has 2"),
        (lambda: ScalarDiffusion("pair", "a", gradient_field="pair"), "components=1"),
        (lambda: GradientCompute("a", "b"), "'b' to have components=2"),
        (lambda: ScalarDiffusion("a", "a", sources=[(16, 1)]), r"sources\[0\] has rank 16"),
        (lambda: ScalarDiffusion("a", "a", sources=[(-1, 1)]), r"rank of sources\[0\]"),
        (lambda: ScalarDiffusion("a", "a", sources=[3]), "must be a pair"),
        (lambda: ScalarDiffusion("a", "a", sources=iter([])), "pass a list"),
        (lambda: ScalarDiffusion("a", "c"), "unknown field 'c'"),
        (lambda: ScalarDiffusion("a", 4), "unknown field 4"),
        (lambda: ScalarDiffusion("a", None), "output_field must be a field's name or id"),
        (lambda: ScalarDiffusion("a", "a", -0.1), "coefficient must be a finite number of at least 0"),
        (lambda: ScalarDiffusion("a", "a", decay=math.nan), "decay must be"),
        (lambda: ScalarDiffusion("a", "a", clamp_min=2, clamp_max=1), "must not exceed"),
        (lambda: WavePropagation("a", "a"), "one writer"),
        (lambda: WavePropagation("a", "b", wave_speed=0), "wave_speed must be a finite number above 0"),
        (lambda: MorphologicalOp("a", "b", radius=0), "radius must be"),
        (lambda: MorphologicalOp("a", "b", dilate="no"), "True or False"),
        (lambda: AgentEmission("a", "b", intensity=math.inf), "intensity must be"),
        (lambda: ResourceField("a", "b", capacity=0), "capacity must be"),
        (lambda: NoiseInjection("a", "salt_pepper", 1.5), "at most 1,"),
        (lambda: NoiseInjection("a", "gauss"), "Did you mean 'gaussian'"),
    ],
)
def test_f10_a_bad_propagator_is_refused_when_building(make, message):
    with pytest.raises(ConfigError, match=message):
        build(make(), dt=0.01)


def test_a_propagator_is_a_value():
    sources = [[0, 1.0]]
    diffusion = ScalarDiffusion("a", "a", 0.1, sources=sources)
    sources[0][1] = 5
    same = ScalarDiffusion(output_field="a", input_field="a", coefficient=0.1, sources={0: 1})
    assert pickle.loads(pickle.dumps(diffusion)) == diffusion == same != ScalarDiffusion("a", "a", 0.1)
    assert diffusion.coefficient == 0.1 and "sources=((0, 1.0),)" in repr(diffusion)
    assert stepped(build(diffusion)).field("a")[0, 0] == 1


@pytest.mark.slow
def test_diffusion_drifts_as_the_manual_says():
    heat = Field("u", initial=np.random.default_rng(0).random(1024))
    engine = stepped(Lattice(Square4(32, 32), [heat], [ScalarDiffusion("u", "u", 0.01)], dt=1), 50_000)
    change = engine.field("u").sum(dtype=float) / heat.initial.sum(dtype=float) - 1
    assert f"{change:.3%}" == "-0.074%"
