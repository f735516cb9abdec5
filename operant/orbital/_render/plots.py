"""Static plots of paths, rewards and propellant. Matplotlib is imported only when one is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from operant._utils import modules
from operant._utils.validation import Boolean, Instance, must_be, real_array
from operant.engine import ArgumentError
from operant.orbital._render.picture import COLOURS
from operant.orbital._scenario.checks import Array, require
from operant.orbital._scenario.records import Side, Trajectory

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_View = tuple[int, ...]  # the components of a position that its axes show, horizontal first
_RT, _RN, _TN, _SPACE = (1, 0), (2, 0), (1, 2), (1, 2, 0)
_AXIS_LABELS = "R (m)", "T (m)", "N (m)"
_MASS_LABEL = "propellant mass (kg)"
_MAX_NAMED = 6  # vehicles of one fleet in a legend; a larger fleet has one entry


class _Line(NamedTuple):
    values: Array  # (steps,), or (steps, 3) for a path
    label: str | None
    colour: Any = None


def plot_rt(traj: ArrayLike, ax: Axes | None = None, show_endpoints: bool = True, label: str | None = None) -> Axes:
    """Plot each vehicle's path in the orbital plane, with along-track to the right and radial up, at equal scales.

    Parameters
    ----------
    traj : array, shape (steps, N, d)
        States in RTN or RT, such as one episode's ``env_state.guards.rtn``, or positions alone.
    ax : Matplotlib axes, optional
        Where to draw. By default it makes a new pyplot figure.
    show_endpoints : bool
        Whether to mark the start of each path with a circle, and its end with a cross.
    label : str, optional
        The fleet's name in the legend. It is shown as typed, and not as TeX. Up to six vehicles get an entry each, and
        a larger fleet gets one.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    return _plot_states(traj, _RT, ax, show_endpoints, label)


def plot_rn(traj: ArrayLike, ax: Axes | None = None, show_endpoints: bool = True, label: str | None = None) -> Axes:
    """Plot paths as ``operant.orbital.plot_rt`` does, with normal to the right and radial up.

    For planar states the normal coordinate is 0.
    """
    return _plot_states(traj, _RN, ax, show_endpoints, label)


def plot_tn(traj: ArrayLike, ax: Axes | None = None, show_endpoints: bool = True, label: str | None = None) -> Axes:
    """Plot paths as ``operant.orbital.plot_rt`` does, with along-track to the right and normal up."""
    return _plot_states(traj, _TN, ax, show_endpoints, label)


def plot_rtn_3d(traj: ArrayLike, ax: Axes | None = None, show_endpoints: bool = True, label: str | None = None) -> Axes:
    """Plot paths as ``operant.orbital.plot_rt`` does, in space and with radial up.

    An ``ax`` of your own needs ``projection="3d"``.
    """
    return _plot_states(traj, _SPACE, ax, show_endpoints, label)


def plot_reward_curve(reward: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot rewards against the step, and return the axes.

    Parameters
    ----------
    reward : array, shape (steps,) or (episodes, steps)
        The episodes of a batch are drawn faintly, under their mean.
    ax : Matplotlib axes, optional
        Where to draw. By default it makes a new pyplot figure.
    """
    rewards = _array(reward, "reward", "(steps,) or (episodes, steps)", 1, 2)
    if rewards.ndim == 1:
        return _draw_curves([_Line(rewards, None)], ax, "reward")
    ax = _axes(ax)
    ax.plot(rewards.T, color="grey", alpha=0.25, linewidth=0.8)
    return _with_legend(_draw_curves([_Line(rewards.mean(axis=0), "mean")], ax, "reward"))


def plot_mass_curve(mass: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot each vehicle's propellant against the step, and return the axes.

    Parameters
    ----------
    mass : array, shape (steps, N)
        In kilograms, such as one episode's ``env_state.guards.propellant_mass``.
    ax : Matplotlib axes, optional
        Where to draw. By default it makes a new pyplot figure.
    """
    lines = _by_vehicle(_array(mass, "mass", "(steps, N)", 2), "vehicle")
    ax = _draw_curves(lines, ax, _MASS_LABEL)
    return _with_legend(ax) if len(lines) > 1 else ax


def plot_rollout_3d(traj: Trajectory, ax: Axes | None = None, show_endpoints: bool = True, legend: bool = True) -> Axes:
    """Plot one episode's paths in space, with guards in blue and bandits in red, and return the axes.

    Parameters
    ----------
    traj : Trajectory
        One episode, without a batch axis.
    ax : Matplotlib axes, optional
        Where to draw, made with ``projection="3d"``. By default it makes a new pyplot figure.
    show_endpoints : bool
        Whether to mark the start of each path with a circle, and its end with a cross.
    legend : bool
        Whether to add a legend.
    """
    paths = _paths_of(traj)
    Boolean().check(legend, "legend", ArgumentError)
    ax = _draw_paths(paths, _SPACE, ax, show_endpoints)
    return _with_legend(ax) if legend else ax


def plot_rollout_rewards(traj: Trajectory, ax: Axes | None = None) -> Axes:
    """Plot the rewards of one episode's trajectory on ``ax`` or a new figure, and return the axes.

    There is a line for each side, or for each vehicle if they have their own rewards.
    """
    _check_episode(traj)
    lines = []
    for side, rows in traj.sides.items():
        rewards = _array(rows.reward, f"traj.sides.{side}.reward", "(steps,) or (steps, N)", 1, 2)
        lines += _by_vehicle(rewards.reshape(len(rewards), -1), side.value, side)
    return _with_legend(_draw_curves(lines, ax, "reward"))


def plot_rollout_mass(traj: Trajectory, ax: Axes | None = None) -> Axes:
    """Plot the propellant in one episode's trajectory on ``ax`` or a new figure, and return the axes.

    There is a line for each vehicle with the ``"mass"`` component. It raises ``ValueError`` if neither side has it.
    """
    _check_episode(traj)
    lines = []
    for side in Side:
        if (mass := getattr(traj.env_state.fleet(side), "propellant_mass", None)) is not None:
            lines += _by_vehicle(_array(mass, f"the {side}s' propellant_mass", "(steps, N)", 2), side.value, side)
    if not lines:
        raise ArgumentError("traj must have propellant to plot, but neither side has 'mass' among its components")
    return _with_legend(_draw_curves(lines, ax, _MASS_LABEL))


def plot_rollout_panels(traj: Trajectory, fig: Figure | None = None, show_endpoints: bool = True) -> Figure:
    """Plot one episode's paths in the RT, RN and TN planes and in space, or in RT alone under planar dynamics.

    Parameters
    ----------
    traj : Trajectory
        One episode. Take it from a batch with ``tree_map(lambda a: a[i], traj)``.
    fig : Matplotlib figure, optional
        Where to draw. By default it makes a new pyplot figure.
    show_endpoints : bool
        Whether to mark the start of each path with a circle, and its end with a cross.

    Returns
    -------
    Figure
        The figure that was drawn on.
    """
    paths = _paths_of(traj)
    Boolean().check(show_endpoints, "show_endpoints", ArgumentError)
    planar = hasattr(traj.env_state.guards, "rt")
    views = {"RT": _RT} if planar else {"RT": _RT, "RN": _RN, "TN": _TN, "3D": _SPACE}
    if fig is None:
        fig = _new_figure(None if planar else (10, 9))
    elif not hasattr(fig, "add_subplot"):
        raise ArgumentError(must_be("fig", "a Matplotlib figure", fig))
    rows = 1 if planar else 2
    for place, (title, view) in enumerate(views.items(), 1):
        ax = fig.add_subplot(rows, rows, place, projection="3d" if view == _SPACE else None, title=title)
        _draw_paths(paths, view, ax, show_endpoints)
        if view == _RT:
            _with_legend(ax)
    return fig


def _array(values: ArrayLike, name: str, shape: str, *ranks: int) -> Array:
    array = real_array(values, name, ArgumentError)
    if array.ndim not in ranks or not array.size:
        raise ArgumentError(f"{name} must have shape {shape} and not be empty, but has {array.shape}")
    return array.astype(float)


def _positions(states: ArrayLike, name: str) -> Array:
    """(steps, N, 3). In the plane, the normal component is 0."""
    array = _array(states, name, "(steps, N, d)", 3)
    if array.shape[-1] not in (2, 3, 4, 6):
        raise ArgumentError(f"{name} must hold states of 6 or 4 values, or positions, but has shape {array.shape}")
    return array[..., :3] if array.shape[-1] in (3, 6) else np.pad(array[..., :2], [(0, 0), (0, 0), (0, 1)])


def _check_episode(traj: Trajectory) -> None:
    require(traj, (Trajectory,), "traj", ArgumentError)
    if np.ndim(traj.episode_done) != 1:
        raise ArgumentError(
            f"traj must be one episode, but is a batch of shape {np.shape(traj.episode_done)}. "
            "Take one with tree_map(lambda a: a[i], traj)."
        )


def _paths_of(traj: Trajectory) -> list[_Line]:
    _check_episode(traj)
    fleets = {side: _positions(traj.env_state.fleet(side).relative, f"the {side}s' states") for side in Side}
    return [line for side, positions in fleets.items() for line in _by_vehicle(positions, side.value, side)]


def _by_vehicle(values: Array, name: str, side: Side | None = None) -> list[_Line]:
    """A line for each vehicle of (steps, N, ...) values. Those of a side have shades of its colour."""
    count = values.shape[1]
    labels: list[str | None] = [name] + [None] * (count - 1)
    if 1 < count <= _MAX_NAMED:
        labels = [f"{name} {v}" for v in range(count)]
    colours = [None] * count if side is None else _shades(COLOURS.get(side), count)
    return [_Line(values[:, v], labels[v], colours[v]) for v in range(count)]


def _shades(colour: str, count: int) -> list[Any]:
    """From darker than ``colour`` to paler."""
    rgb = np.array(list(bytes.fromhex(colour[1:]))) / 255
    return [colour] if count == 1 else [tuple(shade) for shade in np.linspace(0.7 * rgb, 0.4 + 0.6 * rgb, count)]


def _as_text(label: str) -> str:
    """Matplotlib reads what is between dollar signs as TeX, and leaves a label out of legends if it starts with _."""
    Instance(str, wanted="a string or None").check(label, "label", ArgumentError)
    return ("\N{ZERO WIDTH SPACE}" if label.startswith("_") else "") + label.replace("$", r"\$")


def _plot_states(states: ArrayLike, view: _View, ax: Axes | None, show_endpoints: bool, label: str | None) -> Axes:
    paths = _by_vehicle(_positions(states, "traj"), "vehicle" if label is None else _as_text(label))
    ax = _draw_paths(paths, view, ax, show_endpoints)
    return _with_legend(ax) if label else ax


def _new_figure(size: tuple[float, float] | None = None) -> Figure:
    modules.require("matplotlib", "orbital's plotting", 'pip install "operant-engine[plot]"')
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def _axes(ax: Axes | None, spatial: bool = False) -> Axes:
    if ax is None:
        return _new_figure().add_subplot(projection="3d" if spatial else None)
    if not hasattr(ax, "set_xlim") or hasattr(ax, "set_zlim") != spatial:
        raise ArgumentError(must_be("ax", 'axes made with projection="3d"' if spatial else "flat Matplotlib axes", ax))
    return ax


def _draw_paths(paths: Sequence[_Line], view: _View, ax: Axes | None, show_endpoints: bool) -> Axes:
    Boolean().check(show_endpoints, "show_endpoints", ArgumentError)
    ax = _axes(ax, spatial=view == _SPACE)
    for positions, label, colour in paths:
        points = positions[:, view]
        (line,) = ax.plot(*points.T, label=label, color=colour)
        if show_endpoints:
            ax.scatter(*points[:1].T, marker="o", color=line.get_color(), alpha=1, zorder=3)
            ax.scatter(*points[-1:].T, marker="x", color=line.get_color(), alpha=1, zorder=3)
    ax.set(**{f"{axis}label": _AXIS_LABELS[component] for axis, component in zip("xyz", view, strict=False)})
    if view == _SPACE:
        ax.locator_params(nbins=5)
        ax.tick_params(labelsize="small")
        # Without the zoom, the labels fall outside the figure. Matplotlib has no types for its 3D axes.
        ax.set_box_aspect((1, 1, 1), zoom=0.85)  # type: ignore[arg-type, call-arg]
    else:
        ax.grid(alpha=0.3)
    # Widening the limits keeps a flat path from collapsing the box, but Matplotlib forbids it on shared axes.
    is_shared = len(ax.get_shared_x_axes().get_siblings(ax)) > 1 or len(ax.get_shared_y_axes().get_siblings(ax)) > 1
    follows_data = ax.get_autoscale_on()
    ax.set_aspect("equal", adjustable="box" if is_shared else "datalim")
    if follows_data:  # in space, Matplotlib 3.8 has just fixed the limits, which would cut off a later plot
        ax.set_autoscale_on(True)
    return ax


def _draw_curves(lines: Sequence[_Line], ax: Axes | None, quantity: str) -> Axes:
    ax = _axes(ax)
    for values, label, colour in lines:
        ax.plot(values, label=label, color=colour, marker="." if len(values) == 1 else None)
    ax.set(xlabel="step", ylabel=quantity)
    ax.grid(alpha=0.3)
    return ax


def _with_legend(ax: Axes) -> Axes:
    ax.legend(fontsize="small")
    return ax
