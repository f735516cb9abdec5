"""The table of environment ids, which ``operant.register`` fills."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias, runtime_checkable

from operant._utils.modules import picklable
from operant.engine.errors import ConfigError, unknown
from operant.engine.kernel import Kernel

NAMESPACE = "operant/"


@runtime_checkable
class Description(Protocol):
    """An object that says what a world is, and builds the kernel for it. It must pickle.

    If unequal descriptions can share a batch, give the class a ``merge(descriptions)`` class method
    that takes one for each world and returns one for the batch, or raises ``ConfigError``.
    If it describes one side's view of a game, give it an ``all_agents()`` method that returns the
    description of the whole game, for ``make_multi`` and ``parallel_env``.
    """

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel: ...


@runtime_checkable
class Mergeable(Protocol):
    """A description of which unequal ones can share a batch."""

    @classmethod
    def merge(cls, descriptions: Sequence[Any]) -> Description: ...


@runtime_checkable
class OneSide(Protocol):
    """A description of one side's view of a game."""

    def all_agents(self) -> Source: ...


Source: TypeAlias = type[Kernel] | Description


@picklable
@dataclass(frozen=True)
class Entry:
    source: Source
    params: Mapping[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None  # None leaves it to the kernel
    limited_by_gymnasium: bool = False  # gym.make wraps it in TimeLimit


EnvLike: TypeAlias = str | Source | Entry

ENTRIES: dict[str, Entry] = {}


def full_id(env_id: str) -> str:
    return env_id if "/" in env_id else NAMESPACE + env_id


def look_up(env: Any) -> Entry:
    """What an id, a kernel class or a description stands for."""
    if isinstance(env, Entry):
        return env
    if isinstance(env, str):
        if full_id(env) not in ENTRIES:
            if env.partition(":")[0].endswith(".pyx"):
                raise ConfigError(
                    f"unknown environment {env!r:.200}. For a kernel's file, pass operant.load_kernel(path)."
                )
            names = sorted(name if "/" in env else name.removeprefix(NAMESPACE) for name in ENTRIES)
            raise ConfigError(unknown("environment", env, names))
        return ENTRIES[full_id(env)]
    if issubclass(env, Kernel) if isinstance(env, type) else isinstance(env, Description):
        return Entry(env)
    raise ConfigError(f"an environment is a registered id, a Kernel class or a description, but this is {env!r:.200}")


def whole_game(env: EnvLike) -> Entry:
    """The form of an environment in which every agent acts."""
    entry = look_up(env)
    return replace(entry, source=entry.source.all_agents()) if isinstance(entry.source, OneSide) else entry
