"""The record of what a kernel has declared, from which the engine does everything else."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import DTypeLike, NDArray

from operant._utils.fingerprint import fingerprint
from operant._utils.machine import fits_in_memory, usable_memory
from operant._utils.spaces import SOLE_AGENT, action_bounds
from operant.engine._exposed import Argument, Attribute, Exposed, OfKernel
from operant.engine._observe.compile import Observation, make_plan
from operant.engine._observe.plan import MAX_TILE_SIZE, Plan
from operant.engine._observe.tree import ObservationTree, resolve_tree, whole_state
from operant.engine._state.field import Field
from operant.engine._state.watch import WatchedFields
from operant.engine._state.wrapping import Wrapping
from operant.engine.arguments import real_array, time_limit, whole_number
from operant.engine.errors import ConfigError, ObserveError, TooLargeError, refuse_too_large, unknown
from operant.engine.geometry import Geometry
from operant.engine.observation import ObsSpec

# Each world's share of the arrays that calls return, while the true figure is not yet known.
_RESULT_BYTES = 96

# The engine's own fields: name -> dtype, and shape, in which "agents" stands for their number.
_INTERNALS: dict[str, tuple[DTypeLike, tuple[int | str, ...]]] = {
    "reward": (np.float32, ("agents",)),
    "episode_return": (np.float64, ("agents",)),
    "terminated": (np.short, ()),
    "ended": (np.uint8, ()),  # it terminated, reached the time limit or was halted
    "episode_start": (np.longlong, ()),
    "stream": (np.ulonglong, (2,)),  # the world's own random numbers
    "failure": (np.uintp, ()),
    "action_stream": (np.ulonglong, (2,)),  # an action source's random numbers
    "leaving": (np.short, ("agents",)),  # the kernel's departures in this step
    "departed": (np.uint8, ("agents",)),
    "seed": (np.uint64, ()),
    "kernel_start": (np.longlong, ()),  # minus the kernel's own tick, where actions are repeated
}
_ADDED_LATER = ("action_stream", "leaving", "departed", "seed", "kernel_start")
# What environments put in their metadata themselves.
_OWN_METADATA = ("render_modes", "render_fps", "autoreset_mode", "name", "is_parallelizable")


def _checked_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    if metadata is not None and not isinstance(metadata, Mapping):
        raise ConfigError(f"metadata must be a dict, but is {metadata!r:.80}")
    for key in _OWN_METADATA:
        if key in (metadata or {}):
            raise ConfigError(f"metadata holds {key!r}, but Operant sets that key itself")
    return dict(metadata or {})


def _check_noise_key(name: str, dtype: np.dtype[Any], low: Any, high: Any) -> None:
    if dtype.kind == "f":
        fits = (low is None or np.max(low) <= 0) and (high is None or np.min(high) >= 1)
    else:
        fits = dtype.kind != "b" and low is None and high is None
    if not fits:
        raise ConfigError(
            f"the noise key {name} must be a float whose bounds allow 0 to 1, or an integer without bounds, "
            f"but is {dtype} from {low} to {high}"
        )


class Layout:
    """A kernel's fields, tables, agents and settings."""

    def __init__(
        self,
        class_name: str,
        num_worlds: int,
        action_space: Space[Any] | Mapping[str, Space[Any]] | None,
        max_episode_steps: int | None,
        tile_size: int,
        live_only: bool,
        flush_subnormals: bool,
        name: str | None,
        calls_python: bool,
        owns_time_limit: bool,
        metadata: Mapping[str, Any] | None,
    ) -> None:
        if name is not None and (not isinstance(name, str) or not name):
            raise ConfigError(f"a kernel's name must be a non-empty string, but is {name!r:.80}")
        self.name, self.is_named = name or class_name, name is not None
        self.class_names = [class_name]  # by which snapshots of version 1 may know it
        self.calls_python, self.owns_time_limit = bool(calls_python), bool(owns_time_limit)
        self.metadata = _checked_metadata(metadata)
        self.pinned: dict[str, Any] = {}  # the arguments that build it again, where its constructor drew something
        self.exposed: dict[str, Exposed] = {}  # the attributes that its environments have, besides its fields
        self.num_worlds = whole_number(num_worlds, "the number of worlds", 1, 2**63 - 1, ConfigError)
        self.max_episode_steps = time_limit(max_episode_steps)
        self.step_limit = np.zeros(1, np.longlong)  # the limit in force, in the kernel's steps; 0 for none
        self.step_reads_outputs = True
        self.reads_limit = False  # the kernel has asked for it
        self.tile_size = whole_number(tile_size, "tile_size", 1, MAX_TILE_SIZE, ConfigError)
        self.sum_size = self.tile_size  # the worlds in each partial sum over the batch
        self.live_only = bool(live_only)
        self.flush_subnormals = bool(flush_subnormals)
        self.multi_agent = isinstance(action_space, Mapping) and not isinstance(action_space, Space)
        given: Any = action_space if self.multi_agent else {SOLE_AGENT: action_space}
        if not given or not all(isinstance(agent, str) for agent in given):
            raise ConfigError(f"{self.name} must name its agents with strings, but has {list(given)}")
        self.agents = tuple(given)
        # Spaces carry a random generator, so no two environments may share one.
        self.action_spaces = {a: copy.deepcopy(space) for a, space in given.items() if action_space is not None}
        for space in self.action_spaces.values():
            action_bounds(space, ConfigError)

        self.fields: dict[str, Field] = {}
        self.tables: dict[str, NDArray[Any]] = {}
        self.constants: dict[str, NDArray[Any]] = {}
        self.objects: dict[str, tuple[NDArray[np.object_], Callable[[], object]]] = {}
        self.rules: dict[str, str] | None = None  # digests, if the kernel has declared any
        self.former_rules: dict[str, str] = {}  # digests that older snapshots have for some of those
        self.actions: dict[str, Field] = {}
        self.internals: dict[str, Field] = {}
        self.watched = WatchedFields()
        self.causes: dict[int, BaseException] = {}  # of the present call's failures, by world
        self.interrupt: BaseException | None = None  # a cause that ends the whole call
        self.observations: dict[str, ObservationTree] = {}  # once it is sealed
        self.global_state: ObservationTree | None = None  # likewise, unless there is no state at all
        self.turns: Field | None = None  # the number of the agent whose move it is
        self.truncations: Field | None = None
        self.mask_in_pettingzoo_info = True
        self.geometry: Geometry | None = None
        self.wrapping = Wrapping()
        self.reports_mask = False
        self.mask_plan: Plan | None = None
        self.bytes_per_world = self.workspace_bytes = 0
        self.workspaces: tuple[NDArray[Any], ...] = ()
        self.sealed = False  # an engine runs it, so nothing more may be declared
        self._allocations = 0
        self._observed: dict[str, Any] = {}  # by agent, from declare_tree
        self._state: Any = None  # likewise, for the global state
        self._all_actions: Field | None = None
        for internal in _INTERNALS:
            if internal not in _ADDED_LATER:
                self.add_internal(internal)

    @property
    def num_tiles(self) -> int:
        return -(-self.num_worlds // self.tile_size)

    @property
    def num_sums(self) -> int:
        return -(-self.num_worlds // self.sum_size)

    def sum_by(self, size: object) -> None:
        worlds = whole_number(size, "sum_size", 1, MAX_TILE_SIZE, ConfigError)
        if self.tile_size % worlds:
            raise ConfigError(f"sum_size must divide tile_size, {self.tile_size}, but is {worlds}")
        self.sum_size = worlds

    @property
    def batch_name(self) -> str:
        return f"{self.num_worlds:,} worlds of {self.name}"

    @property
    def kernel_starts(self) -> Field:
        """What the kernel's ticks are counted from."""
        return self.internals.get("kernel_start") or self.internals["episode_start"]

    @cached_property
    def needs_each_observation(self) -> bool:
        """Whether the next step, or its actions, may depend on what ``observe`` writes. Ask once it is sealed."""
        if self.step_reads_outputs or "action_mask" in self.fields or self.wrapping.changes_observations:
            return True
        return any(("action_mask",) in dict(tree.leaves()) for tree in self.observations.values())

    def add_internal(self, name: str) -> Field:
        if name not in self.internals:
            dtype, sizes = _INTERNALS[name]
            shape = tuple(len(self.agents) if size == "agents" else int(size) for size in sizes)
            field = Field("engine", name, np.dtype(dtype), shape, self.num_worlds, world_major=name == "stream")
            self.internals[name] = self._allocate(field)
        return self.internals[name]

    def choose_limit(self, given: int | None) -> int | None:
        """The time limit in the batch's steps: the one that was ``given``, or else the kernel's own."""
        if given is not None:
            self.max_episode_steps = None  # repeated actions no longer stop at it
            limit = time_limit(given)
            self.step_limit[0] = min((limit or 0) * self.wrapping.repeats, 2**63 - 1)
            return limit
        self.step_limit[0] = self.max_episode_steps or 0
        return None if self.max_episode_steps is None else -(-self.max_episode_steps // self.wrapping.repeats)

    def check_memory(self, result_bytes: int = _RESULT_BYTES, threads: int = 1) -> None:
        each = self.bytes_per_world + result_bytes
        needed = self.num_worlds * each + threads * self.workspace_bytes
        if not fits_in_memory(needed):
            usable = usable_memory()
            raise TooLargeError(
                f"{self.batch_name} need at least {needed / 2**30:,.1f} GiB of memory "
                f"({each:,} bytes each), but this process may use {usable / 2**30:,.1f} GiB. Use a smaller batch."
            )

    def _allocate(self, field: Field) -> Field:
        self.bytes_per_world += field.bytes_per_world
        self.check_memory()
        self._allocations += 1
        with refuse_too_large(self.batch_name):
            field.allocate(stagger=self._allocations)
        return field

    def _check_open(self) -> None:
        if self.sealed:
            raise ConfigError(f"this {self.name} already runs in an engine; declare everything in __init__")

    def _check_new(self, name: str) -> None:
        self._check_open()
        if not isinstance(name, str) or not name:
            raise ConfigError(f"a field's name must be a non-empty string, but is {name!r}")
        reserved = ("reward", "terminated", "action") if self.action_spaces else ()
        if any(name in taken for taken in (self.fields, self.tables, self.constants, self.objects, reserved)):
            raise ConfigError(f"{self.name} already has something named {name!r}")

    def declare(self, kind: str, name: str, dtype: DTypeLike, shape: Any, **details: Any) -> Field:
        self._check_new(name)
        try:
            is_flag = np.dtype(dtype) == bool
        except TypeError:
            remedy = " Give a state field its starting value in `reset`." if kind == "state" else ""
            raise TypeError(f"the dtype of {name} must be a NumPy dtype, but is {dtype!r:.80}.{remedy}") from None
        stored = np.dtype(np.intc if is_flag else dtype)
        if not stored.isnative or (stored.kind not in "iu" and stored not in (np.float32, np.float64)):
            raise ConfigError(f"{name} must be float32, float64, an integer or bool, but is {stored}")
        sizes = tuple(whole_number(n, f"each size of {name}", 1, 2**40, ConfigError) for n in np.ravel(shape))
        earlier = [option.name for option in self.of_kind("option")]
        if details.get("not_below") not in (None, *earlier):
            raise ConfigError(unknown("option", details["not_below"], earlier))
        if details.get("on_set") is not None and not callable(details["on_set"]):
            raise ConfigError(f"the on_set of {name} must be a function, but is {details['on_set']!r:.80}")
        if details.get("is_noise_key"):
            _check_noise_key(name, np.dtype(dtype), details.get("low"), details.get("high"))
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
        if field.formerly is not None:
            field.formerly = field.checked(field.formerly, error=ConfigError)
        self.fields[name] = field
        return field

    def add_wrapper_field(self, kind: str, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Field:
        """Rows in ``dtype``, as plans write them. So a bool is one byte."""
        self._check_new(name)
        is_flag = dtype.kind == "b"
        stored = np.dtype(np.uint8) if is_flag else dtype
        field = Field(kind, name, stored, shape, self.num_worlds, world_major=True, is_flag=is_flag)
        self.fields[name] = self._allocate(field)
        return field

    def add_table(self, name: str, values: Any, dtype: DTypeLike | None) -> NDArray[Any]:
        self._check_new(name)
        table = np.array(real_array(values, name, ConfigError), dtype, order="C")
        table.flags.writeable = False
        self.tables[name] = table
        return table

    def add_constant(self, name: str, values: Any) -> NDArray[Any]:
        self._check_new(name)
        rows = np.array(real_array(values, name, ConfigError), order="C")
        if rows.shape[:1] != (self.num_worlds,):
            raise ConfigError(
                f"{name} must have a row for each of {self.num_worlds} worlds, but has shape {rows.shape}"
            )
        rows.flags.writeable = False
        self.constants[name] = rows
        return rows

    def add_objects(self, name: str, initial: Callable[[], object]) -> NDArray[np.object_]:
        self._check_new(name)
        if not callable(initial):
            raise ConfigError(f"initial must be a function that gives a first {name}, but is {initial!r:.80}")
        objects = np.fromiter((initial() for _ in range(self.num_worlds)), object, self.num_worlds)
        self.objects[name] = objects, initial
        return objects

    def add_rules(
        self, rules: Mapping[str, object], former_class: str | None, former_rules: Mapping[str, object]
    ) -> None:
        self._check_open()
        if not isinstance(rules, Mapping) or not all(isinstance(name, str) for name in rules):
            raise ConfigError(f"rules must be a dict with a name for each, but is {rules!r:.80}")
        if former_class is not None and not isinstance(former_class, str):
            raise ConfigError(f"former_class must be a class's name, but is {former_class!r:.80}")
        if not isinstance(former_rules, Mapping) or not former_rules.keys() <= rules.keys():
            raise ConfigError(f"former_rules must be a dict with names that rules has, but is {former_rules!r:.80}")
        self.rules = (self.rules or {}) | {name: fingerprint(value) for name, value in rules.items()}
        self.former_rules |= {name: fingerprint(value) for name, value in former_rules.items()}
        if former_class is not None:
            self.class_names.append(former_class)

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
            field = self.actions[agent] = Field("action", "action", np.dtype(real), space.shape, self.num_worlds)
            if bounds := action_bounds(space):
                field.dtype = np.dtype(np.intc)
                field.low, field.high = (bound.reshape(field.shape) for bound in bounds)
        fields = list(self.actions.values())
        if self.multi_agent and len({(field.dtype, field.shape) for field in fields}) == 1:
            self._all_actions = self._allocate(replace(fields[0], shape=(len(fields), *fields[0].shape)))
            if fields[0].low is not None:
                self._all_actions.low = np.stack([field.low for field in fields])
                self._all_actions.high = np.stack([field.high for field in fields])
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
            raise ConfigError(
                f"the agents of {self.name} have actions of different shapes or types, which no one array can hold. "
                f"Call actions(agent) with one of {self.agents}."
            )
        return field

    def shared_action_ndim(self, leading_axes: int) -> int | None:
        """How many axes an array has that could be any one agent's actions, or ``None`` if the agents differ in that.

        Where agents take turns, such an array is given to each, and only the mover's action counts.
        """
        counts = {len(space.shape or ()) for space in self.action_spaces.values()}
        return leading_axes + counts.pop() if len(counts) == 1 else None

    def action_storage(self, agent: str | None, dtype: DTypeLike | None) -> NDArray[Any]:
        return self._action_field(agent, dtype).storage

    def action_mask(self, agent: str) -> NDArray[Any] | None:
        """The agent's part of ``info["action_mask"]``, as [world, action]. Unlike ``mask_field``, it never raises."""
        field, space = self.fields.get("action_mask"), self.action_spaces[agent]
        if field is None or field.kind != "info" or not isinstance(space, spaces.Discrete):
            return None
        mask = field.view[:, self.agents.index(agent)] if field.by_agent else field.view
        return mask if mask.shape[1:] == (space.n,) else None

    def mask_field(self, k: int, size: int | None) -> Field | None:
        """Agent ``k``'s masks: the field that it observes as ``action_mask``, or else its part of that info.

        If ``size`` is given, a mask of another size is refused.
        """
        leaf = dict(self.observations[self.agents[k]].leaves()).get(("action_mask",))
        if leaf is not None:
            part, *others = leaf.parts(self.fields)
            if others or part.table or part.entry.normalize:
                raise ConfigError(
                    f"the action_mask that {self.name} observes must be one field, without a region or normalize"
                )
            field = part.field
        elif (info := self.fields.get("action_mask")) is not None and info.kind == "info":
            field = info.row(k) if info.by_agent else info
        else:
            return None
        if size is not None and field.size != size:
            raise ConfigError(f"the action_mask of {self.name} must have {size} values, but has {field.size}")
        return field

    def departures(self) -> NDArray[Any]:
        self._check_open()
        leaving = self.add_internal("leaving")
        self.add_internal("departed")
        return leaving.storage

    def add_turns(self) -> NDArray[Any]:
        if not self.multi_agent:
            raise ConfigError(f"turns need a dict of action spaces by agent, but {self.name} has none")
        if self.turns is None:
            self.turns = self.declare("state", "to_play", np.intc, (), low=0, high=len(self.agents) - 1)
        return self.turns.storage

    def add_truncations(self) -> NDArray[Any]:
        if self.truncations is None:
            self.truncations = self.declare("state", "truncated", bool, ())
        return self.truncations.storage

    def pin_arguments(self, arguments: Mapping[str, Any]) -> None:
        self._check_open()
        self.pinned |= arguments

    def add_exposed(self, names: Sequence[str], defined: Mapping[str, Exposed]) -> None:
        self._check_open()
        for name in (*names, *defined):
            if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
                raise ConfigError(f"expose takes the names of public attributes, but one is {name!r:.80}")
        for name, definition in defined.items():
            if not isinstance(definition, str | tuple | Attribute | Argument):
                wanted = "a field's name, a tuple of names or an Attribute"
                raise ConfigError(f"expose's {name} must be {wanted}, but is {definition!r:.80}")
        self.exposed |= dict.fromkeys(names, OfKernel()) | dict(defined)

    def set_observation(self, declared: Any, agent: str | None) -> None:
        self._check_open()
        self._observed |= dict.fromkeys(self._agents(agent), declared)

    def set_global_state(self, declared: Any) -> None:
        self._check_open()
        self._state = declared

    @property
    def declares_state(self) -> bool:
        """Whether the kernel has said what its global state is."""
        return self._state is not None

    def reported(self) -> list[Field]:
        """The fields that ``info`` has."""
        return [*self.of_kind("info"), *([self.turns] if self.turns else [])]

    def of_kind(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields.values() if field.kind in kinds]

    def view(self, name: str) -> NDArray[Any]:
        if name in self.fields:
            return self.watched.lend(self.fields[name])
        if name == "action":
            return self.watched.lend(self._action_field(None))
        if name in ("reward", "terminated"):
            view = self.internals[name].view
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

    def seal(self, spec: ObsSpec | None = None) -> None:
        """End the declarations, and fill in the defaults. A ``spec`` replaces its observations."""
        self._check_open()
        if self.action_spaces and not self.actions:
            self._allocate_actions(None)
        state = whole_state(self.fields)
        for number, agent in enumerate(self.agents):
            declared = self._observed.get(agent, state if self.action_spaces else None)
            if declared is not None:
                self.observations[agent] = resolve_tree(declared, self.fields, number)
        if self._state or state:
            self.global_state = resolve_tree(self._state or state, self.fields, None)
        if self._state and self.global_state:
            self.global_state.plans(self.fields)  # to refuse it now, and not at the first state()
        reports_mask = self.reports_mask and len(self.observations) == len(self.agents)
        if spec is not None:
            self.observations = {a: ObservationTree(Observation(spec, agent=k)) for k, a in enumerate(self.agents)}
        if reports_mask:
            self._declare_mask()
        self.add_internal("action_stream")
        if self.wrapping.repeats > 1:
            self.add_internal("kernel_start")
        self.wrapping.build()
        self.sealed = True

    def _declare_mask(self) -> None:
        by_agent = [self.observations[agent].parts(self.fields) for agent in self.agents]
        lengths = [sum(part.length for part in parts) for parts in by_agent]
        parts = [part for parts in by_agent for part in parts]
        if len(set(lengths)) > 1:
            raise ObserveError(f"to report obs_mask, agents must observe equally many values, but they have {lengths}")
        if any(part.lacks_centre for part in parts):
            raise ObserveError(f"the obs_mask of an agent region needs the agents' positions, but {self.name} has none")
        self.mask_plan = make_plan(parts, np.float32, (sum(lengths),))
        self.declare("info", "obs_mask", np.uint8, lengths[0], by_agent=self.multi_agent, world_major=True)
