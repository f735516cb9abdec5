"""Pictures of a rollout."""

import runpy
import sys

import numpy as np
import pytest
from matplotlib.animation import FFMpegWriter
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from orbital.scenarios import INCLINED, under
from PIL import Image

from operant.orbital import BySide, OrbitalGymEnv, RolloutScene, make_pursuit_evasion, render_frame, save_animation
from operant.orbital.policies import LeadInterceptPursuer, ZeroControl
from operant.orbital.rollout import rollout

from support import ROOT


def played(dynamics="hcw_rtn", seed=0, **arguments):
    config = make_pursuit_evasion(n_guards=2, max_horizon_s=30, **under(dynamics), **arguments)
    return rollout(OrbitalGymEnv(config), BySide(ZeroControl(), LeadInterceptPursuer(0.4)), None, seed, 5), config


def drawn(scene, frame):
    ax = Figure().add_subplot(projection="3d" if scene.mode == "3d" else None)
    render_frame(scene, ax, frame)
    return ax


def test_a_flat_frame_shows_positions_trails_and_thrust():
    traj, config = played("hcw_rt")
    scene = RolloutScene(traj, config, show_thrust=True, thrust_max_fraction=0.1, axis_limit=2000, title_prefix="Chase")
    ax = drawn(scene, 2)
    lines = {line.get_label(): line.get_xydata() for line in ax.lines}
    assert_array_equal(lines["guard"], traj.env_state.guards.rt[2][:, [1, 0]])
    assert any(np.array_equal(points, traj.env_state.bandits.rt[:3, 0][:, [1, 0]]) for points in lines.values())
    (arrows,) = ax.collections
    assert_allclose([arrows.V, arrows.U], 400 * traj.applied_dv.bandit[2].T[:2] / 0.4)
    assert (ax.get_title(), ax.get_xlim()) == ("Chase t = 20 s", (-2000, 2000))
    assert not drawn(scene, -1).collections
    bare = drawn(RolloutScene(traj, show_trail=False, show_reference_marker=False), 2)
    assert [line.get_label() for line in bare.lines] == ["guard", "bandit"] and not bare.collections


def test_inertial_burns_are_drawn_in_the_ladys_axes():
    traj, _ = played("j2_eci", action_frame="rtn", reference_orbit=INCLINED)
    (arrows,) = drawn(RolloutScene(traj, mode="2d", show_thrust=True), 1).collections
    radial, along_track, _ = traj.sides.bandit.action.dv[1, 0]
    assert np.arctan2(arrows.V, arrows.U) == pytest.approx(np.arctan2(radial, along_track))


def test_a_spatial_frame():
    traj, _ = played()
    ax = drawn(RolloutScene(traj, show_thrust=True, elev=40), 1)
    (bandit,) = (line for line in ax.lines if line.get_label() == "bandit")
    assert_array_equal(np.ravel(bandit.get_data_3d()), traj.env_state.bandits.rtn[1, 0, [1, 2, 0]])
    assert ax.elev == 40 and len(ax.collections) == 1


@pytest.mark.slow
def test_a_gif_runs_to_the_end_of_the_episode(tmp_path):
    path = save_animation(RolloutScene(played()[0]), str(tmp_path / "chase.gif"), fps=5, dpi=30)
    assert list(tmp_path.iterdir()) == [path]
    with Image.open(path) as gif:
        assert (gif.n_frames, gif.size, gif.info["duration"]) == (4, (180, 180), 200)


@pytest.mark.slow
@pytest.mark.skipif(not FFMpegWriter.isAvailable(), reason="needs ffmpeg")
def test_a_video(tmp_path):
    assert save_animation(RolloutScene(played()[0]), tmp_path / "chase.mp4", dpi=33).read_bytes()[4:8] == b"ftyp"


def test_what_cannot_be_drawn_is_explained(tmp_path, monkeypatch):
    scene = RolloutScene(played()[0])
    calls = {
        "Take one with tree_map": lambda: RolloutScene(played(seed=[0, 1])[0]),
        "unknown mode": lambda: RolloutScene(scene.traj, mode="flat"),
        'needs axes made with projection="3d"': lambda: render_frame(scene, Figure().add_subplot(), 0),
        "frame must be an integer from -6 to 5": lambda: drawn(scene, 6),
        "must end in .gif": lambda: save_animation(scene, tmp_path / "chase.png"),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"operant-engine\[plot\]"):
        save_animation(scene, tmp_path / "chase.gif")


@pytest.mark.slow
def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "episode.gif"), "--dpi", "20"])
    runpy.run_path(str(ROOT / "examples/orbital_evaluate.py"), run_name="__main__")
    assert "CATCH" in capsys.readouterr().out and (tmp_path / "episode.gif").exists()


@pytest.mark.parametrize("setting", [{"elev": 40}, {"azim": 0}, {"thrust_max_fraction": 0.2}])
def test_a_setting_without_effect_warns(setting):
    with pytest.warns(UserWarning, match=f"{next(iter(setting))} has no effect"):
        RolloutScene(played()[0], mode="2d", **setting)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["2d", "3d"])
def test_frames_show_the_catch_radius_and_then_the_outcome(mode):
    traj, config = played(capture_distance_m=40)
    scene = RolloutScene(traj, config, mode=mode)
    ax = drawn(scene, 2)
    assert len(ax.patches) == 2 and not ax.texts
    assert mode == "3d" or [circle.radius for circle in ax.patches] == [40, 40]
    assert "catch radius 40 m" in ax.get_legend_handles_labels()[1]
    assert [text.get_text() for text in drawn(scene, 3).texts] == ["Time is up: the guards win"]
    assert drawn(RolloutScene(traj, mode=mode), -1).texts[0].get_text() == "Ended"
    captured = RolloutScene(*played(capture_distance_m=1e4), mode=mode)
    assert drawn(captured, 1).texts[0].get_text() == "Captured: the bandits win"


@pytest.mark.parametrize("mode", ["2d", "3d"])
def test_a_title_is_text(mode):
    ax = drawn(RolloutScene(played()[0], mode=mode, title_prefix=r"$5 a_b_c \oops $9"), 0)
    ax.figure.draw_without_rendering()  # which fails on bad TeX
    assert ax.get_title() == r"$5 a_b_c \oops $9 t = 0 s"
