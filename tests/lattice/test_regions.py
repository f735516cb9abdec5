import itertools

import numpy as np
import pytest
from lattice_kit import SPACES, Model, engine_of, noise, observed, still

from operant import ArgumentError, ObsEntry, ObserveError
from operant.engine._observe import listing
from operant.engine.geometry import IndexTable
from operant.lattice import (
    AgentDisk,
    AgentRect,
    All,
    Coords,
    Disk,
    Fcc12,
    Hex2D,
    Line1D,
    Neighbours,
    Pool,
    Rect,
    Ring1D,
    Square4,
    Square8,
)


def numbered(space):
    """Each cell holds its rank plus one, so that 0 is an invalid slot."""
    return still(space, np.arange(space.cell_count) + 1)


def shown_ranks(space, region, centres=None):
    output, mask = observed(engine_of(numbered(space), 1, [ObsEntry("u", region)]), centres)
    np.testing.assert_array_equal(mask, output != 0)
    return (output[0] - 1).tolist()


def model_window(space, centre, half, radius=None):
    model, ranks = Model(space), []
    for offset in itertools.product(*(range(-h, h + 1) for h in half)):
        axes = zip(centre, offset, model.axes, strict=True)
        cell = tuple((x + step) % size if edge == "Wrap" else x + step for x, step, (size, edge) in axes)
        ranks.append(model.rank.get(cell, -1) if radius is None or model.length(offset) <= radius else -1)
    return ranks


@pytest.mark.slow
@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_f7_agent_regions_follow_the_model(space):
    cells, width = Model(space).cells, len(space.sizes)
    centres, radius, half = [cells[0], cells[len(cells) // 2], cells[-1]], 3 if width < 4 else 1, [2, 0, 3, 1, 1, 0]
    wanted = [model_window(space, centre, [radius] * width, radius) for centre in centres]
    assert shown_ranks(space, AgentDisk(radius), [centres]) == wanted
    wanted = [model_window(space, centre, half[:width]) for centre in centres]
    assert shown_ranks(space, AgentRect(half[:width]), [centres]) == wanted


@pytest.mark.slow
@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_fixed_regions_follow_the_model(space):
    model = Model(space)
    middle, last = space.cell_count // 2, space.cell_count - 1
    centre, origin = model.cells[middle], model.cells[0]
    assert shown_ranks(space, All()) == [list(range(space.cell_count))]
    assert shown_ranks(space, Coords([model.cells[last], centre, origin, centre])) == [sorted({0, middle, last})]
    inside = [k for k, cell in enumerate(model.cells) if np.less_equal(cell, centre).all()]
    assert shown_ranks(space, Rect(origin, centre)) == [inside]
    for hops in () if isinstance(space, Hex2D) else (0, 2, 3):
        wanted = [model.within(middle, hops)]
        assert shown_ranks(space, Disk(centre, hops)) == shown_ranks(space, Neighbours(centre, hops)) == wanted


def test_a_fixed_disk_on_hexagons_is_a_masked_box_with_r_slowest():
    assert shown_ranks(Hex2D(3, 4), Disk((3, 1), 1)) == [[-1, 3, -1, 6, 7, -1, 10, 11, -1]]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["Mean", "Max", "Min", "Sum"])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (2, 2), (3, 2), (2, 5), (7, 1)])
@pytest.mark.parametrize("space", [Square4(4, 5), Hex2D(5, 3), Square8(2, 3, "Wrap")], ids=repr)
def test_f4_f7_pooling_and_normalization_of_a_vector_field(space, kernel, size, stride):
    u = noise((space.cell_count, 2))
    u[1, 0] = np.nan
    entry = ObsEntry("u", AgentDisk(3), pool=Pool(kernel, size, stride), normalize=(-1, 2))
    output, mask = observed(engine_of(still(space, u, 2), 1, [entry]), [space.cells])
    for row, centre in enumerate(space.cells.tolist()):
        box, wanted = np.reshape(model_window(space, centre, (3, 3), 3), (7, 7)), []
        for top, left, component in itertools.product(*[range(0, 8 - size, stride)] * 2, range(2)):
            members = [u[rank, component] for rank in box[top : top + size, left : left + size].flat if rank >= 0]
            members = [x for x in members if kernel in ("Mean", "Sum") or not np.isnan(x)]
            wanted.append((np.clip((getattr(np, kernel.lower())(members) + 1) / 3, 0, 1), 1) if members else (0, 0))
        np.testing.assert_allclose(np.stack([output[0, row], mask[0, row]], axis=1), wanted, atol=1e-6)


def test_f8_each_centre_of_each_world_gets_a_row_and_its_metadata():
    engine = engine_of(numbered(Line1D(4)), 2, [ObsEntry("u", AgentRect([1]), normalize=(-4, 4)), "u"])
    engine.set_field("u", [[1, 2, 3, 4], [0, -1, -2, -3]])
    output, mask, centres = np.full(30, 9, np.float32), np.full(30, 9, np.uint8), [[[0], [2]], [[3], [1]]]
    engine.step_and_observe(None, output, mask, centres=centres)
    rows = output[:28].reshape(4, 7)
    assert (rows[:, :3] * 8).tolist() == [[0, 5, 6], [6, 7, 8], [2, 1, 0], [4, 3, 2]]
    assert rows[:, 3:].tolist() == [[1, 2, 3, 4]] * 2 + [[0, -1, -2, -3]] * 2
    assert output[28:].tolist() == mask[28:].tolist() == [9, 9]
    engine.reset_world(1, 0)
    records = engine.observe_all(output, mask, centres=centres)
    assert [(row.tick_id, row.coverage) for row in records] == [(1, 6 / 7), (1, 1), (0, 6 / 7), (0, 1)]
    assert (records[0].age_ticks, records[0].world_generation_id, records[0].parameter_version) == (0, 1, 0)


@pytest.mark.parametrize(
    ("centres", "message"),
    [
        (None, "pass centres"),
        ([[[0, 0, 0], [1, 0, 0]]], r"centres\[0, 1\] is \[1, 0, 0\], which is no cell"),
        ([[[0, 0]]], r"shape \(1, agents, 3\)"),
        ([[[0.0, 0, 0]]], "must be integers"),
        ([[[0, 0, 0]] * 3], "output must hold at least 81"),
    ],
)
def test_bad_centres_move_no_world(centres, message):
    engine = engine_of(numbered(Fcc12(2, 2, 2)), 1, [ObsEntry("u", AgentDisk(1))])
    with pytest.raises(ArgumentError, match=message):
        engine.step_and_observe(None, np.empty(54, np.float32), np.empty(54, np.uint8), centres=centres)
    assert engine.world_tick(0) == 0


@pytest.mark.parametrize(
    ("space", "make", "message"),
    [
        (Ring1D(3), lambda: ObsEntry("v"), "unknown field 'v'"),
        (Ring1D(3), lambda: ObsEntry(1), "unknown field 1"),
        (Ring1D(3), lambda: ObsEntry("u", AgentDisk), "must be a region"),
        (Ring1D(3), lambda: ObsEntry("u", AgentDisk(-1)), "radius must be"),
        (Ring1D(3), lambda: ObsEntry("u", AgentDisk(1), pool=Pool("Max", 2)), "two coordinates"),
        (Square4(3, 3), lambda: ObsEntry("u", pool=Pool("Max", 2)), "needs an agent region"),
        (Square4(3, 3), lambda: ObsEntry("u", AgentRect((3, 1)), pool=Pool("Max", 4)), "does not fit"),
        (Square4(3, 3), lambda: ObsEntry("u", AgentDisk(1), pool=Pool("Median", 2)), "unknown pool"),
        (Square4(3, 3), lambda: ObsEntry("u", AgentRect([1])), "each of 2 coordinates"),
        (Square4(3, 3), lambda: ObsEntry("u", AgentDisk(10**9)), "may have 4,194,304 slots"),
        (Square4(1, 2**17), lambda: ObsEntry("u", AgentRect((2**10, 0))), "134,217,728 cells, but .* has 268,566,528"),
        (Square4(3, 3), lambda: ObsEntry("u", Rect((0, 0), (3, 3))), r"\(3, 3\), which is not a cell"),
        (Square4(3, 3), lambda: ObsEntry("u", Rect((0, 2), (2, 1))), "must not exceed"),
        (Square4(3, 3), lambda: ObsEntry("u", Disk((0,), 1)), "not a cell"),
        (Square4(3, 3), lambda: ObsEntry("u", Coords([(0, 0), (1,)])), r"coords\[1\] is \(1,\)"),
        (Square4(3, 3), lambda: ObsEntry("u", Coords([])), "at least one cell"),
        (Square4(3, 3), lambda: ObsEntry("u", normalize=(1, 0)), "min <= max"),
        (Hex2D(9, 9), lambda: ObsEntry("u", Disk((0, 0), 2)), "35%"),
    ],
)
def test_a_bad_spec_is_refused_when_building(space, make, message):
    with pytest.raises(ObserveError, match=message):
        engine_of(numbered(space), 1, [make()])


@pytest.mark.parametrize("normalize", [None, (-1, 2)])
@pytest.mark.parametrize("space", [Hex2D(12, 12), Square8(3, 5, "Wrap"), Fcc12(4, 3, 5), Line1D(1)], ids=repr)
def test_windows_that_are_listed_in_advance_equal_those_that_are_looked_up(monkeypatch, space, normalize):
    u, origin = noise(space.cell_count), space.cells[0]
    u[::5], u[1::7] = np.nan, -0.0
    regions = AgentDisk(2), All(), AgentRect([1] * len(origin)), AgentDisk(0), Coords([origin]), Disk(origin, 0)
    entries = [ObsEntry("u", region, normalize=normalize) for region in regions]
    centres = np.random.default_rng(0).choice(space.cells, (19, 8))
    listed = observed(engine_of(still(space, u), 19, entries), centres)
    monkeypatch.setattr(listing, "MAX_ENTRIES", 0)
    looked_up = observed(engine_of(still(space, u), 19, entries), centres)
    assert [array.tobytes() for array in listed] == [array.tobytes() for array in looked_up]


def test_a_region_may_show_nothing_around_some_centres():
    class Left:
        def compile(self, space):
            return IndexTable(np.array([-1, 0, 1]), np.array([0]), np.arange(3))

    assert shown_ranks(Line1D(3), Left(), [[[0], [1], [2]]]) == [[-1], [0], [1]]


def test_a_small_region_shows_cells_whose_ranks_are_large():
    assert shown_ranks(Line1D(70_000), Coords([(3,), (65_536,), (69_999,)])) == [[3, 65_536, 69_999]]
