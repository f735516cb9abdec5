"""The record of what a kernel has declared, from which the engine does everything else."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import DTypeLike, NDArray

from operant._utils.machine import usable_memory
from operant.engine._field import Field
from operant.engine._plan import Plan
from operant.engine.arguments import real_array, time_limit, whole_number
from operant.engine.errors import ConfigError, ObserveError, TooLargeError, unknown
from operant.engine.geometry import Geometry
from operant.engine.observation import Observation, ObsSpec, compile_parts, make_plan

MAX_TILE = 512
SOLE_AGENT = "agent_0"

# Each world's share of the arrays that calls return, while the true figure is not yet known.
_RESULT_BYTES = 96
# A batch smaller than this is not worth asking the system about.
_SURELY_FITS = 2**26


def action_bounds(space: Space[Any]) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The least and greatest value of each component, or ``None`` if the actions are continuous."""
    if isinstance(space, spaces.Discrete):
        low, high = np.int64(space.start), np.int64(space.start) + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start.astype(np.int64) + space.nvec - 1  # type: ignore[assignment]
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)  # type: ignore[assignment]
    elif isinstance(space, spaces.Box):
        if space.low.dtype.kind == "f":
            return None
        low, high = space.low, space.high  # type: ignore[assignment]
    else:
        raise ConfigError(f"an action space must be Discrete, MultiDiscrete, MultiBinary or Box, but is {space!r}")
    if np.min(low) < -(2**31) or np.max(high) >= 2**31:
        raise ConfigError(f"discrete actions must fit 32 bits, but the space is {space}")
    return np.ravel(low).astype(np.int64), np.ravel(high).astype(np.int64)


class Layout:
    """A kernel's fields, tables, agents and settings."""

    def __init__(
        self,
        name: str,
        num_worlds: int,
        action_space: Space[Any] | Mapping[str, Space[Any]] | None,
        max_episode_steps: int | None,
        tile_size: int,
        live_only: bool,
        flush_subnormals: bool,
    ) -> None:
        self.name = name
        self.num_worlds = whole_number(num_worlds, "the number of worlds", 1, 2**63 - 1, ConfigError)
        self.max_episode_steps = time_limit(max_episode_steps)
        self.tile_size = whole_number(tile_size, "tile_size", 1, MAX_TILE, ConfigError)
        self.live_only = bool(live_only)
        self.flush_subnormals = bool(flush_subnormals)
        self.multi_agent = isinstance(action_space, Mapping) and not isinstance(action_space, Space)
        given: Any = action_space if self.multi_agent else {SOLE_AGENT: action_space}
        if not given or not all(isinstance(agent, str) for agent in given):
            raise ConfigError(f"{name} must name its agents with strings, but has {list(given)}")
        self.agents = tuple(given)
        # Spaces carry a random generator, so no two environments may share one.
        self.action_spaces = {a: copy.deepcopy(space) for a, space in given.items() if action_space is not None}
        for space in self.action_spaces.values():
            action_bounds(space)

        self.fields: dict[str, Field] = {}
        self.tables: dict[str, NDArray[Any]] = {}
        self.actions: dict[str, Field] = {}
        self.observations: dict[str, Observation] = {}
        self.geometry: Geometry | None = None
        self.reports_mask = False
        self.mask_plan: Plan | None = None
        self.bytes_per_world = self.workspace_bytes = 0
        self.workspaces: NDArray[np.uint8] | None = None
        self.sealed = False
        self._allocations = 0
        self._all_actions: Field | None = None
        agents = (len(self.agents),)
        self.private = {
            name: self._allocate(Field("engine", name, np.dtype(dtype), shape, self.num_worlds, name == "stream"))
            for name, dtype, shape in (
                ("reward", np.float32, agents),
                ("episode_return", np.float64, agents),
                ("terminated", np.short, ()),
                ("ended", np.uint8, ()),
                ("born", np.longlong, ()),
                ("stream", np.ulonglong, (2,)),
                ("failure", np.uintp, ()),
            )
        }

    def check_memory(self, result_bytes: int = _RESULT_BYTES, threads: int = 1) -> None:
        each = self.bytes_per_world + result_bytes
        needed = self.num_worlds * each + threads * self.workspace_bytes
        if needed > _SURELY_FITS and needed > (usable := usable_memory()):
            raise TooLargeError(
                f"{self.num_worlds:,} worlds of {self.name} need at least {needed / 2**30:,.1f} GiB of memory "
                f"({each:,} bytes each), but this process may use {usable / 2**30:,.1f} GiB. Use a smaller batch."
            )

    def _allocate(self, field: Field) -> Field:
        self.bytes_per_world += field.bytes_per_world
        self.check_memory()
        self._allocations += 1
        try:
            field.allocate(stagger=self._allocations)
        except MemoryError as cause:
            raise TooLargeError(f"{self.num_worlds:,} worlds of {self.name} do not fit in memory") from cause
        return field

    def _check_open(self) -> None:
        if self.sealed:
            raise ConfigError(f"this {self.name} already runs in an engine; declare everything in __init__")

    def _check_new(self, name: str) -> None:
        self._check_open()
        if not isinstance(name, str) or not name:
            raise ConfigError(f"a field's name must be a non-empty string, but is {name!r}")
        reserved = ("reward", "terminated", "action") if self.action_spaces else ()
        if name in self.fields or name in self.tables or name in reserved:
            raise ConfigError(f"{self.name} already has something named {name!r}")

    def declare(self, kind: str, name: str, dtype: DTypeLike, shape: Any, **details: Any) -> Field:
        self._check_new(name)
        is_flag = np.dtype(dtype) == bool
        stored = np.dtype(np.intc if is_flag else dtype)
        if not stored.isnative or (stored.kind not in "iu" and stored not in (np.float32, np.float64)):
            raise ConfigError(f"{name} must be float32, float64, an integer or bool, but is {stored}")
        sizes = tuple(whole_number(n, f"each size of {name}", 1, 2**40, ConfigError) for n in np.ravel(shape))
        earlier = [option.name for option in self.of_kind("option")]
        if details.get("not_below") not in (None, *earlier):
            raise ConfigError(unknown("option", details["not_below"], earlier))
        if details.get("by_agent"):
            sizes = (len(self.agents), *sizes)
        value = details.pop("value", None)
        if is_flag and kind in ("parameter", "option"):
            details |= {"low": 0, "high": 1}
        for bound in ("low", "high"):
            if details.get(bound) is not None:
                details[bound] = np.asarray(details[bound], stored)
        field = self._allocate(Field(kind, name, stored, sizes, self.num_worlds, is_flag=is_flag, **details))
        if kind in ("parameter", "option"):
            field.view[...] = checked = field.checked(value, error=ConfigError)
            field.default = checked if kind == "option" else None
        self.fields[name] = field
        return field

    def add_table(self, name: str, values: Any, dtype: DTypeLike | None) -> NDArray[Any]:
        self._check_new(name)
        table = np.array(real_array(values, name, ConfigError), dtype, order="C")
        table.flags.writeable = False
        self.tables[name] = table
        return table

    def reserve_workspace(self, size: int) -> None:
        self._check_open()
        lines = -(-whole_number(size, "a workspace's size", 0, 2**48, ConfigError) // 64)
        self.workspace_bytes = max(self.workspace_bytes, 64 * lines)
        self.check_memory()

    def _agents(self, agent: str | None) -> tuple[str, ...]:
        if agent is not None and agent not in self.agents:
            raise ConfigError(unknown("agent", agent, self.agents))
        return self.agents if agent is None else (agent,)

    def _allocate_actions(self, dtype: DTypeLike | None) -> None:
        if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
            raise ConfigError(f"continuous actions are float32 or float64, not {np.dtype(dtype)}")
        for agent, space in self.action_spaces.items():
            real = np.result_type(space.dtype, np.float32) if dtype is None else dtype
            stored = np.dtype(np.intc if action_bounds(space) else real)
            self.actions[agent] = Field("action", "action", stored, space.shape, self.num_worlds)
        fields = list(self.actions.values())
        if self.multi_agent and len({(field.dtype, field.shape) for field in fields}) == 1:
            self._all_actions = self._allocate(replace(fields[0], shape=(len(fields), *fields[0].shape)))
            for field, rows in zip(fields, self._all_actions.storage, strict=True):
                field.adopt(rows)
        else:
            for field in fields:
                self._allocate(field)
            self._all_actions = fields[0] if len(fields) == 1 else None

    def _action_field(self, agent: str | None, dtype: DTypeLike | None = None) -> Field:
        if not self.action_spaces:
            raise ConfigError(f"{self.name} has no action space")
        if not self.actions:
            self._allocate_actions(dtype)
        field = self._all_actions if agent is None else self.actions[self._agents(agent)[0]]
        if field is None:
            raise ConfigError(f"the agents of {self.name} have unlike actions, so name one of {self.agents}")
        return field

    def action_storage(self, agent: str | None, dtype: DTypeLike | None) -> NDArray[Any]:
        return self._action_field(agent, dtype).storage

    def departures(self) -> NDArray[Any]:
        self._check_open()
        for name, dtype in ("leaving", np.short), ("gone", np.uint8):
            if name not in self.private:
                field = Field("engine", name, np.dtype(dtype), (len(self.agents),), self.num_worlds)
                self.private[name] = self._allocate(field)
        return self.private["leaving"].storage

    def set_observation(
        self, entries: Sequence[Any], agent: str | None, low: Any, high: Any, shape: Any, dtype: DTypeLike
    ) -> None:
        self._check_open()
        observation = Observation(ObsSpec(entries), np.dtype(dtype), low, high, shape)
        self.observations |= dict.fromkeys(self._agents(agent), observation)

    def of_kind(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields.values() if field.kind in kinds]

    def changing(self) -> list[Field]:
        """Every field that a kernel's step may write and that must outlast it."""
        return [*self.of_kind("state", "info"), *self.engine_fields("terminated", "stream", "leaving")]

    def engine_fields(self, *names: str) -> list[Field]:
        """Those of these that this kernel needs."""
        return [self.private[name] for name in names if name in self.private]

    def view(self, name: str) -> NDArray[Any]:
        if name in self.fields:
            return self.fields[name].view.view()
        if name == "action":
            return self._action_field(None).view.view()
        if name in ("reward", "terminated"):
            view = self.private[name].view
            return view[:, 0] if name == "reward" and not self.multi_agent else view.view()
        raise ConfigError(unknown("field", name, [*self.fields, "reward", "terminated", "action"]))

    def check_index(self, index: Any) -> int:
        return whole_number(index, "the world's index", 0, self.num_worlds - 1)

    def place(self, geometry: Geometry) -> None:
        """Put fields on cells. Compiled plans trust what is checked here."""
        cells = geometry.space.cell_count
        for name in geometry.fields:
            field = self.fields.get(name)
            if field is None or field.dtype != np.float32 or not field.world_major or field.shape[:1] != (cells,):
                raise ConfigError(f"{name!r} must be a float32 world_major field of {cells} cells to be in a geometry")
            field.geometry = geometry
        if geometry.centres is not None:
            field = self.fields.get(geometry.centres)
            wanted = np.int32, (len(self.agents),), 0, cells - 1
            if field is None or (field.dtype, field.shape, field.low, field.high) != wanted:
                raise ConfigError(
                    f"the centres {geometry.centres!r} must be an int32 field of shape {wanted[1]}, "
                    f"with low=0 and high={cells - 1}"
                )
        self.geometry = geometry

    def keep_seeds(self) -> None:
        self.private["seed"] = self._allocate(Field("engine", "seed", np.dtype(np.uint64), (), self.num_worlds))

    def seal(self, spec: ObsSpec | None = None) -> None:
        """End the declarations, filling in what the kernel left unsaid. A ``spec`` replaces its observations."""
        self._check_open()
        if self.action_spaces and not self.actions:
            self._allocate_actions(None)
        states = [field.name for field in self.of_kind("state")]
        if states and self.action_spaces:
            default = Observation(ObsSpec(states))
            self.observations = {agent: self.observations.get(agent, default) for agent in self.agents}
        self.observations = {
            agent: replace(seen, agent=self.agents.index(agent)) for agent, seen in self.observations.items()
        }
        if self.reports_mask and len(self.observations) == len(self.agents):
            self._declare_mask([spec or self.observations[agent].spec for agent in self.agents])
        self.sealed = True

    def _declare_mask(self, specs: Sequence[ObsSpec]) -> None:
        by_agent = [compile_parts(spec, self.fields, agent) for agent, spec in enumerate(specs)]
        lengths = [sum(part.length for part in parts) for parts in by_agent]
        parts = [part for parts in by_agent for part in parts]
        if len(set(lengths)) > 1:
            raise ObserveError(f"to report obs_mask, agents must observe equally many values, but they have {lengths}")
        if any(part.lacks_centre for part in parts):
            raise ObserveError(f"to report obs_mask, agent regions need agents' cells, but {self.name} keeps none")
        self.mask_plan = make_plan(parts, np.float32, (sum(lengths),))
        self.declare("info", "obs_mask", np.uint8, lengths[0], by_agent=self.multi_agent, world_major=True)
