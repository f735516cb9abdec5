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
    """How to show a run while it plays, for the ``view`` of ``RunOptions``.

    The viewer shows the episode with the lowest index that is still going. The key ``n`` truncates that episode. The
    key ``q`` also ends the run, which then returns normally with the episodes that had finished.

    A Python environment that you build yourself needs ``render_mode="rgb_array"``. If there are no frames to show or
    the viewer fails, it warns and turns itself off, and the run goes on.

    Parameters
    ----------
    backend : {"terminal", "http", "both"}
        Draw with coloured characters on standard error, serve a web page and print its address, or do both.
    port : int
        The port of the web page, which listens on 127.0.0.1 only. 0 takes any free port. Other web pages cannot read,
        embed or control the page, but other users of the same machine can open it.
    fps : float
        The most frames to draw each second. Further frames are dropped.
    source : str
        ``"render"`` for the environment's own picture, or the role of an image in the observation.
        ``RunContext`` lists the choices as ``frame_sources``.
    format : {"jpeg", "png"}
        The format of the web page's frames.
    quality : int
        The quality of a JPEG, from 1 to 100.
    pace : float, optional
        The most steps to take each second. By default the run is not slowed, and an episode of a native environment
        is then over in milliseconds.

    Examples
    --------
    >>> import operant
    >>> options = operant.RunOptions(max_episode_steps=5, view=operant.View("http", port=0, pace=50))
    >>> result = operant.run(operant.RandomModel(), "CartPole-v1", options)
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
    """Which episodes ``operant.run`` plays, and how.

    It is frozen and takes keywords only. A bad value raises a ``TypeError`` or ``ValueError`` that names its field.

    Parameters
    ----------
    episodes : int, optional
        Play exactly this many. The default is the number of ``seeds``, or 1 without them. With 0, only the hooks
        ``on_run_start`` and ``on_run_end`` fire.
    seeds : sequence of int, optional
        One seed for each episode, which must fit an int64. By default an episode's seed is its trial number.
    max_episode_steps : int, optional
        Truncate each episode after this many steps, by default 100,000. The environment's own time limit still
        applies. An episode that terminates on this very step is both terminated and truncated.
    max_episode : float or timedelta, optional
        Truncate an episode this many seconds after its reset. The clock is read after each step of the batch. A run
        in which this cuts an episode short is not ``reproducible``.
    hooks : RunHooks, optional
        Callbacks for the start and end of the run and of each episode, and for each step.
    instruction : str, optional
        The text for every ``operant.evaluation.spec.Text`` input of the model. It never reaches the environment. A run
        whose model has no such input raises ``ValueError``.
    view : View, str or bool, optional
        Show the run while it plays. Give an ``operant.View``, or one of the short forms ``True`` (the terminal),
        ``"terminal"``, ``"http"``, ``"both"``, ``"http:PORT"`` and ``"both:PORT"``.
    close_env : bool
        Close the environment that you passed, after ``on_run_end`` and also after a failure.
    trust_entrypoints : bool, optional
        Whether the ``"module:callable"`` strings in the model's ``operant.evaluation.spec.Custom`` inputs may be
        imported. The default is the model's own setting, which is ``False`` unless it says otherwise.
    execution_horizon : int
        How many actions to play from each chunk that the model predicts, from 1 to 1,024.
    prefetch_lead : int
        Ask for the next chunk in a background thread once this many actions of the present one remain. 0 turns that
        off. It must be 0 for a ``Policy``, a planner or a scripted orbital policy.
    workflow_edition : str, optional
        The version of the scoring rules, which fixes the default ``max_episode_steps``, the info keys that mean
        success, and how seeds are derived. The only one is ``"2026.06"``. The default is the environment variable
        ``OPERANT_WORKFLOW_EDITION``, else the model's setting, else the newest. An empty variable means the newest.
    trial_index_base : int
        The trial number of the first episode, so that episode ``i`` is trial ``trial_index_base + i``. Two runs of 50
        episodes from the bases 0 and 50 play the same episodes as one run of 100.
    cancel : CancelToken, optional
        A token with which a hook or another thread can stop the run.

    Notes
    -----
    **Trial numbers.** An environment receives its trial number as the reset option ``trial_index`` if it declares that
    option. A kernel does so with ``self.option("trial_index", 0, np.int64)``, and a Python environment with
    ``metadata["reset_options"] = ["trial_index"]``. Otherwise a ``trial_index_base`` other than 0 logs a warning.

    **Action chunks.** A model with a chunk method predicts several actions at once. The run queues the first
    ``execution_horizon`` of them, and drops the queue when the episode ends. Each call holds only the episodes that
    need a new chunk. A chunk that is too short warns, and the model is asked again sooner. An empty one is an error. A
    model without a chunk method warns, and is called at every step. In a game of turns, ``execution_horizon`` must be 1
    and ``prefetch_lead`` 0.

    **Prefetching.** The next chunk is requested once an action has been taken from the queue and at most
    ``prefetch_lead`` remain. The model sees the observation from before that action, and predicts while the worlds
    step. So every chunk after the first starts ``min(prefetch_lead + 1, execution_horizon)`` steps after the
    observation that it was predicted from, however fast the model is:

    | ``execution_horizon`` | ``prefetch_lead`` | Steps that the model sees | Steps at which those chunks start |
    |---|---|---|---|
    | 4 | 0 | 0, 4, 8 | 0, 4, 8 |
    | 4 | 1 | 0, 2, 6 | 0, 4, 8 |
    | 4 | 2 | 0, 1, 5 | 0, 4, 8 |
    | 4 | 3 or more | 0, 0, 4 | 0, 4, 8 |
    | 1 | 1 or more | 0, 0, 1 | 0, 1, 2 |

    Prefetching saves time when the model releases the GIL, as NumPy, PyTorch and network calls do. Since the model then
    runs in another thread, put thread-local settings such as ``torch.no_grad()`` inside its predict method.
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
        """Return a copy of these options in which ``instruction`` is ``text``."""
        return replace(self, instruction=checked(text, "instruction", TEXT))
