"""Draws a trajectory with Matplotlib, which is imported only when something is drawn."""

from __future__ import annotations

import contextlib
import os
import subprocess
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from operant._utils.files import atomic_path
from operant._utils.validation import Choice, Instance, Integer
from operant.engine import ArgumentError, ConfigError
from operant.orbital._kernels.functional import score_step
from operant.orbital._physics import orbits
from operant.orbital._render.captions import catch_radius, length_caption, outcome_caption
from operant.orbital._render.picture import CATCH, COLOURS, LADY
from operant.orbital._scenario.checks import Array, Checked, Rule, number, require
from operant.orbital._scenario.outcomes import Outcome, event_outcome
from operant.orbital._scenario.records import SIDES, BySide, Side, Trajectory, episode_mask
from operant.orbital._scenario.scenario import Scenario, game_settings
from operant.orbital._scenario.tree import row_of

_MODE = Choice(("auto", "2d", "3d"), exact=True)
_VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm")
_STOP_AT_ERRORS = ("-xerror", "-flush_packets", "1")  # or on a full disk ffmpeg leaves a stump, and reports success
_LABELS = ("radial (m)", "along-track (m)", "normal (m)")


@dataclass(frozen=True, eq=False)
class RolloutScene(Checked):
    """One episode as frames of an animation, centred on the lady.

    Frame k shows the state before step k, and that step's burn. Draw one frame with ``operant.orbital.render_frame``,
    or write them all with ``operant.orbital.save_animation``.

    Parameters
    ----------
    traj : Trajectory
        One episode. Take it from a batch with ``tree_map(lambda a: a[i], traj)``.
    cfg : ScenarioConfig, optional
        With it, frames show the catch radius, and name the outcome once the episode has ended.
    dt : float, optional
        The seconds between frames, for the title. By default the title shows the trajectory's own clock.
    mode : str
        ``"2d"``, ``"3d"``, or ``"auto"``, which is 2d for planar dynamics and otherwise 3d.
    show_trail : bool
        Whether to draw each vehicle's path so far.
    show_thrust : bool
        Whether to draw each burn as an arrow.
    thrust_max_fraction : float
        The share of the scene's width that the longest arrow spans.
    show_reference_marker : bool
        Whether to mark the lady with a star.
    axis_limit : float, optional
        The metres from the lady to the edge of the scene. By default the episode just fits.
    title_prefix : str
        Text to put before the time in the title. It is shown as typed, and not as TeX.
    elev : float
        The elevation of the 3d camera, in degrees.
    azim : float
        Its azimuth, in degrees.

    Attributes
    ----------
    n_frames : int
        The number of frames: one for each row of the trajectory, and one for its final state.
    """

    traj: Trajectory = field(repr=False)
    cfg: Scenario | None = field(default=None, repr=False)
    dt: float | None = number(None, positive=True, optional=True)
    mode: str = "auto"
    show_trail: bool = True
    show_thrust: bool = False
    thrust_max_fraction: float = number(0.05, positive=True)
    show_reference_marker: bool = True
    axis_limit: float = number(None, positive=True, optional=True)
    title_prefix: str = ""
    elev: float = number(25.0)
    azim: float = number(-60.0)
    n_frames: int = field(init=False)
    _paths: BySide[Array] = field(init=False, repr=False)  # each (frame, vehicle, 3), as are the arrows
    _arrows: BySide[Array] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.traj, (Trajectory,), "traj")
        Instance(Scenario, type(None), wanted="ScenarioConfig or None").check(self.cfg, "cfg", ConfigError)
        if np.ndim(self.traj.episode_done) != 1:
            raise ConfigError(
                f"a scene shows one episode, but traj.episode_done has shape {np.shape(self.traj.episode_done)}. "
                "Take one with tree_map(lambda a: a[i], traj)."
            )
        _MODE.check(self.mode, "mode", ConfigError)
        if self.mode == "auto":
            self._set("mode", "2d" if hasattr(self.traj.env_state.guards, "rt") else "3d")
        self._warn_of_unused_settings()
        self._set("n_frames", len(self.traj.episode_done) + 1)
        self._set("_paths", SIDES.map(self._path))
        axes = 3 if self.mode == "3d" else 2
        shown = np.concatenate([self._paths.guard, self._paths.bandit], axis=1)[..., :axes]
        self._set("axis_limit", self.axis_limit or 1.1 * np.abs(shown).max(initial=1, where=np.isfinite(shown)))
        burns = SIDES.map(self._burns)
        longest = max(np.linalg.norm(dv[..., :axes], axis=-1).max() for _, dv in burns.items())
        scale = 2 * self.axis_limit * self.thrust_max_fraction / longest if longest else 0
        self._set("_arrows", burns.map(lambda dv: scale * dv))

    def _warn_of_unused_settings(self) -> None:
        unused = dict.fromkeys(("elev", "azim"), 'the scene is flat. Pass mode="3d"') if self.mode == "2d" else {}
        if not self.show_thrust:
            unused["thrust_max_fraction"] = "show_thrust is False"
        for name, cause in unused.items():
            if getattr(self, name) != getattr(RolloutScene, name):
                warnings.warn(f"{name} has no effect, since {cause}", stacklevel=4)

    @cached_property
    def _last_frame(self) -> int:
        """The one that shows the state after the episode's last step."""
        return int(episode_mask(self.traj).sum())

    @cached_property
    def _ending(self) -> str:
        if self.cfg is not None:
            with contextlib.suppress(ArgumentError):  # a config of other sizes cannot judge it, but serves for the rest
                return outcome_caption(self.cfg, self.traj.final_state, self._outcome(self.cfg))
        return "Ended"

    def _outcome(self, config: Scenario) -> Outcome:
        before, last = row_of(self.traj.env_state, self._last_frame - 1), self.traj.final_state
        if not last.ic_valid:
            return Outcome.INVALID_IC
        if not all(np.isfinite(last.fleet(side).relative).all() for side in Side):
            return Outcome.INVALID_TRAJECTORY
        events = score_step(config, before, last).events
        if events is not None and events.any():
            return event_outcome(config.game, *events) or Outcome.UNRESOLVED
        return Outcome.TIMEOUT if last.step >= config.max_steps else Outcome.UNRESOLVED

    def _path(self, side: Side) -> Array:
        rows = np.concatenate([self.traj.env_state.fleet(side).relative, [self.traj.final_state.fleet(side).relative]])
        half = rows.shape[-1] // 2
        return np.pad(rows[..., :half], [(0, 0), (0, 0), (0, 3 - half)])

    def _burns(self, side: Side) -> Array:
        dv, states = np.array(self.traj.applied_dv.get(side), float, order="C"), self.traj.env_state
        if self.cfg.truth_dynamics.frame == "eci" if self.cfg else hasattr(states.fleet(side), "eci"):
            position, velocity = (np.array(rows, float, order="C") for rows in vars(states.reference_orbit).values())
            if not position.shape == velocity.shape == (len(dv), 3) == (len(dv), dv.shape[-1]):
                raise ConfigError(f"traj must have a reference orbit for each of its {len(dv)} rows of applied_dv")
            dv = orbits.turned_to_rtn(position, velocity, dv)
        return np.pad(dv, [(0, 1), (0, 0), (0, 0)])


def _draw_catch_zones(ax: Any, centres: Array, radius: float) -> None:
    """A circle round each guard. In space it is the sphere's outline in the guard's level plane."""
    from matplotlib.patches import Circle
    from mpl_toolkits.mplot3d.art3d import patch_2d_to_3d

    for v, centre in enumerate(centres):
        label = None if v else f"catch radius {length_caption(radius)}"
        circle = ax.add_patch(Circle(centre[:2], radius, fill=False, color=CATCH, label=label))
        if len(centre) == 3:
            patch_2d_to_3d(circle, centre[2])


def render_frame(scene: RolloutScene, ax: Any, frame: int) -> None:
    """Clear a pair of Matplotlib axes, and draw one frame of a scene on them.

    Parameters
    ----------
    scene : RolloutScene
        The episode.
    ax : Matplotlib axes
        Where to draw. A 3d scene needs axes made with ``projection="3d"``.
    frame : int
        The number of the frame. A negative one counts from the end.
    """
    require(scene, (RolloutScene,), "scene", ArgumentError)
    frame = Integer(-scene.n_frames, scene.n_frames - 1).check(frame, "frame", ArgumentError) % scene.n_frames
    spatial = scene.mode == "3d"
    if not hasattr(ax, "plot") or hasattr(ax, "set_zlim") != spatial:
        wanted = 'axes made with projection="3d"' if spatial else "flat axes"
        raise ArgumentError(f"a {scene.mode} scene needs {wanted}, but ax is {ax!r:.80}")
    # Along-track runs to the right and radial up, so that the Earth is below.
    order = [1, 2, 0] if spatial else [1, 0]
    ax.clear()
    if scene.show_reference_marker:
        ax.plot(*np.zeros((len(order), 1)), "*", color=LADY, markersize=12, label="lady")
    for side, paths in scene._paths.items():
        colour, now = COLOURS.get(side), paths[frame][:, order]
        if scene.show_trail:
            for v in range(len(now)):
                ax.plot(*paths[: frame + 1, v, order].T, color=colour, alpha=0.45, linewidth=1.2)
        ax.plot(*now.T, "o" if side is Side.GUARD else "D", color=colour, markersize=6, label=side.value)
        arrows = scene._arrows.get(side)[frame][:, order]
        if scene.show_thrust and (firing := arrows.any(axis=1)).any():
            flat = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.005, "zorder": 3}
            ax.quiver(*now[firing].T, *arrows[firing].T, color="black", **({"linewidth": 1.2} if spatial else flat))
    if scene.cfg is not None and (radius := catch_radius(scene.cfg, game_settings(scene.cfg.game))):
        _draw_catch_zones(ax, scene._paths.guard[frame][:, order], radius)
    if frame >= scene._last_frame and scene.traj.episode_done[scene._last_frame - 1]:
        write = ax.text2D if spatial else ax.text
        write(0.03, 0.03, scene._ending, transform=ax.transAxes, weight="bold")
    for name, axis in zip("xyz", order, strict=False):
        ax.set(**{f"{name}lim": (-scene.axis_limit, scene.axis_limit), f"{name}label": _LABELS[axis]})
    ax.locator_params(nbins=5)
    if spatial:
        ax.view_init(elev=scene.elev, azim=scene.azim)
        ax.set_box_aspect((1, 1, 1), zoom=0.88)
    else:
        ax.set_aspect("equal")
        ax.grid(alpha=0.3)
    clock = np.append(scene.traj.env_state.t, scene.traj.final_state.t)
    title = f"{scene.title_prefix} t = {frame * scene.dt if scene.dt else clock[frame]:,g} s"
    ax.set_title(title.strip(), parse_math=False)
    ax.legend(loc="upper right", fontsize="small")


def save_animation(scene: RolloutScene, output_path: str | os.PathLike[str], fps: float = 10, dpi: float = 100) -> Path:
    """Write a scene as a GIF or a video, up to the end of its episode.

    Parameters
    ----------
    scene : RolloutScene
        The episode.
    output_path : str or path
        Its extension chooses the format: ``.gif``, or with ffmpeg installed ``.mp4``, ``.m4v``, ``.mov``, ``.mkv``,
        ``.avi`` or ``.webm``.
    fps : float
        The frames a second.
    dpi : float
        The resolution, from 10 to 2,000. A frame is 6 inches square.

    Returns
    -------
    Path
        The file that was written.
    """
    require(scene, (RolloutScene,), "scene", ArgumentError)
    fps, dpi = Rule(positive=True).check(fps, "fps"), Rule(low=10, high=2000).check(dpi, "dpi")
    path = Path(output_path)
    suffix = path.suffix.lower()
    if suffix not in (".gif", *_VIDEOS):
        raise ArgumentError(f"output_path must end in .gif, {', '.join(_VIDEOS)}, but is {str(path)!r}")
    try:
        from matplotlib import animation, rcParams
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError('save_animation needs Matplotlib: pip install "operant-engine[plot]"') from error
    if suffix != ".gif" and not animation.FFMpegWriter.isAvailable():
        raise RuntimeError(f"a {suffix} file needs the ffmpeg program, which was not found. Install it, or use .gif.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the folder {str(path.parent)!r} of output_path does not exist")

    figure = Figure(figsize=(6, 6))
    spatial = scene.mode == "3d"
    ax = figure.add_axes((0, 0, 0.96, 0.93), projection="3d") if spatial else figure.add_axes((0.15, 0.1, 0.82, 0.82))
    writer: animation.AbstractMovieWriter
    if suffix == ".gif":
        writer = animation.PillowWriter(fps=fps)
    else:
        writer = animation.FFMpegWriter(fps=fps, extra_args=[*rcParams["animation.ffmpeg_args"], *_STOP_AT_ERRORS])
    try:
        with atomic_path(path) as draft, writer.saving(figure, draft, dpi):
            for frame in range(scene._last_frame + 1):
                render_frame(scene, ax, frame)
                writer.grab_frame()
    except subprocess.CalledProcessError as error:
        error.add_note(f"ffmpeg could not write {str(path)!r}. {error.stderr.replace(str(draft), str(path))}".strip())
        raise
    return path
