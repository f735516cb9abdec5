"""Shows the lowest-index live episode, and passes the keys back. No fault of its own stops a run."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant.evaluation._options import View
from operant.evaluation._rollout.loop import EpisodeLoop
from operant.evaluation._rollout.worlds import Worlds
from operant.evaluation._viewer.terminal import TerminalDisplay
from operant.evaluation._viewer.web import WebDisplay

Display = TerminalDisplay | WebDisplay


def as_rgb(picture: ArrayLike) -> NDArray[np.uint8]:
    """Floats run from 0 to 1, and integers from 0 to 255."""
    frame = np.asarray(picture)
    frame = frame[..., None] if frame.ndim == 2 else frame
    if frame.ndim != 3 or frame.shape[2] not in (1, 3, 4) or not frame.size:
        raise ValueError(f"a frame must have shape (height, width, 1, 3 or 4), but has {frame.shape}")
    if frame.dtype != np.uint8:
        frame = np.nan_to_num(frame * (255.0 if frame.dtype.kind in "fb" else 1.0)).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(frame.repeat(3, axis=2) if frame.shape[2] == 1 else frame[..., :3])


def _format_reward(rewards: float | dict[str, float]) -> str:
    if isinstance(rewards, dict):
        return ", ".join(f"{agent} {reward:.6g}" for agent, reward in rewards.items())
    return f"{rewards:.6g}"


def _format_success(success: bool | dict[str, bool | None] | None) -> str:
    if isinstance(success, dict):
        return "".join(f"{_format_success(own)} for {agent}" for agent, own in success.items() if own is not None)
    return {True: ", success", False: ", failure", None: ""}[success]


class Viewer:
    def __init__(self, view: View, worlds: Worlds, instruction: str | None, warn: Callable[[str], None]) -> None:
        self._view, self._worlds, self._instruction, self._warn = view, worlds, instruction, warn
        self._displays: list[Display] = []
        self._commands: deque[str] = deque(maxlen=64)  # "skip" or "quit", from any thread
        self._frame_due = self._step_due = -math.inf
        self._shown: int | None = None
        self._outcome = "none yet"

    @contextlib.contextmanager
    def _disable_on_error(self, displays: list[Display]) -> Iterator[None]:
        """Turn a fault into a warning, and these displays off."""
        try:
            yield
        except Exception as error:
            for display in [display for display in self._displays if display in displays]:
                self._displays.remove(display)
                with contextlib.suppress(Exception):
                    display.close()
            self._warn(f"the viewer is off: {error or type(error).__name__}")

    def open(self) -> str | None:
        """Start the displays, and return the page's address if there is one."""
        view, url = self._view, None
        if view.source not in (sources := self._worlds.frame_sources()):
            others = f"; view.source could be one of {sources}" if sources else ""
            self._warn(f"the viewer is off: {self._worlds.name} renders no rgb_array frames{others}")
            return None
        if view.backend != "terminal":
            with self._disable_on_error([]):
                web = WebDisplay(view, self._commands.append)
                self._displays.append(web)
                url = web.url
                print(f"Watch at {url}", file=sys.stderr, flush=True)
        if view.backend != "http":
            with self._disable_on_error([]):
                self._displays.append(TerminalDisplay(self._commands.append, url))
        return url

    def watch(self, loop: EpisodeLoop) -> None:
        if not self._displays:
            return
        if self._view.pace is not None:
            time.sleep(min(3600, max(0, self._step_due - time.monotonic())))
            self._step_due = time.monotonic() + 1 / self._view.pace
        for display in self._displays.copy():
            with self._disable_on_error([display]):
                display.poll()
        while self._commands:
            if self._commands.popleft() == "quit":
                loop.skip(int(loop.episode[loop.oldest_world()]), quit=True)
                return
            if self._shown is not None:  # the episode that the user was looking at, which may be over by now
                loop.skip(self._shown)
        if time.monotonic() >= self._frame_due:
            with self._disable_on_error(self._displays):
                self._draw(loop)
            self._frame_due = time.monotonic() + 1 / self._view.fps

    def _draw(self, loop: EpisodeLoop) -> None:
        world = loop.oldest_world()
        frame, status = as_rgb(self._picture(loop, world)), self._status(loop, world)
        for display in self._displays.copy():
            with self._disable_on_error([display]):
                display.show(frame, status)

    def _picture(self, loop: EpisodeLoop, world: int) -> ArrayLike:
        if (source := self._view.source) == "render":
            return self._worlds.render(world)
        agents = zip(self._worlds.observation_slices, loop.observations, strict=True)
        return next(slices[source].of_batch(batch)[world] for slices, batch in agents if source in slices)

    def _status(self, loop: EpisodeLoop, world: int) -> dict[str, str]:
        episode = int(loop.episode[world])
        if self._shown not in (None, episode):
            last = loop.episodes[self._shown]
            verdict = _format_success(last.success)
            self._outcome = f"episode {last.index}: {last.end_reason}{verdict}, reward {_format_reward(last.reward)}"
        self._shown = episode
        status = {
            "environment": self._worlds.name,
            "episode": str(episode),
            "finished": f"{loop.finished:,} of {loop.total:,}",
            "seed": str(loop.seed[world]),
            "step": str(loop.steps_of(world)),
            "reward": _format_reward(self._worlds.join_agents([returns[world] for returns in loop.returns])),
            "chunk": ", ".join("{}/{}".format(*queue.position(world)) for queue in loop.queues),
            "predict": f"{1e3 * loop.predict_s:.3f} ms",
            "stepping": f"{1e3 * loop.step_s:.3f} ms",
            "outcome": self._outcome,
        }
        return status if self._instruction is None else status | {"instruction": self._instruction}

    def close(self) -> None:
        for display in self._displays.copy():
            with self._disable_on_error([]):
                display.close()
        self._displays.clear()
