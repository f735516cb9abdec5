"""The table of environment ids, which ``operant.register`` fills."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, runtime_checkable

from operant.engine.errors import ConfigError, unknown
from operant.engine.kernel import Kernel

NAMESPACE = "operant/"


@runtime_checkable
class Description(Protocol):
    """An object that says what a world is, and builds the kernel for it. It must pickle.

    If unequal descriptions can share a batch, give the class a ``merge(descriptions)`` class method
    that takes one for each world and returns one for the batch, or raises ``ConfigError``.
    """

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel: ...


Source: TypeAlias = type[Kernel] | Description
EnvLike: TypeAlias = str | Source


@dataclass(frozen=True)
class Entry:
    source: Source
    params: Mapping[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None  # None leaves it to the kernel


ENTRIES: dict[str, Entry] = {}


def full_id(env_id: str) -> str:
    return env_id if "/" in env_id else NAMESPACE + env_id


def look_up(env: Any) -> Entry:
    """What an id, a kernel class or a description stands for."""
    if isinstance(env, str):
        if full_id(env) not in ENTRIES:
            names = sorted(name if "/" in env else name.removeprefix(NAMESPACE) for name in ENTRIES)
            raise ConfigError(unknown("environment", env, names))
        return ENTRIES[full_id(env)]
    if issubclass(env, Kernel) if isinstance(env, type) else isinstance(env, Description):
        return Entry(env)
    raise ConfigError(f"an environment is a registered id, a Kernel class or a description, but this is {env!r:.200}")
