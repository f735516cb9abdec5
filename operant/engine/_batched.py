"""Many worlds of one kind, stepped together."""

from __future__ import annotations

import copy
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._buffers import Observer
from operant.engine._catalog import EnvLike
from operant.engine._core import Core
from operant.engine._field import Field
from operant.engine._snapshot import Snapshots
from operant.engine.arguments import (
    Seed,
    Seeds,
    is_integer,
    seed_bits,
    time_limit,
    whole_number,
    world_mask,
    world_seeds,
)
from operant.engine.config import Blueprint, WorldConfig, merge_configs
from operant.engine.errors import ArgumentError, ConfigError, unknown
from operant.engine.geometry import Geometry
from operant.engine.kernel import Kernel, layout_of
from operant.engine.observation import Observation, ObsSpec, find_field
from operant.engine.records import BatchResult, EpisodeStats, ObsMetadata, PerWorld, WorldMetrics

_MOST_THREADS = max(256, os.cpu_count() or 1)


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

    def _start(
        self, blueprint: Blueprint, seed: Seeds, obs_spec: ObsSpec | None, threads: int | None, profile: bool
    ) -> None:
        if threads is not None:
            threads = whole_number(threads, "threads (or None)", 1, _MOST_THREADS, ConfigError)
        kernel = blueprint.build()
        layout = layout_of(kernel)
        if isinstance(geometry := getattr(kernel, "geometry", None), Geometry):
            layout.place(geometry)
        obs_spec = None if obs_spec is None else ObsSpec(obs_spec)
        layout.seal(obs_spec)
        kernel.check_params(**{field.name: field.read_only() for field in layout.of_kind("parameter")})
        seeds, _ = world_seeds(seed, layout.num_worlds)
        limit = time_limit(blueprint.max_episode_steps or layout.max_episode_steps)
        observations = layout.observations
        if obs_spec is not None:
            observations = {agent: Observation(obs_spec, agent=k) for k, agent in enumerate(layout.agents)}
        observer = Observer(layout, obs_spec)
        core = Core(kernel, limit, threads, profile)
        with core:
            core.refresh(parameters_changed=True)
            core.reset(None, seeds, np.ones(layout.num_worlds, bool))

        self._blueprint = replace(blueprint, params=copy.deepcopy(blueprint.params))
        self._settings = {"obs_spec": obs_spec, "threads": threads, "profile": profile}
        self._core, self._layout, self._limit = core, layout, limit
        self._observations: Mapping[str, Observation] = observations
        self._observer = observer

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
        return self._limit

    @property
    def threads(self) -> int:
        """How many threads the next step will use."""
        return self._core.threads

    @property
    def kernel(self) -> Kernel:
        return self._core.kernel

    def step_all(self, commands: Any) -> BatchResult:
        """Step every world once. ``commands`` has one action for each world.

        Worlds that take commands in place of actions get a list of them each, one ``SetFields``, or ``None``.
        """
        with self._core:
            return self._core.step(commands, None, self._result)

    def step_and_observe(self, commands: Any, output: Any, mask: Any, *, centres: Any = None) -> BatchResult:
        """``step_all`` and ``observe_all`` in one pass over the worlds."""
        with self._core:
            buffers = self._observer.aim(output, mask, centres)
            if self._core.commands is None or not self._core.commands.fallible:
                return self._core.step(commands, buffers, self._result)
            result = self._core.step(commands, None, self._result)  # if a world fails, the buffers stay as they are
            self._core.observe(buffers)
            return result

    def observe_all(self, output: Any, mask: Any, *, centres: Any = None) -> Sequence[ObsMetadata]:
        """Write each world's observation to its row of ``output``, and which values are valid to ``mask``.

        The buffers are writable contiguous float32 and uint8 memory, flat or shaped. What lies
        beyond the rows is left alone. ``centres``, with shape (num_worlds, agents, coordinates),
        places the agent regions; each centre then gets a row, and an ``ObsMetadata``.
        """
        with self._core:
            buffers = self._observer.aim(output, mask, centres)
            self._core.observe(buffers)
            return self._observer.metadata(buffers[2], self.kernel.ticks())

    def _result(self, rewards: NDArray[Any], terminated: NDArray[Any], truncated: NDArray[Any]) -> BatchResult:
        micros = None if self._core.seconds is None else self._core.seconds * 1e6
        size, ticks, queue = self._layout.bytes_per_world, self.kernel.ticks(), self._core.commands
        rewards = rewards.T if self._layout.multi_agent else rewards[0]
        if queue is not None:
            receipts = queue.receipts(ticks)
            return BatchResult(ticks, queue.metrics(micros, size), rewards, terminated, truncated, receipts)
        metrics = PerWorld(len(ticks), lambda i: WorldMetrics(None if micros is None else float(micros[i]), size))
        return BatchResult(ticks, metrics, rewards, terminated, truncated, PerWorld(len(ticks), lambda i: []))

    def reset_world(self, idx: int, seed: Seed = None) -> None:
        """Put one world back to tick 0, with this seed. ``None`` draws fresh entropy."""
        chosen = np.zeros(self.num_worlds, bool)
        chosen[self._layout.check_index(idx)] = True
        seeds = np.zeros(self.num_worlds, np.uint64)
        seeds[idx] = seed_bits(seed)
        with self._core:
            self._core.reset(chosen, seeds, chosen)

    def reset_all(self, seeds: Seeds = None) -> None:
        """Put every world back to tick 0, from a seed for each or from one for all, as in ``make``."""
        resolved, _ = world_seeds(seeds, self.num_worlds)
        with self._core:
            self._core.reset(None, resolved, np.ones(self.num_worlds, bool))

    def world_tick(self, idx: int) -> int | None:
        """Steps since that world's reset, or ``None`` if there is no such world."""
        if not is_integer(idx):
            raise ArgumentError(f"a world's index must be an integer, but is {idx!r:.80}")
        return self._core.tick(idx) if 0 <= idx < self.num_worlds else None

    def world_seed(self, idx: int) -> int:
        """The seed of that world's last reset, as 64 unsigned bits. Only worlds that take commands keep it."""
        if "seed" not in self._layout.private:
            raise ArgumentError(f"{self._layout.name} takes no commands, so its worlds do not keep their seeds")
        return int(self._layout.private["seed"].view[self._layout.check_index(idx)])

    def snapshot_hash(self, idx: int) -> int:
        """A 64-bit digest of the ids and exact bits of one world's fields: those on cells, or else its state."""
        row, layout = self._layout.check_index(idx), self._layout
        digest = hashlib.blake2b(digest_size=8)
        with self._core:
            fields = [layout.fields[name] for name in layout.geometry.fields] if layout.geometry else None
            for number, field in enumerate(fields or layout.of_kind("state")):
                digest.update(number.to_bytes(4, "little"))
                digest.update(field.view[row].tobytes())
        return int.from_bytes(digest.digest(), "little")

    def episode_stats(self) -> EpisodeStats:
        """The count, mean return and mean length of the episodes that ended since the last call."""
        with self._core:
            totals = self._core.tiles.episode_totals
            count, steps, *returns = totals.sum(axis=0).tolist()
            totals.fill(0)
        means = [total / count if count else np.nan for total in (steps, *returns)]
        by_agent = dict(zip(self._layout.agents, means[1:], strict=True))
        return EpisodeStats(int(count), by_agent if self._layout.multi_agent else means[1], means[0])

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
        checked = field.checked(values, chosen)
        with self._core:
            field.view[...] = field.merged(checked, chosen)
            self._core.refresh()

    def set_params(self, mask: Any = None, **values: Any) -> None:
        """Change parameters, with values and ``mask`` as in ``set_field``. It takes effect on the next step."""
        fields = {field.name: field for field in self._layout.of_kind("parameter")}
        chosen = None if mask is None else world_mask(mask, self.num_worlds)
        with self._core:
            new = {}
            for name, value in values.items():
                if name not in fields:
                    raise ArgumentError(unknown(f"{self._layout.name} parameter", name, fields))
                new[name] = fields[name].merged(fields[name].checked(value, chosen), chosen)
            self.kernel.check_params(**{name: field.read_only() for name, field in fields.items()} | new)
            for name, value in new.items():
                fields[name].view[...] = value
            self._core.refresh(parameters_changed=True)

    def get_state(self) -> dict[str, Any]:
        """A copy of everything, random streams included. ``np.savez(file, **state)`` stores it."""
        with self._core:
            return Snapshots(self._core, self._limit).take()

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Continue, bit for bit, from a snapshot of an engine with the same environment and size."""
        with self._core:
            snapshots = Snapshots(self._core, self._limit)
            arrays = snapshots.checked(state)
            parameters = self._layout.of_kind("parameter")
            self.kernel.check_params(**{field.name: arrays[f"field/{field.name}"] for field in parameters})
            snapshots.restore(arrays)
            self._core.refresh(parameters_changed=True)
            self._core.started = True

    def __getstate__(self) -> dict[str, Any]:
        return {
            "blueprint": vars(self._blueprint),
            "settings": self._settings,
            "started": self._core.started,
            "state": self.get_state(),
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._start(Blueprint(**stored["blueprint"]), 0, **stored["settings"])
        self.set_state(stored["state"])
        self._core.started = stored["started"]

    def __repr__(self) -> str:
        return f"<BatchedEngine: {self.num_worlds:,} worlds of {self._layout.name}>"
