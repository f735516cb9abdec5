import pickle
import runpy
from dataclasses import replace

import numpy as np
import pytest
from lattice_kit import engine_of, noise, stepped

import operant
from operant import ConfigError, StepError
from operant.lattice import Field, Lattice, Line1D, ScalarDiffusion, Square4

from support import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def windy():
    advection = operant.load(ROOT / "examples/propagator.pyx").Advection

    def make(space, u, wind):
        return Lattice(space, [Field("u", initial=u), Field("wind", "Sparse", 2, wind)], [advection("u", "wind")], 0.5)

    return make


def test_a_compiled_propagator_equals_numpy_on_any_thread_count(windy):
    u, wind = noise((19, 23)), noise((19, 23, 2), 1).clip(-1, 1)
    wanted = u.copy()
    for axis in 0, 1:
        upwind = np.where(wind[..., axis] > 0, np.roll(u, 1, axis), np.roll(u, -1, axis))
        wanted += 0.5 * abs(wind[..., axis]) * (upwind - u)
    room = pickle.loads(pickle.dumps(windy(Square4(19, 23, "Wrap"), u, wind)))
    for row in stepped(room, worlds=20, threads=2).field("u"):
        np.testing.assert_allclose(row, wanted.ravel(), atol=1e-6)


def test_a_compiled_propagator_fails_one_world(windy):
    engine = engine_of(windy(Square4(2, 2), 1, 0.5), 3)
    engine.set_field("wind", 9, mask=[1])
    with pytest.raises(StepError, match="world 1 .* more than a cell"):
        engine.step_all([[operant.lattice.SetField("u", (1, 1), 5)]] * 3)
    assert engine.field("u")[:, 3].tolist() == [3, 1, 3]
    with pytest.raises(ConfigError, match="has 1 coordinates"):
        engine_of(windy(Line1D(3), 0, 0))


def test_the_worlds_that_fail_are_left_out_of_their_groups_diffusion(windy):
    room, heat = windy(Square4(5, 5), 1, 0.5), noise(25)
    fields, stages = [*room.fields, Field("heat", initial=heat)], [ScalarDiffusion("heat", "heat", 0.1)]
    room = replace(room, fields=fields, propagators=[*stages, *room.propagators])
    engine, failing = engine_of(room, 48), [0, 5, *range(16, 32), 47]
    engine.set_field("wind", 9, mask=failing)
    commands = [operant.lattice.SetField("heat", (1, 1), 5)]
    with pytest.raises(StepError, match="more than a cell"):
        engine.step_all([commands] * 48)
    alone = engine_of(room)
    alone.step_all([commands])
    wanted = [heat if i in failing else alone.field("heat")[0] for i in range(48)]
    np.testing.assert_array_equal(engine.field("heat"), wanted)


def test_the_scripted_colony_delivers_most_of_its_food_and_a_random_one_little(capsys):
    runpy.run_path(str(ROOT / "examples/forage.py"), run_name="__main__")
    chance, scripted = (float(line.split(": ")[1]) for line in capsys.readouterr().out.splitlines())
    assert scripted > 20 > 2 > chance > 0


def test_the_manuals_pictures_can_be_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples/lattice_pictures.py"), run_name="__main__")
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in ROOT.glob("docs/images/lattice-*")}
