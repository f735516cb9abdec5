"""What a run can be asked for, checked as soon as it is written down."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np

from operant._utils.modules import picklable
from operant._utils.validation import (
    INT64_MAX,
    Choice,
    Constraint,
    Instance,
    Integer,
    OrNone,
    Real,
    check_fields,
    is_integer,
    must_be,
)
from operant.evaluation._hooks import CancelToken, RunHooks
from operant.evaluation._workflow import rules_named

T = TypeVar("T")

MAX_HORIZON = 1024


@picklable
class OutOfRangeError(ValueError, OverflowError):
    """An integer that does not fit its field."""


_OutOfRange = OutOfRangeError  # its name in the first release's pickles


def checked(value: Any, name: str, constraint: Constraint[T]) -> T:
    """``value`` in its plain form, or the ``TypeError`` or ``ValueError`` with which this package refuses it."""
    is_huge = is_integer(value) and abs(int(value)) >= 2**32
    return constraint.check(value, name, OutOfRangeError if is_huge else ValueError, TypeError)


TEXT = Instance(str, wanted="a string")
FLAG = Instance(bool, wanted="True or False")
_POSITIVE = Real(positive=True, finite=False)
_SEED = Integer(-INT64_MAX - 1)
_VIEW_CHOICES = {
    "backend": Choice(["terminal", "http", "both"], exact=True),
    "format": Choice(["jpeg", "png"], exact=True),
}
_FIELDS: dict[str, Constraint[Any]] = {
    "episodes": OrNone(Integer(0)),
    "max_episode_steps": OrNone(Integer(1)),
    "execution_horizon": Integer(1, MAX_HORIZON),
    "prefetch_lead": Integer(0, 2**32 - 1),
    "trial_index_base": Integer(0),
    "hooks": OrNone(Instance(RunHooks, wanted="an instance of a RunHooks subclass")),
    "instruction": OrNone(TEXT),
    "close_env": FLAG,
    "trust_entrypoints": OrNone(FLAG),
    "cancel": OrNone(Instance(CancelToken)),
}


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
        check_fields(self, _VIEW_CHOICES, ValueError, prefix="view.")
        object.__setattr__(self, "port", checked(self.port, "view.port", Integer(0, 65535)))
        object.__setattr__(self, "quality", checked(self.quality, "view.quality", Integer(1, 100)))
        checked(self.fps, "view.fps", _POSITIVE)
        checked(self.source, "view.source", Instance(str, wanted="'render' or the role of an image"))
        checked(self.pace, "view.pace", OrNone(_POSITIVE))


def as_view(view: View | str | bool | None) -> View | None:
    if view is None or view is False:
        return None
    if view is True:
        return View()
    checked(view, "view", Instance(View, str, wanted="a View, True, a backend's name or 'http:PORT'"))
    if isinstance(view, View):
        return view
    backend, colon, port = view.partition(":")
    if colon and not (backend in ("http", "both") and port.isdecimal() and len(port) < 10):
        raise ValueError(f"a view with a port looks like 'http:8008' or 'both:8008', but this is {view!r:.80}")
    return View(backend, int(port)) if colon else View(backend)


def _checked_seeds(seeds: Any) -> Sequence[int]:
    if isinstance(seeds, range):  # kept as it is, however long
        for seed in (*seeds[:1], *seeds[-1:]):
            checked(seed, "each of seeds", _SEED)
        if seeds[INT64_MAX:]:
            raise ValueError(f"seeds must have at most {INT64_MAX:,} entries, but is {seeds}")
        return seeds
    if hasattr(seeds, "__array__"):
        seeds = np.asarray(seeds).tolist()
    if isinstance(seeds, str | bytes | bytearray) or not isinstance(seeds, Sequence):
        raise TypeError(must_be("seeds", "a sequence of integers, one for each episode", seeds))
    if all(type(seed) is int and _SEED.low <= seed <= _SEED.high for seed in seeds):  # far faster than the line below
        return tuple(seeds)
    return tuple(checked(seed, f"seeds[{i}]", _SEED) for i, seed in enumerate(seeds))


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
        for name, constraint in _FIELDS.items():
            object.__setattr__(self, name, checked(getattr(self, name), name, constraint))
        if self.seeds is not None:
            object.__setattr__(self, "seeds", _checked_seeds(self.seeds))
            if self.episodes not in (None, len(self.seeds)):
                raise ValueError(f"episodes is {self.episodes:,}, but there are {len(self.seeds):,} seeds")
        if self.trial_index_base + self._count - 1 > INT64_MAX:
            raise ValueError(f"trial_index_base is {self.trial_index_base:,}, so the last trial would not fit 64 bits")
        checked(self._seconds, "max_episode (seconds or a timedelta)", _POSITIVE)
        as_view(self.view)
        if self.workflow_edition is not None:
            rules_named(self.workflow_edition)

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
        return replace(self, instruction=checked(text, "instruction", TEXT))
