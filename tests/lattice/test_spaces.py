import pickle
import time
from collections import Counter

import numpy as np
import pytest
from lattice_kit import SPACES, Model

from operant import ArgumentError, ConfigError
from operant.lattice import Fcc12, Hex2D, Line1D, ProductSpace, Ring1D, Square4, Square8, draw


@pytest.mark.slow
@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_cells_neighbours_and_distances_follow_the_model(space):
    model = Model(space)
    assert list(map(tuple, space.cells.tolist())) == model.cells
    assert space.cell_count == np.prod(space.shape) == len(model.cells)
    assert space.ranks(space.cells).tolist() == list(range(space.cell_count))
    assert space.max_degree == max(map(len, model.neighbours))
    lists = [[j for j in row if j >= 0] for row in np.transpose([space.moved(o) for o in space.offsets]).tolist()]
    assert lists == model.neighbours
    for rank in 0, space.cell_count // 2, space.cell_count - 1:
        cell = model.cells[rank]
        assert space.neighbours(cell) == [model.cells[j] for j in model.neighbours[rank]]
        assert space.distance(cell, space.cells).tolist() == [model.distance(cell, other) for other in model.cells]
    assert pickle.loads(pickle.dumps(space)) == space


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_neighbourhood_is_symmetric(space):
    links = Counter((i, j) for offset in space.offsets for i, j in enumerate(space.moved(offset).tolist()) if j >= 0)
    assert all(count == links[j, i] for (i, j), count in links.items())


def test_f14_square_grids_take_rows_then_columns():
    assert Square4(rows=2, cols=3).cells.tolist() == [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [1, 2]]
    assert Square8(2, 3, "wRAP") == Square8(rows=2, cols=3, edge="Wrap") != Square4(2, 3, "Wrap")


def test_what_is_no_cell():
    space = Fcc12(4, 4, 4)
    assert space.ranks([[1, 0, 0], [4, 0, 0], [-1, 1, 0], [2**62, 0, 0], [2, 0, 0]]).tolist() == [-1, -1, -1, -1, 1]
    for call in space.rank, space.neighbours, lambda cell: space.distance(cell, (0, 0, 0)):
        with pytest.raises(ArgumentError, match="not a cell of Fcc12"):
            call((1, 0, 0))
    with pytest.raises(ArgumentError, match="3 coordinates"):
        space.ranks([[0, 0]])
    with pytest.raises(ValueError, match="read-only"):
        space.cells[0] = 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Square4(0, 3), "rows must be an integer from 1"),
        (lambda: Hex2D(3, 2.0), "cols must be an integer"),
        (lambda: Line1D(3, "Warp"), "Did you mean 'Wrap'"),
        (lambda: Fcc12(4, 3, 4, "Wrap"), "three even sizes"),
        (lambda: Square8(10**6, 10**6), "may multiply to 67,108,864"),
        (lambda: ProductSpace([Ring1D(10**7)] * 3), "may multiply to"),
        (lambda: ProductSpace([]), "from 1 to 16 entries"),
        (lambda: ProductSpace([Ring1D(2), None]), r"components\[1\] must be a Space"),
        (lambda: ProductSpace([Hex2D(1, 1)] * 9), "16 coordinates, but this one has 18"),
    ],
)
def test_bad_spaces_are_refused_quickly(make, message):
    began = time.process_time()
    with pytest.raises(ConfigError, match=message):
        make()
    assert time.process_time() - began < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "space", [Ring1D(5), Square8(3, 5), Hex2D(4, 3), Fcc12(3, 4, 5), ProductSpace([Hex2D(2, 3), Line1D(3)])], ids=repr
)
def test_a_picture_gives_each_cell_its_own_equal_patch(space):
    blank = draw(space, width=200)
    patches = [(draw(space, [row], width=200) != blank).any(axis=2) for row in np.eye(space.cell_count)]
    areas = np.sum(patches, axis=(1, 2))
    assert areas.min() > 0.7 * areas.max() > 0
    assert np.mean(np.sum(patches, axis=0) > 1) < 0.05
    assert (draw(space, agents=[1], goals=[1], width=200) != blank).any(axis=2)[~patches[1]].sum() == 0


def test_a_picture_has_rows_downwards_and_refuses_a_wrong_field():
    space = Square4(2, 3)
    y, x = np.nonzero((draw(space, agents=[space.rank((0, 2))]) != (blank := draw(space))).any(axis=2))
    assert y.max() < blank.shape[0] / 2 and x.min() > blank.shape[1] * 0.6
    with pytest.raises(ArgumentError, match="values for 6 cells"):
        draw(space, [np.zeros(5)])
