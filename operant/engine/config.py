"""Turns the user's environments and arguments into one kernel for the whole batch."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from operant.engine._attributes import check_initialised
from operant.engine._catalog import EnvLike, Mergeable, Source, look_up
from operant.engine._mistakes import check_hooks, check_views, explain
from operant.engine._source import optional_arguments
from operant.engine._state.field import Field
from operant.engine.arguments import Seed, real_array, seed_bits, time_limit
from operant.engine.errors import ConfigError, UnknownArgumentError, unknown
from operant.engine.kernel import Kernel, layout_of


class WorldConfig:
    """The settings of one world in a ``BatchedEngine``.

    Parameters
    ----------
    env : str, Kernel class or description
        The environment.
    seed : int, optional
        Any integer that fits 64 bits. By default one is drawn from fresh entropy.
    **params
        The environment's arguments. The worlds of a batch may differ only in those that are numeric parameters.
    """

    __slots__ = ("env", "params", "seed")

    def __init__(self, env: EnvLike, seed: Seed = None, **params: Any) -> None:
        look_up(env)
        if seed is not None:
            seed_bits(seed)
        self.env, self.seed, self.params = env, seed, params

    def __repr__(self) -> str:
        params = "".join(f", {name}={value!r}" for name, value in self.params.items())
        return f"WorldConfig({self.env!r}, seed={self.seed!r}{params})"


@dataclass(frozen=True)
class Blueprint:
    """All it takes to build a batch's kernel, again and in another process."""

    source: Source
    num_worlds: int
    params: Mapping[str, Any]
    max_episode_steps: int | None = None  # None leaves it to the kernel, and -1 removes it

    @classmethod
    def of(cls, env: EnvLike, num_worlds: int, params: Mapping[str, Any], limit: int | None) -> Blueprint:
        entry = look_up(env)
        time_limit(limit)
        return cls(entry.source, num_worlds, {**entry.params, **params}, limit or entry.max_episode_steps)

    def build(self) -> Kernel:
        factory: Any = self.source if isinstance(self.source, type) else self.source.build_kernel
        try:
            kernel = factory(self.num_worlds, **self.params)
        except UnknownArgumentError:
            raise
        except (ValueError, AttributeError) as error:
            if better := explain(error):
                raise better.with_traceback(error.__traceback__) from None
            raise
        except TypeError as error:
            if better := explain(error):
                raise better.with_traceback(error.__traceback__) from None
            unexpected = re.search(r"unexpected keyword argument '(.*?)'", str(error))
            if not unexpected or unexpected[1] not in self.params:
                raise
            # A compiled class may have no source to read, so also ask one world what it takes.
            name = unexpected[1]
            layout = layout_of(self._probe({key: value for key, value in self.params.items() if key != name}))
            known = [field.name for field in layout.of_kind("parameter")]
            known += optional_arguments(self.source) if isinstance(self.source, type) else []
            raise UnknownArgumentError.of(name, unknown(f"{layout.name} parameter", name, known)) from None
        if not isinstance(kernel, Kernel) or layout_of(kernel).num_worlds != self.num_worlds:
            raise ConfigError(f"{self.source!r} must build a Kernel of {self.num_worlds} worlds, but built {kernel!r}")
        check_initialised(kernel)
        check_hooks(kernel)
        check_views(kernel)
        return kernel

    def _probe(self, params: Mapping[str, Any]) -> Kernel:
        try:
            return Blueprint(self.source, 1, {}).build()
        except TypeError:  # it has required arguments
            return Blueprint(self.source, self.num_worlds, params).build()


def same_value(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    try:
        return bool(a == b)
    except ValueError:  # they hold arrays
        return False


def _first_difference(values: list[Any]) -> int | None:
    return next((i for i, value in enumerate(values) if not same_value(value, values[0])), None)


def common_source(sources: list[Source]) -> Source:
    world = _first_difference(sources)
    if world is None:
        return sources[0]
    if isinstance(sources[0], Mergeable):
        world = next((i for i, source in enumerate(sources) if type(source) is not type(sources[0])), None)
        if world is None:
            return type(sources[0]).merge(sources)
    raise ConfigError(
        f"the worlds of a batch must be of one kind, but world {world} is {sources[world]!r:.200} "
        f"and world 0 is {sources[0]!r:.200}"
    )


def _parameter_fields(source: Source, params: Mapping[str, Any]) -> dict[str, Field]:
    layout = layout_of(Blueprint(source, 1, params).build())
    return {field.name: field for field in layout.of_kind("parameter")}


def merge_configs(configs: Iterable[WorldConfig], limit: int | None) -> tuple[Blueprint, list[Seed]]:
    """One blueprint for these worlds, with an array for each parameter in which they differ."""
    if not isinstance(configs, Iterable) or isinstance(configs, str):
        raise ConfigError(f"configs must be a list of WorldConfig, but is {configs!r:.200}")
    configs = list(configs)
    if not configs:
        raise ConfigError("a batch needs at least one WorldConfig, but configs is empty")
    for i, config in enumerate(configs):
        if not isinstance(config, WorldConfig):
            raise ConfigError(f"configs[{i}] must be a WorldConfig, but is {config!r:.200}")
    worlds = [Blueprint.of(config.env, 1, config.params, limit) for config in configs]
    source = common_source([world.source for world in worlds])
    if (odd := _first_difference([world.max_episode_steps for world in worlds])) is not None:
        raise ConfigError(f"the worlds of a batch share a time limit, but world {odd} differs from world 0")

    absent = object()
    names = dict.fromkeys(name for world in worlds for name in world.params)
    columns = {name: [world.params.get(name, absent) for world in worlds] for name in names}
    differing = {name: odd for name, column in columns.items() if (odd := _first_difference(column)) is not None}
    params = dict(worlds[0].params)
    fields = _parameter_fields(worlds[0].source, params) if differing else {}
    for name, i in sorted(differing.items(), key=lambda item: item[1]):
        if name not in fields:
            worlds[i].build()  # a misspelt name has a better message
            raise ConfigError(f"world {i} differs from world 0 in {name!r}, which all worlds of a batch must share")
    for name in differing:
        default = None
        if any(value is absent for value in columns[name]):
            others = {key: value for key, value in worlds[0].params.items() if key != name}
            default = _parameter_fields(worlds[0].source, others)[name].view[0]
        params[name] = _stacked(fields[name], [default if value is absent else value for value in columns[name]])
    blueprint = Blueprint(source, len(worlds), params, worlds[0].max_episode_steps)
    return blueprint, [config.seed for config in configs]


def _stacked(field: Field, values: list[Any]) -> Any:
    rows = [real_array(value, f"{field.name} of world {i}", ConfigError) for i, value in enumerate(values)]
    for i, row in enumerate(rows):
        if row.shape not in ((), field.shape):
            raise ConfigError(f"{field.name} of world {i} must have shape {field.shape}, but has {row.shape}")
    return np.stack([np.broadcast_to(row, field.shape) for row in rows] if field.shape else rows)
