"""Static plots of paths, rewards and propellant."""

import io
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from numpy.testing import assert_allclose, assert_array_equal
from orbital.scenarios import scattered, under

from operant import orbital
from operant.orbital import BySide, OrbitalGymEnv
from operant.orbital.policies import LeadInterceptPursuer, ZeroControl
from operant.orbital.rollout import rollout

STATES = np.random.default_rng(0).normal(size=(5, 2, 6))
PATH_PLOTS = {"TR": orbital.plot_rt, "NR": orbital.plot_rn, "TN": orbital.plot_tn, "TNR": orbital.plot_rtn_3d}


@pytest.fixture(autouse=True)
def figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def played(seed=0, **arguments):
    config = orbital.make_lady_bandit_guard(n_guards=2, ic_sampler=scattered(), **arguments)
    return rollout(OrbitalGymEnv(config), BySide(LeadInterceptPursuer(), ZeroControl()), None, seed, 4)


def points(line):
    return np.transpose(line.get_data_3d()) if hasattr(line, "get_data_3d") else line.get_xydata()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().texts]


def hues(ax):
    return "".join("rgb"[np.argmax(to_rgb(line.get_color()))] for line in ax.lines)


def assert_shows(ax, names, states):
    assert [getattr(ax, f"get_{axis}label")() for axis in "xyz"[: len(names)]] == [f"{name} (m)" for name in names]
    assert_array_equal([points(line) for line in ax.lines], states[..., list(map("RTN".index, names))].swapaxes(0, 1))


@pytest.mark.slow
@pytest.mark.parametrize("names", PATH_PLOTS)
def test_a_path_plot_has_a_line_for_each_vehicle(names):
    ax = PATH_PLOTS[names](STATES)
    assert_shows(ax, names, STATES)
    assert len(ax.collections) == 4 and ax.get_aspect() in (1, "equal") and ax.get_legend() is None
    planar = PATH_PLOTS[names](STATES[..., [0, 1, 3, 4]].tolist(), show_endpoints=False)
    assert_shows(planar, names, STATES * [1, 1, 0, 1, 1, 0])
    assert not planar.collections and planar.figure is not ax.figure


def test_a_path_runs_from_a_circle_to_a_cross():
    ax = Figure().add_subplot()
    assert orbital.plot_rt(STATES[:, :1], ax) is ax and not pyplot.get_fignums()
    for marks, shape, step in zip(ax.collections, "ox", (0, -1), strict=True):
        assert_array_equal(marks.get_offsets(), STATES[step, :1, [1, 0]].T)
        assert len(marks.get_paths()[0]) == len(MarkerStyle(shape).get_path())


def test_scales_are_equal_on_shared_axes_too():
    figure = Figure()
    axes = [*figure.subplots(1, 2, sharex=True, sharey=True), figure.add_subplot(3, 1, 1)]
    for ax in axes:
        orbital.plot_rt(STATES * [1, 5, 1, 1, 1, 1], ax)
    figure.draw_without_rendering()
    for ax in axes:
        origin, corner = ax.transData.transform([(0, 0), (1, 1)])
        assert_allclose(*(corner - origin), rtol=0.01)


def test_a_second_plot_in_space_widens_the_view():
    ax = orbital.plot_rtn_3d(STATES + 100, orbital.plot_rtn_3d(STATES))
    assert all(low < 0 and high > 100 for low, high in (ax.get_xlim(), ax.get_ylim(), ax.get_zlim()))


def test_a_label_is_shown_as_it_is_typed():
    ax = orbital.plot_rt(STATES, label="probe")
    for label in (labels := (r"$5 to $\oops{", "_private", r"a\$b$")):
        orbital.plot_rt(STATES[:, :1], ax, label=label)
    assert legend(ax)[:2] == ["probe 0", "probe 1"]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(page := io.StringIO(), format="svg")
    assert all(f"{label}</text>" in page.getvalue() for label in labels)


def test_curves_run_by_step():
    rewards, mass = STATES[:3, 0], STATES[..., 0]
    (line,) = orbital.plot_reward_curve(rewards[0]).lines
    assert_array_equal(line.get_data(), [range(6), rewards[0]])
    ax = orbital.plot_reward_curve(rewards)
    assert_array_equal([line.get_ydata() for line in ax.lines], [*rewards, rewards.mean(axis=0)])
    assert [line.get_alpha() for line in ax.lines] == [0.25, 0.25, 0.25, None] and legend(ax) == ["mean"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("step", "reward")
    ax = orbital.plot_mass_curve(mass)
    assert_array_equal([line.get_ydata() for line in ax.lines], mass.T)
    assert "kg" in ax.get_ylabel()


@pytest.mark.slow
def test_a_rollout_has_blue_guards_and_red_bandits():
    traj = played(**under("j2_eci", mass=True), action_frame="rtn")
    guards, bandits = traj.env_state.guards, traj.env_state.bandits
    states = np.concatenate([guards.rtn, bandits.rtn], axis=1)
    panels = orbital.plot_rollout_panels(traj).axes
    for ax, names in zip([*panels, orbital.plot_rollout_3d(traj)], [*PATH_PLOTS, "TNR"], strict=True):
        assert_shows(ax, names, states)
        assert hues(ax) == "bbr"
    assert legend(ax) == legend(panels[0]) == ["guard 0", "guard 1", "bandit"]
    assert orbital.plot_rollout_3d(traj, legend=False).get_legend() is None

    ax = orbital.plot_rollout_rewards(traj)
    assert_array_equal([line.get_ydata() for line in ax.lines], [traj.sides.guard.reward, traj.sides.bandit.reward])
    assert hues(ax) == "br"
    ax = orbital.plot_rollout_mass(traj)
    assert_array_equal([line.get_ydata() for line in ax.lines], [*guards.propellant_mass.T, *bandits.propellant_mass.T])
    assert hues(ax) == "bbr" and hues(orbital.plot_rollout_mass(played())) == "bb"


def test_rewards_by_vehicle_get_a_line_each_and_a_large_fleet_one_entry():
    traj = played(n_bandits=7, reward_fn=lambda *call: np.arange(call[4].n_vehicles.get(call[3])))
    ax = orbital.plot_rollout_rewards(traj)
    assert [line.get_ydata()[0] for line in ax.lines] == [0, 1, *range(7)]
    assert hues(ax) == "bb" + "r" * 7 and legend(ax) == ["guard 0", "guard 1", "bandit"]


def test_a_planar_rollout_has_one_panel():
    figure = Figure()
    assert orbital.plot_rollout_panels(played(**under("hcw_rt")), figure, show_endpoints=False) is figure
    (ax,) = figure.axes
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.lines), len(ax.collections)) == ("T (m)", "R (m)", 3, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: orbital.plot_rt(STATES[0]), r"\(steps, N, d\).* but has \(2, 6\)"),
        (lambda: orbital.plot_rt(STATES[:0]), "not be empty"),
        (lambda: orbital.plot_rt(STATES[..., :5]), "states of 6 or 4 values"),
        (lambda: orbital.plot_rt(played()), "must be a number"),
        (lambda: orbital.plot_rt(STATES, label=3), "label must be a string"),
        (lambda: orbital.plot_rt(STATES, None, "guards"), "show_endpoints must be True or False"),
        (lambda: orbital.plot_rt(STATES, Figure()), "ax must be flat"),
        (lambda: orbital.plot_rt(STATES, Figure().add_subplot(projection="3d")), "ax must be flat"),
        (lambda: orbital.plot_rtn_3d(STATES, Figure().add_subplot()), 'projection="3d"'),
        (lambda: orbital.plot_reward_curve(STATES), r"\(episodes, steps\)"),
        (lambda: orbital.plot_mass_curve(STATES), r"\(steps, N\)"),
        (lambda: orbital.plot_rollout_mass(played(**under("hcw_rtn"))), "neither side has 'mass'"),
        (lambda: orbital.plot_rollout_rewards(played([0, 1])), "one episode"),
        (lambda: orbital.plot_rollout_3d(STATES), "traj must be Trajectory"),
        (lambda: orbital.plot_rollout_panels(played(), Figure().add_subplot()), "fig must be"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_opened(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not pyplot.get_fignums()


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ImportError, match=r"operant-engine\[plot\]"):
        patch.setitem(sys.modules, "matplotlib", None)
        orbital.plot_rt(STATES)
