"""Legends, and what a frame shows on a cell."""

import numpy as np
import pytest
from PIL import ImageDraw

import operant
from operant import ArgumentError
from operant.lattice import Agent, Drop, Field, IdentityCopy, Lattice, LatticeTask, Line1D, PickUp, Square4, draw

CELL = Square4(1, 1)


@pytest.fixture
def written(monkeypatch):
    """The texts that are drawn."""
    texts, text = [], ImageDraw.ImageDraw.text

    def record(self, place, words, *rest, **options):
        texts.append(words)
        text(self, place, words, *rest, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    return texts


def area(picture, colour):
    return (picture == colour).all(axis=2).sum()


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3, 9])
def test_agents_on_one_cell_get_equal_slices_in_their_own_colours(count, written):
    apart = draw(Line1D(count), agents=range(count))
    centres = (np.arange(count) + 0.9) * apart.shape[1] / (count + 0.8)
    colours = apart[len(apart) // 2, centres.astype(int)]
    shared = draw(CELL, agents=[0] * count, width=200)
    areas = [area(shared, colour) for colour in colours]
    assert len({tuple(colour) for colour in colours}) == count and written == [str(count)]
    assert min(areas) > 0.6 * max(areas) > 0


@pytest.mark.slow
def test_a_legend_lies_below_the_same_picture_and_keeps_its_size(written):
    plain = draw(Square4(2, 3), [np.arange(6)], agents=[4])
    assert not written
    named = draw(Square4(2, 3), {"heat": np.arange(6)}, agents={"bee": 4})
    assert written == ["heat (max 5)", "bee"] and len(named) > len(plain)
    np.testing.assert_array_equal(named[: len(plain)], plain)
    shapes = {draw(CELL, {f"field {k}": [value] for k in range(9)}).shape for value in (0, 1.2345e-30, np.nan, -3e38)}
    assert len(shapes) == 1 and shapes.pop()[0] % 2 == 0


def test_a_legend_shortens_long_names_and_lists(written):
    draw(CELL, {"two\nlines" + "!" * 99: [0]} | {str(k): [0] for k in range(200)}, width=100)
    assert written[0] == "two lines!!!!!!!!!!!!... (max 0)" and written[95:] == ["and 106 more"]


def test_a_tasks_frame_names_its_parts_and_shows_a_load(written):
    values = {"rock": [0, 0, 1], "food": [2, 0, 0], "exit": [0, 1, 0], "scent": 3, "me": 0}
    fields = [Field(name, "Sparse", initial=initial) for name, initial in values.items()]
    ant = Agent("me", name="ant", starts=[0], goals="exit", walls="rock", actions=[PickUp("food")])
    envs = operant.make(LatticeTask(Lattice(Line1D(3), fields, [IdentityCopy("me")]), [ant]), render_mode="rgb_array")
    envs.reset()
    before = envs.render()[0]
    assert written == ["scent (max 3)", "rock", "food (max 2)", "ant", "carrying", "exit"]
    envs.step([3])
    after, (row, first, last) = envs.render()[0], (114, 114, 366)
    assert before[row, last].max() < 100 and before[row, first, 0] < 100 < after[row, first, 0]


def test_a_store_shows_on_the_nest_where_it_lies():
    values = {"food": 0, "nest": [0, 1], "store": 0}
    fields = [Field(name, "Sparse", initial=initial) for name, initial in values.items()]
    ant = Agent(starts=[0], actions=[PickUp("food"), Drop("food", on="nest", into="store")])
    envs = operant.make(LatticeTask(Lattice(Line1D(2), fields, [IdentityCopy("food")]), [ant]), render_mode="rgb_array")
    envs.reset()
    middle_of_nest = 154, 326
    empty = envs.render()[0][middle_of_nest]
    envs.engine.set_field("store", [[0, 3]])
    assert (envs.render()[0][middle_of_nest] != empty).any()


def test_a_catch_shows_both_agents(written):
    envs = operant.make_multi("HexPursuit-v0", seed=0, render_mode="rgb_array")
    envs.reset()
    envs.engine.set_field("agent_cells", 50)
    envs.render()
    assert written == ["2", "predator", "prey"]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"fields": {3: [0]}}, "each key of fields must be a str"),
        ({"items": {"food": []}}, r"items\['food'\] must have values"),
        ({"items": 3}, "items must be a list or a dict"),
        ({"walls": {"rock": [1]}}, "each of walls must be an integer from 0 to 0"),
        ({"agents": [0], "carrying": [1, 0]}, "a flag for each of 1 agents"),
    ],
)
def test_a_bad_part_is_refused(parts, message):
    with pytest.raises(ArgumentError, match=message):
        draw(CELL, **parts)
