"""What a run can be asked for, checked as soon as it is written down."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np

from operant.engine.arguments import is_integer
from operant.evaluation._hooks import CancelToken, RunHooks
from operant.evaluation._workflow import edition_named

INT64_MAX = 2**63 - 1
MAX_HORIZON = 1024


class _OutOfRange(ValueError, OverflowError):
    """An integer that does not fit its field."""


def whole(value: Any, name: str, low: int, high: int = INT64_MAX) -> int:
    if is_integer(value) and low <= int(value) <= high:
        return int(value)
    if not is_integer(value):
        raise TypeError(f"{name} must be an integer, but is {value!r:.80}")
    shown = value if int(value).bit_length() < 200 else "far outside that"
    error = _OutOfRange if abs(int(value)) >= 2**32 else ValueError
    raise error(f"{name} must be from {low:,} to {high:,}, but is {shown}")


def positive(value: Any, name: str, wanted: str = "a number") -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be {wanted}, but is {value!r:.80}")
    if not value > 0:  # type: ignore[operator]
        raise ValueError(f"{name} must be above 0, but is {value!r:.80}")
    try:
        return float(value)
    except OverflowError:
        return math.inf


def of_type(value: Any, name: str, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, but is {value!r:.80}")


@dataclass(frozen=True)
class View:
    """A live display of the lowest-index live episode.

    Parameters
    ----------
    backend : "terminal", "http" or "both"
    port : int
        On 127.0.0.1. With 0, any free port is taken.
    fps : float
        The most frames to draw each second. The others are dropped.
    source : str
        ``"render"`` for the environment's own picture, or the role of an image in the observation.
    format : "jpeg" or "png"
    quality : int
        Of a JPEG, from 1 to 100.
    pace : float, optional
        The most steps to take each second, so that the eye can follow. By default the run is not slowed.
    """

    backend: str = "terminal"
    port: int = 8008
    fps: float = 30
    source: str = "render"
    format: str = "jpeg"
    quality: int = 75
    pace: float | None = None

    def __post_init__(self) -> None:
        for name, choices in ("backend", ("terminal", "http", "both")), ("format", ("jpeg", "png")):
            if not isinstance(value := getattr(self, name), str) or value not in choices:
                raise ValueError(f"view.{name} must be one of {list(choices)}, but is {value!r:.80}")
        object.__setattr__(self, "port", whole(self.port, "view.port", 0, 65535))
        object.__setattr__(self, "quality", whole(self.quality, "view.quality", 1, 100))
        positive(self.fps, "view.fps")
        of_type(self.source, "view.source", str, "'render' or the role of an image")
        if self.pace is not None:
            positive(self.pace, "view.pace")


def as_view(view: Any) -> View | None:
    if view is None or view is False:
        return None
    if view is True:
        return View()
    of_type(view, "view", View | str, "a View, True, a backend's name or 'http:PORT'")
    if isinstance(view, View):
        return view
    backend, colon, port = view.partition(":")
    if colon and not (backend in ("http", "both") and port.isdecimal() and len(port) < 10):
        raise ValueError(f"a view with a port looks like 'http:8008' or 'both:8008', but this is {view!r:.80}")
    return View(backend, int(port)) if colon else View(backend)


def _checked_seeds(seeds: Any) -> Sequence[int]:
    if isinstance(seeds, range):  # kept as it is, however long
        for seed in (*seeds[:1], *seeds[-1:]):
            whole(seed, "each of seeds", -INT64_MAX - 1)
        if seeds[INT64_MAX:]:
            raise ValueError(f"seeds must have at most {INT64_MAX:,} entries, but is {seeds}")
        return seeds
    if hasattr(seeds, "__array__"):
        seeds = np.asarray(seeds).tolist()
    if isinstance(seeds, str | bytes | bytearray) or not isinstance(seeds, Sequence):
        raise TypeError(f"seeds must be a sequence of integers, one for each episode, but is {seeds!r:.80}")
    low = -INT64_MAX - 1
    return tuple(
        seed if type(seed) is int and low <= seed <= INT64_MAX else whole(seed, f"seeds[{i}]", low)
        for i, seed in enumerate(seeds)
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What ``operant.run`` should play. A bad value is a ``TypeError`` or ``ValueError`` that names its field.

    Parameters
    ----------
    episodes : int, optional
        By default the number of seeds, else 1.
    seeds : sequence of int64, optional
        One for each episode. By default an episode's seed is its trial number.
    max_episode_steps : int, optional
        Truncate each episode here. The environment's own limit still applies. By default 100,000.
    max_episode : seconds or timedelta, optional
        Truncate an episode this long after its reset. A run that it cuts cannot be repeated.
    hooks : RunHooks, optional
    instruction : str, optional
        Replaces every text input of the model's spec.
    view : View, True, "terminal", "http", "both" or "http:PORT", optional
    close_env : bool
        Close the caller's environment at the end. One that the run builds is always closed.
    trust_entrypoints : bool, optional
        Whether the spec's ``module:callable`` strings may be imported. By default the model decides.
    execution_horizon : int
        How many actions of each chunk to play, from 1 to 1,024.
    prefetch_lead : int
        Ask for the next chunk, in another thread, once this many actions remain. 0 is off.
    workflow_edition : str, optional
        The frozen rules to follow, such as ``"2026.06"``.
    trial_index_base : int
        Episode ``i`` is trial ``trial_index_base + i``.
    cancel : CancelToken, optional
    """

    episodes: int | None = None
    seeds: Sequence[int] | None = None
    max_episode_steps: int | None = None
    max_episode: float | timedelta | None = None
    hooks: RunHooks | None = None
    instruction: str | None = None
    view: View | str | bool | None = None
    close_env: bool = False
    trust_entrypoints: bool | None = None
    execution_horizon: int = 1
    prefetch_lead: int = 0
    workflow_edition: str | None = None
    trial_index_base: int = 0
    cancel: CancelToken | None = None

    def __post_init__(self) -> None:
        for name, optional, low, high in (
            ("episodes", True, 0, INT64_MAX),
            ("max_episode_steps", True, 1, INT64_MAX),
            ("execution_horizon", False, 1, MAX_HORIZON),
            ("prefetch_lead", False, 0, 2**32 - 1),
            ("trial_index_base", False, 0, INT64_MAX),
        ):
            if not optional or getattr(self, name) is not None:
                object.__setattr__(self, name, whole(getattr(self, name), name, low, high))
        for name, kind, wanted in (
            ("hooks", RunHooks | None, "an instance of a RunHooks subclass"),
            ("instruction", str | None, "a string"),
            ("close_env", bool, "True or False"),
            ("trust_entrypoints", bool | None, "True, False or None"),
            ("cancel", CancelToken | None, "a CancelToken"),
        ):
            of_type(getattr(self, name), name, kind, wanted)
        if self.seeds is not None:
            object.__setattr__(self, "seeds", _checked_seeds(self.seeds))
            if self.episodes not in (None, len(self.seeds)):
                raise ValueError(f"episodes is {self.episodes:,}, but there are {len(self.seeds):,} seeds")
        if self.trial_index_base + self._count - 1 > INT64_MAX:
            raise ValueError(f"trial_index_base is {self.trial_index_base:,}, so the last trial would not fit 64 bits")
        positive(self._seconds, "max_episode", "a number of seconds or a timedelta")
        as_view(self.view)
        if self.workflow_edition is not None:
            edition_named(self.workflow_edition)

    @property
    def _count(self) -> int:
        if self.episodes is not None:
            return self.episodes
        return 1 if self.seeds is None else len(self.seeds)

    @property
    def _seconds(self) -> float:
        if isinstance(self.max_episode, timedelta):
            return self.max_episode.total_seconds()
        return math.inf if self.max_episode is None else self.max_episode

    def with_instruction(self, text: str) -> RunOptions:
        """A copy with this instruction."""
        of_type(text, "instruction", str, "a string")
        return replace(self, instruction=text)
