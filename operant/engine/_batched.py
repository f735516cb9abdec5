"""Many worlds of one kind, stepped together."""

from __future__ import annotations

import copy
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.validation import Boolean, must_be, real_array
from operant.engine._build_seed import building_with
from operant.engine._catalog import EnvLike
from operant.engine._copying import checked_worlds, copier_between
from operant.engine._observe.buffers import BufferObserver
from operant.engine._runtime.copier import Copier
from operant.engine._runtime.outputs import Mode, Outputs
from operant.engine._runtime.scheduler import Scheduler
from operant.engine._simulation import Simulator
from operant.engine._state.field import Field, find_field
from operant.engine._state.identity import Identity
from operant.engine._state.layout import Layout
from operant.engine._state.snapshot import Snapshots
from operant.engine.arguments import (
    Seed,
    Seeds,
    is_integer,
    seed_bits,
    whole_number,
    world_mask,
    world_seeds,
)
from operant.engine.config import Blueprint, WorldConfig, merge_configs
from operant.engine.errors import ArgumentError, ConfigError, TooLargeError, refuse_too_large
from operant.engine.geometry import Geometry
from operant.engine.kernel import Kernel, layout_of, member_of
from operant.engine.observation import ObsSpec
from operant.engine.records import BatchResult, EpisodeStats, ObsMetadata, PerWorld, Receipt, Simulation, WorldMetrics

_MAX_THREADS = max(256, os.cpu_count() or 1)


def _with_agents(actions: object, layout: Layout) -> object:
    """Where one agent acts at a time, an array with no axis of agents is given to each. Only the mover's counts."""
    if not layout.actions or (layout.turns is None and len(layout.agents) > 1):
        return actions
    array = real_array(actions, "actions", ArgumentError)
    if all(array.ndim == 1 + len(field.shape) for field in layout.actions.values()):
        return dict.fromkeys(layout.agents, array)
    return array


class BatchedEngine:
    """Steps a batch of worlds, which start reset from their seeds.

    It never resets a world by itself: one that has ended keeps its last state and its flags,
    with zero reward, until it is reset. ``operant.make`` adds autoreset and the Gymnasium interface.

    Parameters
    ----------
    configs : sequence of WorldConfig
    obs_spec : ObsSpec, optional
        What to observe. By default, the environment's own observation.
    threads : int, optional
        By default it is chosen, and chosen again, from measured step times. It never changes a result.
    max_episode_steps : int, optional
        Replaces the environment's time limit; -1 removes it.
    profile : bool
        Time each world's step, which is far slower.
    """

    def __init__(
        self,
        configs: Iterable[WorldConfig],
        obs_spec: ObsSpec | None = None,
        *,
        threads: int | None = None,
        max_episode_steps: int | None = None,
        profile: bool = False,
    ) -> None:
        with refuse_too_large("these worlds"):
            blueprint, seeds = merge_configs(configs, max_episode_steps)
        self._start(blueprint, seeds, obs_spec, threads, profile)

    @classmethod
    def from_env(
        cls,
        env: EnvLike,
        num_worlds: int,
        *,
        seed: Seeds = None,
        obs_spec: ObsSpec | None = None,
        threads: int | None = None,
        max_episode_steps: int | None = None,
        profile: bool = False,
        **params: Any,
    ) -> BatchedEngine:
        """A batch without a ``WorldConfig`` for each world. Seeds and parameters are as in ``make``."""
        engine = cls.__new__(cls)
        engine._start(Blueprint.of(env, num_worlds, params, max_episode_steps), seed, obs_spec, threads, profile)
        return engine

    @refuse_too_large("these worlds")
    def _start(
        self, blueprint: Blueprint, seed: Seeds, obs_spec: ObsSpec | None, threads: int | None, profile: bool
    ) -> None:
        if threads is not None:
            threads = whole_number(threads, "threads (or None)", 1, _MAX_THREADS, ConfigError)
        with building_with(seed):
            kernel = blueprint.build()
        layout = layout_of(kernel)
        params = copy.deepcopy({**blueprint.params, **layout.pinned})  # before anyone can change them
        blueprint = replace(blueprint, params=params)
        if isinstance(geometry := member_of(kernel, "geometry"), Geometry):
            layout.place(geometry)
        obs_spec = None if obs_spec is None else ObsSpec(obs_spec)
        layout.seal(obs_spec)
        seeds, _ = world_seeds(seed, layout.num_worlds)
        observer = BufferObserver(layout, None if layout.wrapping.changes_observations else obs_spec)
        scheduler = Scheduler(kernel, layout.choose_limit(blueprint.max_episode_steps), threads, profile)
        with scheduler:
            scheduler.populate(seeds)
            scheduler.raise_failures(None)

        self._blueprint = blueprint
        self._settings: dict[str, Any] = {"obs_spec": obs_spec, "threads": threads, "profile": profile}
        self._scheduler, self._layout, self._observer = scheduler, layout, observer
        self._outputs = Outputs(layout, {}, by_agent=layout.multi_agent)
        self._snapshots: Snapshots | None = None
        self._identity: Identity | None = None
        self._simulator: Simulator | None = None
        self._copiers: weakref.WeakKeyDictionary[Layout, Copier] = weakref.WeakKeyDictionary()  # by source

    @property
    def num_worlds(self) -> int:
        return self._layout.num_worlds

    @property
    def obs_output_len(self) -> int:
        """Values that each world writes to ``output``, for each centre if any are given; or 0 if none."""
        return self._observer.length

    @property
    def obs_mask_len(self) -> int:
        """Values that each world writes to ``mask``: one for each in ``output``."""
        return self.obs_output_len

    @property
    def max_episode_steps(self) -> int | None:
        return self._scheduler.limit

    @property
    def threads(self) -> int:
        """How many threads the next step will use."""
        return self._scheduler.threads

    @property
    def kernel(self) -> Kernel:
        return self._scheduler.kernel

    def step_all(self, commands: Any) -> BatchResult:
        """Step every world once. ``commands`` has one action for each world.

        Several agents get a dict by agent, or an axis of agents. If one acts at a time, its actions are enough.
        Worlds that take commands in place of actions get a list of them each, one ``SetFields``, or ``None``.
        """
        with self._scheduler:
            return self._step(commands, self._outputs)

    def step_and_observe(self, commands: Any, output: Any, mask: Any, *, centres: Any = None) -> BatchResult:
        """``step_all`` and ``observe_all`` in one pass over the worlds."""
        with self._scheduler:
            outputs, values, valid = self._observer.checked(output, mask, centres)
            queue = self._scheduler.commands
            if queue is None or not queue.fallible:
                outputs["observation"].write_to(values, valid)
                return self._step(commands, outputs)
            result = self._step(commands, self._outputs)  # if a world fails, the buffers stay as they are
            outputs["observation"].write_to(values, valid)
            self._scheduler.observe(outputs)
            return result

    def observe_all(self, output: Any, mask: Any, *, centres: Any = None) -> Sequence[ObsMetadata]:
        """Write each world's observation to its row of ``output``, and which values are valid to ``mask``.

        The buffers are writable contiguous float32 and uint8 memory, flat or shaped. What lies
        beyond the rows is left alone. ``centres``, with shape (num_worlds, agents, coordinates),
        places the agent regions; each centre then gets a row, and an ``ObsMetadata``.
        """
        with self._scheduler:
            outputs, values, valid = self._observer.checked(output, mask, centres)
            outputs["observation"].write_to(values, valid)
            self._scheduler.observe(outputs)
            return self._observer.metadata(valid, self._scheduler.ticks())

    def _step(self, commands: Any, outputs: Outputs) -> BatchResult:
        scheduler = self._scheduler
        if self._layout.multi_agent and not isinstance(commands, Mapping):
            commands = _with_agents(commands, self._layout)
        scheduler.step(commands, outputs, Mode.HOLD, True)
        micros = None if scheduler.seconds is None else scheduler.seconds * 1e6
        size, ticks, queue = self._layout.bytes_per_world, scheduler.ticks(), scheduler.commands
        metrics: Sequence[WorldMetrics]
        if queue is None:
            metrics = PerWorld(len(ticks), lambda i: WorldMetrics(None if micros is None else float(micros[i]), size))
            receipts: Sequence[list[Receipt]] = PerWorld(len(ticks), lambda i: [])
        else:
            metrics, receipts = queue.metrics(micros, size), queue.receipts(ticks)
        rewards = outputs.reward.array.T
        result = BatchResult(ticks, metrics, rewards, outputs.terminated.array, outputs.truncated.array, receipts)
        scheduler.raise_failures(result)
        return result

    def simulate(self, actions: Any, gamma: float = 1.0, record: Iterable[str] = ()) -> Simulation:
        """Play a sequence of actions in one call. No world restarts, and each stays where it ends.

        Parameters
        ----------
        actions : array, shape (steps, num_worlds, ...), or a dict of them by agent
        gamma : float
            The discount of the returns.
        record : names
            The fields to keep after each step. ``"reward"`` and ``"observations"`` may be among them.
        """
        return simulate(self, actions, gamma, record, self._layout.multi_agent)

    def copy_worlds(
        self,
        source: object = None,
        src: ArrayLike | EllipsisType = ...,
        dst: ArrayLike | None = None,
        seed: Seeds = None,
    ) -> None:
        """Make worlds of this batch copies of others: their state, parameters, ticks and flags.

        Parameters
        ----------
        source : engine or environment, optional
            A batch of the same environment, of any size. By default, this one.
        src : int, or one for each of ``dst``
            The worlds to copy. By default they have the numbers in ``dst``. All are read before any is written.
        dst : indices or a mask, optional
            The worlds to overwrite. By default, all.
        seed : int, or one for each of ``dst``, optional
            Gives each copy new random streams. Without it, a copy repeats the draws of its original.
        """
        other = self if source is None else getattr(getattr(source, "unwrapped", source), "engine", source)
        if not isinstance(other, BatchedEngine):
            raise ArgumentError(must_be("source", "an engine, or an environment that runs on one", source))
        theirs, ours = other._scheduler, self._scheduler
        copier = self._copiers.get(other._layout)
        if copier is None:
            copier = copier_between(theirs, other._get_identity(), ours, self._get_identity())
            self._copiers[other._layout] = copier
        if src is ... and other is self and seed is None:
            raise ArgumentError("copy_worlds needs src, the worlds to copy")
        origins, places, seeds = checked_worlds(src, dst, seed, other.num_worlds, self.num_worlds)
        if places is not None and not len(places):
            return
        with ours:
            if other is self:
                copier.copy(ours, ours, origins, places, seeds)
            else:
                with theirs:
                    copier.copy(theirs, ours, origins, places, seeds)
            ours.seeded = True  # so that a first reset goes on from these random streams
            if places is None or len(places) == self.num_worlds:
                ours.started = True

    def _reset(self, chosen: NDArray[np.bool_], seeds: NDArray[np.uint64]) -> None:
        with self._scheduler:
            self._scheduler.reset(chosen, seeds, chosen)
            self._scheduler.seeded = True
            self._scheduler.raise_failures(None)

    def reset_world(self, idx: int, seed: Seed = None) -> None:
        """Put one world back to tick 0, with this seed. ``None`` draws fresh entropy."""
        chosen = np.zeros(self.num_worlds, bool)
        chosen[self._layout.check_index(idx)] = True
        seeds = np.zeros(self.num_worlds, np.uint64)
        seeds[idx] = seed_bits(seed)
        self._reset(chosen, seeds)

    def reset_all(self, seeds: Seeds = None) -> None:
        """Put every world back to tick 0, from a seed for each or from one for all, as in ``make``."""
        resolved, _ = world_seeds(seeds, self.num_worlds)
        self._reset(np.ones(self.num_worlds, bool), resolved)

    def world_tick(self, idx: int) -> int | None:
        """Steps since that world's reset, or ``None`` if there is no such world."""
        if not is_integer(idx):
            raise ArgumentError(f"a world's index must be an integer, but is {idx!r:.80}")
        return self._scheduler.tick(idx) if 0 <= idx < self.num_worlds else None

    def world_seed(self, idx: int) -> int:
        """The seed of that world's last reset, as 64 unsigned bits. Only worlds that take commands keep it."""
        if "seed" not in self._layout.internals:
            raise ArgumentError(f"{self._layout.name} takes no commands, so its worlds do not keep their seeds")
        return int(self._layout.internals["seed"].view[self._layout.check_index(idx)])

    def snapshot_hash(self, idx: int, equal_nan: bool = False) -> int:
        """A 64-bit digest of the ids and exact bits of one world's fields: those on cells, or else its state.

        With ``equal_nan`` all NaNs count as the same. Use it to compare machines, whose NaNs differ in sign.
        """
        row = self._layout.check_index(idx)
        Boolean().check(equal_nan, "equal_nan", ArgumentError)
        with self._scheduler:
            return self._scheduler.table.world_hash(row, equal_nan)

    def episode_stats(self) -> EpisodeStats:
        """The count, mean return and mean length of the episodes that ended since the last call."""
        with self._scheduler:
            return self._scheduler.totals.take(self._layout.agents if self._layout.multi_agent else None)

    def _field(self, name: str | int) -> Field:
        try:
            return find_field(self._layout.fields, name)
        except KeyError as error:
            raise ArgumentError(error.args[0]) from None

    def field(self, name: str | int) -> NDArray[Any]:
        """A live, read-only view of a field, batch axis first. Its memory never moves."""
        return self._field(name).read_only()

    def set_field(self, name: str | int, values: Any, mask: Any = None) -> None:
        """Write a state field or a parameter, within its declared bounds.

        ``values`` is one value or one for each world. ``mask`` (a ``ResetMask``, booleans or indices)
        picks the worlds to change. Ticks and end flags stay as they are.
        """
        field = self._field(name)
        if field.kind == "parameter":
            self.set_params(mask, **{field.name: values})
            return
        if field.kind != "state":
            raise ArgumentError(
                f"only state fields and parameters can be set, but {field.name} is a {field.kind} field"
            )
        chosen = None if mask is None else world_mask(mask, self.num_worlds)
        with self._scheduler:
            self._scheduler.take_in(self._scheduler.editor.set_fields({field: values}, chosen))

    def set_params(self, mask: Any = None, **values: Any) -> None:
        """Change parameters, with values and ``mask`` as in ``set_field``. It takes effect on the next step."""
        chosen = None if mask is None else world_mask(mask, self.num_worlds)
        with self._scheduler:
            self._scheduler.editor.set_params(values, chosen)
            self._scheduler.refresh(True)

    def get_state(self) -> dict[str, Any]:
        """A copy of everything, random streams included. ``np.savez(file, **state)`` stores it."""
        with self._scheduler:
            self._scheduler.seeded = True  # so that a first reset goes on from these random streams
            return self._get_snapshots().take(self._scheduler.clock)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Continue, bit for bit, from a snapshot of an engine with the same environment, rules and size."""
        self._restore(state, from_pickle=False)

    def _get_identity(self) -> Identity:
        if self._identity is None:
            self._identity = Identity(self.kernel, self._blueprint)
        return self._identity

    def _get_snapshots(self) -> Snapshots:
        if self._snapshots is None:
            scheduler, identity = self._scheduler, self._get_identity()
            self._snapshots = Snapshots(self.kernel, scheduler.table, scheduler.totals, scheduler.limit, identity)
        return self._snapshots

    def _restore(self, state: object, from_pickle: bool) -> None:
        with self._scheduler:
            snapshots = self._get_snapshots()
            arrays, sums = snapshots.checked(state, from_pickle)
            names = [field.name for field in self._layout.of_kind("parameter")]
            self._scheduler.editor.check_params({name: arrays[f"field/{name}"] for name in names})
            snapshots.restore(arrays, sums, self._scheduler.clock)
            self._scheduler.note_restored()

    def __getstate__(self) -> dict[str, Any]:
        blueprint = self._blueprint
        with self._scheduler:
            return {
                "blueprint": {
                    "source": blueprint.source,
                    "num_worlds": blueprint.num_worlds,
                    "params": blueprint.params,
                    "max_episode_steps": blueprint.max_episode_steps,
                },
                "settings": self._settings,
                "started": self._scheduler.started,
                "seeded": self._scheduler.seeded,
                "state": self._get_snapshots().take(self._scheduler.clock, for_pickle=True),
            }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        plan = stored["blueprint"]
        blueprint = Blueprint(plan["source"], plan["num_worlds"], plan["params"], plan["max_episode_steps"])
        self._start(blueprint, 0, **stored["settings"])
        self._restore(stored["state"], from_pickle=True)
        self._scheduler.started, self._scheduler.seeded = stored["started"], stored.get("seeded", False)

    def __repr__(self) -> str:
        return f"<BatchedEngine: {self._layout.batch_name}>"


def simulate(engine: BatchedEngine, actions: Any, gamma: float, record: Iterable[str], by_agent: bool) -> Simulation:
    with engine._scheduler:
        if engine._simulator is None or engine._simulator.is_outdated():
            engine._simulator = Simulator(engine._scheduler)
        return engine._simulator.run(actions, gamma, record, by_agent)


def engine_like(engine: BatchedEngine, num_worlds: int, threads: int | None) -> BatchedEngine:
    """A batch of another size, into which this one's worlds can be copied."""
    blueprint, parameters = engine._blueprint, {field.name: field for field in engine._layout.of_kind("parameter")}
    params = dict(blueprint.params)
    for name in params.keys() & parameters.keys():
        if np.shape(params[name]) == parameters[name].view.shape:
            params[name] = np.asarray(params[name])[0]  # the copies bring their own
    other, resized = BatchedEngine.__new__(BatchedEngine), replace(blueprint, num_worlds=num_worlds, params=params)
    try:
        other._start(resized, 0, engine._settings["obs_spec"], threads, False)
    except TooLargeError:
        raise
    except ValueError as error:
        raise ConfigError(
            f"these {engine._layout.batch_name} cannot be built again as a batch of {num_worlds:,}, to hold their "
            "copies. The worlds may differ only in arguments that are named after a parameter. "
            f"Make a batch for each kind of world. Building it raised: {error}"
        ) from error
    return other


def blueprint_of(engine: BatchedEngine) -> Blueprint:
    return engine._blueprint


def scheduler_of(engine: BatchedEngine) -> Scheduler:
    """The interface through which the rest of Operant drives an engine."""
    return engine._scheduler
