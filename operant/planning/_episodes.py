"""A planner as the player of seeded episodes, which any world of a batch may be given."""

from __future__ import annotations

import copy

import numpy as np
from numpy.typing import NDArray

from operant._utils.hashing import splitmix
from operant._utils.signatures import signature_of
from operant.engine import BatchedEngine
from operant.planning._planner import Planner, Worlds

_RESOURCE_SETTINGS = "threads", "max_memory"  # which change no action


class EpisodePlayer:
    """Plays one agent with a copy of ``planner``, which is left as it is. Making one checks that it suits the worlds.

    ``agent`` is the agent's number. ``threads`` counts only if the planner was given none.
    """

    def __init__(self, planner: Planner, engine: BatchedEngine, agent: int, threads: int | None) -> None:
        self._engine, self._planner = engine, copy.copy(planner)
        arrays = {name: value.copy() for name, value in vars(planner).items() if isinstance(value, np.ndarray)}
        vars(self._planner).update(arrays, _threads=planner._threads or threads)
        self._seed = splitmix(np.array([planner._seed], np.uint64), agent)
        self._planner.plan(engine, np.zeros(0, np.intp))

    def begin(self, worlds: Worlds, seeds: NDArray[np.int64]) -> None:
        """These worlds start the episodes with these seeds."""
        self._planner.reset(worlds, splitmix(self._seed, seeds.astype(np.uint64)))

    def act(self, worlds: Worlds) -> object:
        return self._planner.plan(self._engine, worlds)


def setting_names(kind: type[Planner]) -> list[str]:
    """The keywords of a planner's constructor, and of those that it may pass further keywords on to."""
    constructors = [vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base)]
    parameters = [each for function in constructors for each in signature_of(function).parameters.values()]
    return list(dict.fromkeys(each.name for each in parameters if each.kind == each.KEYWORD_ONLY))


def planner_settings(planner: Planner) -> dict[str, object]:
    """The settings that its actions depend on, with the seed that it drew if it had none. ``None`` is left out."""
    names = [name for name in setting_names(type(planner)) if name not in _RESOURCE_SETTINGS]
    settings = {name: getattr(planner, f"_{name}", getattr(planner, name, None)) for name in names}
    return {name: value for name, value in settings.items() if value is not None}
