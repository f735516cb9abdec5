"""What it takes to register an id with Gymnasium, short of loading the engine."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from operant._utils.modules import picklable

NAMESPACE = "operant/"


@picklable
@dataclass(frozen=True)
class Original:
    """How the library that a task was ported from registers it with Gymnasium, under the same id, if it does."""

    entry_point: str | None = None
    arguments: Mapping[str, object] = field(default_factory=dict)


@picklable
@dataclass(frozen=True)
class LazyEntry:
    """An entry whose module is imported on first use."""

    source: str  # "package.module:Name"
    params: Mapping[str, Any]
    max_episode_steps: int | None
    original: Original | None = None
    registers_itself: bool = False  # it holds a place until then, and Gymnasium has the kernel's own time limit


@picklable
class CarriedId(str):
    """An id that brings its entry along, so that it means the same in a process that has not registered it."""

    _entry: object  # the engine's Entry or a LazyEntry, or the pickle of one

    def __new__(cls, env_id: str, entry: object) -> CarriedId:
        carried = super().__new__(cls, env_id)
        carried._entry = entry
        return carried

    def entry(self) -> Any:
        if isinstance(stored := self._entry, bytes):  # only now, since it may import a module or compile a kernel
            self._entry = pickle.loads(stored)
        return self._entry

    def __deepcopy__(self, memo: object) -> CarriedId:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        import cloudpickle

        try:
            stored = self._entry if isinstance(self._entry, bytes) else cloudpickle.dumps(self._entry)
        except (pickle.PicklingError, TypeError):  # the id still serves wherever it is registered
            return str, (str(self),)
        return CarriedId, (str(self), stored)


def full_id(env_id: str) -> str:
    """The id with its namespace, and without the ``operant:`` that makes Gymnasium import this package."""
    env_id = env_id.removeprefix("operant:")
    return env_id if "/" in env_id else NAMESPACE + env_id


def add_to_gymnasium(name: str, limit: int | None, threshold: float | None, arguments: dict[str, Any]) -> None:
    gymnasium.register(
        name,
        entry_point="operant.adapters:GymEnv",
        vector_entry_point="operant.vector:make_vec",
        max_episode_steps=limit,
        reward_threshold=threshold,
        kwargs=arguments,
    )
