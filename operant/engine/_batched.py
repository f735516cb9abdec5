"""Many worlds of one kind, stepped together."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.machine import MAX_THREADS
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


def _with_agents(actions: object, layout: Layout) -> object:
    """Where one agent acts at a time, an array with no axis of agents is given to each. Only the mover's counts."""
    if not layout.actions or (layout.turns is None and len(layout.agents) > 1):
        return actions
    array = real_array(actions, "actions", ArgumentError)
    if array.ndim == layout.shared_action_ndim(leading_axes=1):
        return dict.fromkeys(layout.agents, array)
    return array


class BatchedEngine:
    """Steps a batch of worlds, and gives direct access to their state.

    Every native environment runs on one, which is ``envs.engine``. Use it to read or write fields, to take snapshots,
    or to step into buffers of your own. Its worlds start reset from their seeds. It never resets a world by itself:
    one that has ended keeps its state and its flags, and returns zero reward, until you reset it. ``operant.make``
    adds autoreset and Gymnasium's interface.

    Pickling an engine saves it whole, and it continues bit for bit. It takes one call at a time, so a call that is
    made while another is running raises ``BusyError``.

    Parameters
    ----------
    configs : sequence of WorldConfig
        One for each world. The worlds may differ in their seeds and numeric parameters, but not in their fields. For
        a large batch, ``from_env`` is simpler.
    obs_spec : ObsSpec, optional
        What to observe, in place of the environment's own observation.
    threads : int, optional
        How many threads to use. By default the engine times its steps, and uses more threads only while they save
        time. The number never changes a result.
    max_episode_steps : int, optional
        Replaces the environment's time limit, and -1 removes it.
    profile : bool
        If true, each result's ``metrics`` has the time of each world's step. That is far slower, since reading a
        clock can cost more than a step.

    Raises
    ------
    ConfigError
        If the worlds cannot be built, or cannot share a batch.

    Examples
    --------
    >>> import numpy as np
    >>> from operant import BatchedEngine, ObsSpec, WorldConfig
    >>> configs = [WorldConfig("CartPole-v1", seed=i, half_length=0.4 + i / 10) for i in range(4)]
    >>> engine = BatchedEngine(configs, ObsSpec(["x", "theta"]))
    >>> output = np.empty((engine.num_worlds, engine.obs_output_len), np.float32)
    >>> mask = np.empty((engine.num_worlds, engine.obs_mask_len), np.uint8)
    >>> result = engine.step_and_observe(np.ones(4, int), output, mask)
    >>> result.tick_ids, result.rewards, output.shape
    (array([1, 1, 1, 1]), array([1., 1., 1., 1.], dtype=float32), (4, 2))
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
        """Build a batch of one environment, without a ``WorldConfig`` for each world.

        Parameters
        ----------
        env : str, Kernel class or description
            The environment.
        num_worlds : int
            The size of the batch.
        seed : int, or one for each world, optional
            As in ``operant.make``. By default the seeds are drawn from fresh entropy.
        obs_spec : ObsSpec, optional
            As in the constructor.
        threads, max_episode_steps : int, optional
            As in the constructor.
        profile : bool
            As in the constructor.
        **params
            The environment's arguments. A numeric parameter may have one value for each world.
        """
        engine = cls.__new__(cls)
        engine._start(Blueprint.of(env, num_worlds, params, max_episode_steps), seed, obs_spec, threads, profile)
        return engine

    @refuse_too_large("these worlds")
    def _start(
        self, blueprint: Blueprint, seed: Seeds, obs_spec: ObsSpec | None, threads: int | None, profile: bool
    ) -> None:
        if threads is not None:
            threads = whole_number(threads, "threads (or None)", 1, MAX_THREADS, ConfigError)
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
        """The size of the batch."""
        return self._layout.num_worlds

    @property
    def obs_output_len(self) -> int:
        """The length of one row of ``output`` in ``observe_all``. It is 0 if there is nothing to observe."""
        return self._observer.length

    @property
    def obs_mask_len(self) -> int:
        """The length of one row of ``mask`` in ``observe_all``, which equals ``obs_output_len``."""
        return self.obs_output_len

    @property
    def max_episode_steps(self) -> int | None:
        """The time limit in force, or ``None`` if there is none."""
        return self._scheduler.limit

    @property
    def threads(self) -> int:
        """How many threads the next step will use."""
        return self._scheduler.threads

    @property
    def kernel(self) -> Kernel:
        """The instance of the environment's ``Kernel`` class that this engine runs."""
        return self._scheduler.kernel

    def step_all(self, commands: Any) -> BatchResult:
        """Step every world once.

        Parameters
        ----------
        commands : array, dict of arrays, list of lists, SetFields or None
            The actions, with shape ``(num_worlds, ...)``. For several agents, give a dict by agent, or an array with
            shape ``(num_worlds, agents, ...)``. If only one agent acts at a time, as when they take turns, the
            movers' actions need no axis of agents.

            Worlds that take commands, as a lattice does, get a list of ``SetField`` for each world, one ``SetFields``
            for the whole batch, or ``None`` for no commands.

        Returns
        -------
        BatchResult
            The rewards, flags and ticks.

        Raises
        ------
        ArgumentError
            If an action is not valid. No world has moved.
        StepError
            If some worlds failed. The others have moved on.
        """
        with self._scheduler:
            return self._step(commands, self._outputs)

    def step_and_observe(self, commands: Any, output: Any, mask: Any, *, centres: Any = None) -> BatchResult:
        """Do ``step_all`` and then ``observe_all``, in one pass over the worlds, which is faster.

        If a world that takes commands fails, the buffers are left as they were.

        Parameters
        ----------
        commands : array, dict of arrays, list of lists, SetFields or None
            As in ``step_all``.
        output, mask : array
            As in ``observe_all``.
        centres : int array, optional
            As in ``observe_all``.

        Returns
        -------
        BatchResult
            The rewards, flags and ticks.
        """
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
        """Write every world's observation into buffers of your own.

        Each world gets a row of ``obs_output_len`` values. A nested observation's leaves are flattened and joined in
        the order of its space, and several agents' observations follow one another.

        Parameters
        ----------
        output : float32 array
            Gets the rows. It may be any writable, C-contiguous memory, such as a NumPy array or a PyTorch tensor on
            the CPU, in any shape. Anything beyond the rows is left alone.
        mask : uint8 array
            A separate buffer of the same kind, which gets 1 for each valid value. A value is invalid if its region
            reaches beyond the grid, and both its mask and the value are then 0.
        centres : int array, shape (num_worlds, agents, coordinates), optional
            The cells on which agent regions, such as ``operant.lattice.AgentDisk``, are centred. Each centre then
            gets a whole row, in which any fixed regions are repeated. A ``LatticeTask`` needs no centres, since its
            regions follow its agents.

        Returns
        -------
        sequence of ObsMetadata
            One for each row.

        Examples
        --------
        Observe around two places in each world. The first is a corner, so part of its window is invalid:

        >>> import numpy as np
        >>> from operant import BatchedEngine, ObsEntry, ObsSpec
        >>> from operant.lattice import AgentRect, Field, IdentityCopy, Lattice, Square4
        >>> room = Lattice(Square4(16, 16), [Field("heat", initial=5.0)], [IdentityCopy("heat")])
        >>> spec = ObsSpec([ObsEntry("heat", AgentRect((1, 1)), normalize=(0, 10))])
        >>> engine = BatchedEngine.from_env(room, 64, obs_spec=spec)
        >>> output, mask = np.empty((64, 2, 9), np.float32), np.empty((64, 2, 9), np.uint8)
        >>> rows = engine.observe_all(output, mask, centres=np.tile([(0, 0), (8, 8)], (64, 1, 1)))
        >>> output[0, 0].reshape(3, 3)
        array([[0. , 0. , 0. ],
               [0. , 0.5, 0.5],
               [0. , 0.5, 0.5]], dtype=float32)
        >>> round(rows[0].coverage, 2), rows[1].coverage
        (0.44, 1.0)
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
        """Play a sequence of actions in one call.

        It gives the same bits as a ``step_all`` for each step, and is faster. No world is reset, and each stays where
        the sequence or its episode ends. All the actions are checked before any is played.

        Parameters
        ----------
        actions : array, shape (steps, num_worlds, ...)
            For several agents, give a dict of such arrays by agent, or add an axis of agents after that of the
            worlds. If they take turns, one array of the movers' actions is enough.
        gamma : float
            The discount of the returns, from 0 to 1.
        record : iterable of str
            The fields to keep after each step. ``"reward"`` and ``"observations"`` may be among them.

        Returns
        -------
        Simulation
            The returns, the last observations and whatever was recorded.

        Examples
        --------
        >>> import numpy as np
        >>> from operant import BatchedEngine
        >>> engine = BatchedEngine.from_env("Pendulum-v1", 64, seed=0)
        >>> result = engine.simulate(np.zeros((30, 64, 1)), gamma=0.99, record=["theta"])
        >>> result.returns.shape, result.recorded["theta"].shape
        ((64,), (30, 64))
        """
        return simulate(self, actions, gamma, record, self._layout.multi_agent)

    def copy_worlds(
        self,
        source: object = None,
        src: ArrayLike | EllipsisType = ...,
        dst: ArrayLike | None = None,
        seed: Seeds = None,
    ) -> None:
        """Overwrite worlds of this batch with copies of other worlds.

        All of a world is copied: its state, parameters, tick, flags, return so far and random streams. Statistics
        belong to the batch, so those of ``episode_stats`` and ``operant.wrappers.Normalize`` are not copied.

        Parameters
        ----------
        source : engine or environment, optional
            Where to copy from, which by default is this batch. It may be of any size, or a single environment, but
            must otherwise match this one as ``set_state`` requires. An environment from ``gym.make`` leaves its time
            limit to a wrapper, so make the batch for its copies with ``max_episode_steps=-1``.
        src : int, or one for each of ``dst``
            The worlds to copy. By default they have the same indices as ``dst``. All are read before any is written.
        dst : indices or a boolean mask, optional
            The worlds to overwrite, each named once. By default, all of them.
        seed : int, or one for each of ``dst``, optional
            Gives each copy new random streams, and draws its ``noise_key`` fields anew. Without it, a copy repeats
            the draws of its original.

        Raises
        ------
        ArgumentError
            If the source does not match, or a world would be copied into one with other constants, such as another
            lattice. Nothing has changed.

        Examples
        --------
        >>> from operant import BatchedEngine
        >>> engine = BatchedEngine.from_env("Pendulum-v1", 4, seed=0)
        >>> copies = BatchedEngine.from_env("Pendulum-v1", 1024)
        >>> copies.copy_worlds(engine, src=0)
        >>> bool((copies.field("theta") == engine.field("theta")[0]).all())
        True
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
        """Start a new episode in one world.

        Parameters
        ----------
        idx : int
            The world.
        seed : int, optional
            Its new seed. By default one is drawn from fresh entropy.
        """
        chosen = np.zeros(self.num_worlds, bool)
        chosen[self._layout.check_index(idx)] = True
        seeds = np.zeros(self.num_worlds, np.uint64)
        seeds[idx] = seed_bits(seed)
        self._reset(chosen, seeds)

    def reset_all(self, seeds: Seeds = None) -> None:
        """Start a new episode in every world.

        Parameters
        ----------
        seeds : int, or one for each world, optional
            The new seeds, as in ``operant.make``. By default they are drawn from fresh entropy.
        """
        resolved, _ = world_seeds(seeds, self.num_worlds)
        self._reset(np.ones(self.num_worlds, bool), resolved)

    def world_tick(self, idx: int) -> int | None:
        """Return the number of steps since world ``idx`` was reset, or ``None`` if there is no such world."""
        if not is_integer(idx):
            raise ArgumentError(f"a world's index must be an integer, but is {idx!r:.80}")
        return self._scheduler.tick(idx) if 0 <= idx < self.num_worlds else None

    def world_seed(self, idx: int) -> int:
        """Return the last seed that world ``idx`` was given, as an unsigned 64-bit integer.

        Only worlds that take commands keep their seeds. For any other, it raises ``ArgumentError``.
        """
        if "seed" not in self._layout.internals:
            raise ArgumentError(f"{self._layout.name} takes no commands, so its worlds do not keep their seeds")
        return int(self._layout.internals["seed"].view[self._layout.check_index(idx)])

    def snapshot_hash(self, idx: int, equal_nan: bool = False) -> int:
        """Return a 64-bit digest of one world's exact values, to check that two runs agree.

        It covers a lattice's fields, or any other environment's state fields.

        Parameters
        ----------
        idx : int
            The world.
        equal_nan : bool
            If true, all NaNs count as the same. Use it to compare machines, whose NaNs may differ in sign.
        """
        row = self._layout.check_index(idx)
        Boolean().check(equal_nan, "equal_nan", ArgumentError)
        with self._scheduler:
            return self._scheduler.table.world_hash(row, equal_nan)

    def episode_stats(self) -> EpisodeStats:
        """Return the ``EpisodeStats`` of the episodes that have ended since the last call."""
        with self._scheduler:
            return self._scheduler.totals.take(self._layout.agents if self._layout.multi_agent else None)

    def _field(self, name: str | int) -> Field:
        try:
            return find_field(self._layout.fields, name)
        except KeyError as error:
            raise ArgumentError(error.args[0]) from None

    def field(self, name: str | int) -> NDArray[Any]:
        """Return a live, read-only view of a field. Its memory never moves, so it shows every later step too.

        Parameters
        ----------
        name : str or int
            The field's name or id.

        Returns
        -------
        ndarray
            It has shape ``(num_worlds, *shape)``, and the field's dtype. A ``bool`` field is int32.
        """
        return self._field(name).read_only()

    def set_field(self, name: str | int, values: Any, mask: Any = None) -> None:
        """Write a state field or a parameter. The worlds' ticks, and whether they have ended, stay as they are.

        Parameters
        ----------
        name : str or int
            The field's name or id.
        values : number or array
            One value for all worlds, or one for each world of the batch.
        mask : ResetMask, booleans or indices, optional
            The worlds to change. By default, all of them.

        Raises
        ------
        ArgumentError
            If a value is outside the field's declared bounds. Nothing has changed.
        """
        field = self._field(name)
        field.check_settable()
        if field.kind == "parameter":
            self.set_params(mask, **{field.name: values})
            return
        chosen = None if mask is None else world_mask(mask, self.num_worlds)
        with self._scheduler:
            self._scheduler.take_in(self._scheduler.editor.set_fields({field: values}, chosen))

    def set_params(self, mask: Any = None, **values: Any) -> None:
        """Change several parameters together. They take effect from the next step.

        Parameters
        ----------
        mask : ResetMask, booleans or indices, optional
            The worlds to change. By default, all of them.
        **values : number or array
            Each parameter's new value: one for all worlds, or one for each world of the batch.

        Raises
        ------
        ArgumentError
            If a name is unknown, or a value is outside its declared bounds. Nothing has changed.
        """
        chosen = None if mask is None else world_mask(mask, self.num_worlds)
        with self._scheduler:
            self._scheduler.editor.set_params(values, chosen)
            self._scheduler.refresh(True)

    def get_state(self) -> dict[str, Any]:
        """Take a snapshot, from which ``set_state`` continues bit for bit, in this process or another.

        It holds every world's state, parameters, tick, flags and random streams, and does not depend on the threads
        or the tile size. Loading one runs no code, which is not true of a pickle.

        Returns
        -------
        dict
            Scalars, and arrays with a row for each world, which are yours to keep. ``np.savez(file, **state)`` stores
            it, and docs/reference/formats.md#snapshots lists its keys.

        Examples
        --------
        >>> import numpy as np
        >>> from operant import BatchedEngine
        >>> engine = BatchedEngine.from_env("CartPole-v1", 8, seed=0)
        >>> np.savez("run.npz", **engine.get_state())
        >>> other = BatchedEngine.from_env("CartPole-v1", 8, seed=1)
        >>> with np.load("run.npz") as stored:
        ...     other.set_state(stored)
        >>> bool((other.field("theta") == engine.field("theta")).all())
        True
        """
        with self._scheduler:
            self._scheduler.seeded = True  # so that a first reset goes on from these random streams
            return self._get_snapshots().take(self._scheduler.clock)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore a snapshot that ``get_state`` took.

        The snapshot must come from an engine with the same environment, rules, wrappers, number of worlds, time
        limit, tables and constants. Its parameters may differ, since they are restored too.

        - The environment is known by the ``name`` that its kernel declared, or else by its id, or else by its class's
          name. A class under another name counts as the same if it has the same code, apart from comments and the
          tile size. So you may edit or rename a kernel and keep its snapshots, but not both at once.
        - The rules are the action spaces, and whatever the kernel gave to ``Kernel.declare_rules``, such as an
          orbital game's opponent or a lattice task's goals. If it gave nothing, they are its constructor's arguments.

        Parameters
        ----------
        state : mapping
            The dict from ``get_state``, or the file that ``np.load`` opens.

        Raises
        ------
        ArgumentError
            If the snapshot is damaged or does not match. Nothing has changed.
        """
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
