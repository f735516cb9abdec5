"""The table of environment ids, which ``operant.register`` fills."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias, runtime_checkable

from operant._families import BUILT_IN
from operant._ids import NAMESPACE, CarriedId, LazyEntry, full_id
from operant._ids import Original as Original  # older pickles look for it here
from operant._utils.modules import import_with_parents, picklable
from operant.engine._plugins import PLUGINS
from operant.engine.errors import ConfigError, unknown
from operant.engine.kernel import Kernel


@runtime_checkable
class Description(Protocol):
    """The protocol of an object that builds a kernel, and is accepted wherever a kernel class is.

    Write one if a world is put together from parts, as an ``operant.lattice.Lattice`` is. It needs only
    ``build_kernel``, and must be picklable. It may also have these methods:

    - ``merge(descriptions)``, a class method, lets unequal descriptions share a batch. It takes one for each world,
      and returns one for the whole batch, or raises ``ConfigError``.
    - ``all_agents()`` is for a description of one side's view of a game. It returns the description of the whole
      game, which ``operant.make_multi`` and ``operant.parallel_env`` then use.
    """

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        """Return a new kernel of ``num_worlds`` worlds. ``params`` are the user's arguments to ``operant.make``."""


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

ENTRIES: dict[str, Entry | LazyEntry] = dict(BUILT_IN)


def is_registered(env_id: str) -> bool:
    """Whether this is one of Operant's ids, once installed packages have added theirs."""
    if full_id(env_id) not in ENTRIES:
        PLUGINS.load()
    return full_id(env_id) in ENTRIES


def family_of(env_id: str) -> str:
    """A registered id's own namespace, or else the family or package that defines it. Nothing is imported."""
    if not full_id(env_id).startswith(NAMESPACE):
        return env_id.partition("/")[0]
    source = ENTRIES[full_id(env_id)].source
    if isinstance(source, str):
        module = source.partition(":")[0]
    else:
        module = (source if isinstance(source, type) else type(source)).__module__
    first, *rest = module.split(".")
    return rest[0] if first == "operant" and rest else first


def _is_source(env: object) -> bool:
    return issubclass(env, Kernel) if isinstance(env, type) else isinstance(env, Description)


def _loaded(entry: LazyEntry, env_id: str) -> Entry:
    module, _, name = entry.source.partition(":")
    try:
        source = getattr(import_with_parents(module), name)
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"{env_id} is registered as {entry.source!r}, which cannot be loaded: {error}") from error
    if not _is_source(source):
        raise ConfigError(
            f"{env_id} is registered as {entry.source!r}, which must be a Kernel class or a description, "
            f"but is {source!r:.200}"
        )
    is_limited = entry.registers_itself or entry.max_episode_steps not in (None, -1)
    return Entry(source, entry.params, entry.max_episode_steps, is_limited)


def look_up(env: Any) -> Entry:
    """What an id, a kernel class or a description stands for."""
    if isinstance(env, Entry):
        return env
    if isinstance(env, CarriedId):
        entry = env.entry()
        return _loaded(entry, env) if isinstance(entry, LazyEntry) else entry
    if isinstance(env, str):
        if not is_registered(env):
            if env.partition(":")[0].endswith(".pyx"):
                raise ConfigError(
                    f"unknown environment {env!r:.200}. For a kernel's file, pass operant.load_kernel(path)."
                )
            if named := re.fullmatch(r"(?!operant:)([\w.]+):(.+-v\d+)", env):
                raise ConfigError(
                    f"unknown environment {env!r:.200}. If {named[1]:.200} registers it with Operant, import that "
                    f"module and then pass {named[2]!r:.200}. If it is written in Python, use operant.emulate."
                )
            names = sorted(name if "/" in env else name.removeprefix(NAMESPACE) for name in ENTRIES)
            nearest = unknown("environment", env, names, list_choices=False)
            raise ConfigError(f"{nearest} operant.list_envs() has the {len(names)} choices.")
        entry = ENTRIES[full_id(env)]
        return _loaded(entry, env) if isinstance(entry, LazyEntry) else entry
    if _is_source(env):
        return Entry(env)
    raise ConfigError(f"an environment is a registered id, a Kernel class or a description, but this is {env!r:.200}")


def whole_game(env: EnvLike) -> Entry:
    """The form of an environment in which every agent acts."""
    entry = look_up(env)
    return replace(entry, source=entry.source.all_agents()) if isinstance(entry.source, OneSide) else entry
