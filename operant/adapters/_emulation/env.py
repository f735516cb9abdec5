"""A batch of Python environments as a vector environment."""

from __future__ import annotations

import functools
import multiprocessing
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from operant.adapters._emulation import attributes
from operant.adapters._emulation.crew import EnvFn, LocalCrew, WorkerCrew
from operant.adapters._emulation.results import Collector
from operant.engine import ArgumentError, BusyError, ClosedError, ConfigError, EpisodeStats, ResetNeededError
from operant.engine._tiles import Mode
from operant.engine.arguments import Seeds, is_integer, real_array, seed_bits, time_limit, whole_number, world_seeds
from operant.engine.errors import unknown
from operant.vector._base import MODES, Step, VectorBase, autoreset_mode_of, options_by_world

_MOST_ENVS, _MOST_WORKERS = 2**20, 1024


def _seeds(seed: Seeds, count: int) -> list[int | None]:
    """Gymnasium's rule: from one integer, environment ``i`` gets ``seed + i``."""
    if is_integer(seed):
        return [(seed_bits(seed) + i) % 2**64 for i in range(count)]
    values, given = world_seeds(seed, count)
    return [value if chosen else None for value, chosen in zip(values.tolist(), given.tolist(), strict=True)]


def _exclusive(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def guarded(self: EmulatedVectorEnv, *args: Any, **kwargs: Any) -> Any:
        if self._crew.closed:
            raise ClosedError("this environment has been closed; make a new one")
        if not self._lock.acquire(blocking=False):
            raise BusyError("another call is still running on this environment. Give each thread its own.")
        try:
            return method(self, *args, **kwargs)
        finally:
            self._lock.release()

    return guarded


class EmulatedVectorEnv(VectorBase):
    """Gymnasium or PettingZoo environments behind Operant's vector interface. ``operant.emulate`` builds one.

    With PettingZoo environments, actions and results are dicts of arrays by agent, as from ``make_multi``.

    Attributes
    ----------
    multi_agent : bool
    agents : list
        ``possible_agents``, or ``["agent_0"]`` for a Gymnasium environment.
    unpacked_observation_space, unpacked_action_space : Space
        One environment's own spaces. ``single_observation_space`` and ``single_action_space`` describe rows.
    """

    def __init__(
        self,
        env_fn: EnvFn | Sequence[EnvFn],
        num_envs: int = 1,
        workers: int = 0,
        *,
        seed: Seeds = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        copy: bool = True,
        max_episode_steps: int | None = None,
        context: str | None = None,
    ) -> None:
        n = self.num_envs = whole_number(num_envs, "num_envs", 1, _MOST_ENVS, ConfigError)
        workers = whole_number(workers, "workers", 0, min(n, _MOST_WORKERS), ConfigError)
        env_fns: list[Any] = list(env_fn) if isinstance(env_fn, list | tuple) else [env_fn] * n
        if len(env_fns) != n or not all(map(callable, env_fns)):
            raise ConfigError(
                "env_fn must be a function that makes an environment, such as lambda: gym.make('CartPole-v1'), "
                f"or a list of {n} of them, but is {env_fn!r:.200}"
            )
        if context not in (None, *multiprocessing.get_all_start_methods()):
            raise ConfigError(unknown("context", context, multiprocessing.get_all_start_methods()))
        self._autoreset_mode, limit = autoreset_mode_of(autoreset_mode), time_limit(max_episode_steps)
        self._first_seeds, self._started, self._lock = _seeds(seed, n), False, threading.Lock()
        self._mode = MODES[self._autoreset_mode]
        self._nothing: list[Any] = [None] * n

        self._crew: LocalCrew | WorkerCrew = (
            WorkerCrew(env_fns, limit, workers, multiprocessing.get_context(context))
            if workers
            else LocalCrew(env_fns, limit)
        )
        block = self._block = self._crew.block
        self._collector = Collector(block, self._crew.rows, copy)
        self._groups = range(len(self._crew.rows))
        self._name, self.multi_agent, self.agents = block.traits.name, block.traits.multi_agent, [*block.traits.agents]
        self.render_mode = block.traits.render_mode
        self.metadata = {**block.traits.metadata, "autoreset_mode": self._autoreset_mode}
        self.unpacked_observation_space = self._space(block.traits.observation_spaces)
        self.unpacked_action_space = self._space(block.traits.action_spaces)
        self.single_observation_space = self._space([packing.flat for packing in block.observation_packings])
        self.single_action_space = self._space([packing.flat for packing in block.action_packings])

    def _space(self, each: list[Space[Any]]) -> Space[Any]:
        return spaces.Dict(list(zip(self.agents, each, strict=True))) if self.multi_agent else each[0]

    def unpack(self, observations: Any) -> Any:
        """Rows, in an array or a PyTorch tensor with any leading axes, as views nested like the original space."""
        packings = dict(zip(self.agents, self._block.observation_packings, strict=True))
        if not self.multi_agent:
            return packings["agent_0"].unpack(observations)
        if not isinstance(observations, Mapping) or not set(observations) <= set(packings):
            raise ArgumentError(f"observations must be a dict with keys among {self.agents}: {observations!r:.80}")
        return {agent: packings[agent].unpack(rows) for agent, rows in observations.items()}

    @property
    def pending(self) -> int:
        """How many environments have been sent actions and not yet been received."""
        return sum(len(self._crew.rows[k]) for k in self._crew.waiting)

    def _check_idle(self, groups: Iterable[int], needs_reset: bool = True) -> None:
        if needs_reset and not self._started:
            raise ResetNeededError("call reset(), for all environments, before anything else")
        for k in groups if self._crew.waiting else ():
            if k in self._crew.waiting:
                raise BusyError(f"environment {self._crew.rows[k][0]} has been sent an action, so call recv() first")

    @_exclusive
    def _reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, dict[str, Any]]:
        seeds = self._nothing if seed is None else _seeds(seed, self.num_envs)
        options = self._nothing if options is None else options_by_world(options, self.num_envs)
        if chosen is not None:
            self._check_idle(self._groups)
        elif self.pending:
            self._crew.collect(self.pending)
        if not self._started:
            seeds = [first if one is None else one for one, first in zip(seeds, self._first_seeds, strict=True)]
        rows = range(self.num_envs) if chosen is None else chosen.nonzero()[0].tolist()
        self._crew.start(self._groups, "reset", {i: {"seed": seeds[i], "options": options[i]} for i in rows})
        answers = self._crew.collect(self.num_envs)
        self._started = True
        return self._collector.after_reset(answers)

    @_exclusive
    def _halt(self, chosen: NDArray[np.bool_]) -> None:
        self._check_idle(self._groups)
        self._block.ended[chosen] = True

    def _send(self, actions: Any, mode: Mode, groups: Sequence[int], rows: Any) -> None:
        block = self._block
        self._check_idle(groups)
        if mode == Mode.FORBID and block.ended[rows].any():
            raise ResetNeededError(
                f"environment {np.arange(self.num_envs)[rows][block.ended[rows]][0]} has ended and autoreset is "
                "disabled. Restart it with reset_envs(mask), or call step_no_reset, which lets it wait."
            )
        count = self.num_envs if isinstance(rows, slice) else len(rows)
        if self.multi_agent:
            checked = [
                packing.checked(own, count, f"actions[{agent!r}]")
                for agent, packing, own in zip(self.agents, block.action_packings, self._by_agent(actions), strict=True)
            ]
            for array, values in zip(block.actions, checked, strict=True):
                array[rows] = values
        else:
            block.actions[0][rows] = block.action_packings[0].checked(actions, count, "actions")
        self._crew.start(groups, "step", mode)

    def _by_agent(self, actions: Any) -> list[Any]:
        if isinstance(actions, Mapping):
            if set(actions) != set(self.agents):
                raise ArgumentError(f"actions must have the keys {self.agents}, but has {list(actions)}")
            return [actions[agent] for agent in self.agents]
        array = real_array(actions, "actions")
        if array.shape[1:2] != (len(self.agents),):
            raise ArgumentError(
                f"actions must be a dict by agent, or an array whose axis 1 has the {len(self.agents)} agents, "
                f"but the shape is {array.shape}"
            )
        return list(array.swapaxes(0, 1))

    @_exclusive
    def _step(self, actions: Any, mode: Mode, out: Any) -> Step:
        targets = None if out is None else self._collector.checked_out(out)
        self._send(actions, mode, self._groups, slice(None))
        return self._collector.after_step(self._crew.collect(self.num_envs), mode, targets)

    def step(self, actions: Any, out: Any = None) -> Step:
        """Step every environment, and treat those that end as ``autoreset_mode`` says.

        ``actions`` are rows, or a dict or tuple of batches that is nested like the original space.
        The observations are written to ``out``, if it is given.
        """
        return self._step(actions, self._mode, out)

    def step_auto_reset(self, actions: Any, out: Any = None) -> Step:
        """As ``step``, but an environment that ends restarts at once. ``info["final_obs"]`` is from before that."""
        return self._step(actions, Mode.SAME_STEP, out)

    def step_no_reset(self, actions: Any, out: Any = None) -> Step:
        """As ``step``, but an environment that ends keeps its last observation and flags until ``reset_envs``."""
        return self._step(actions, Mode.HOLD, out)

    @_exclusive
    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start a ``step`` without waiting, for ``env_ids`` as ``recv`` reported them, or for all."""
        if env_ids is None:
            self._send(actions, self._mode, self._groups, slice(None))
            return
        ids = real_array(env_ids, "env_ids")
        listed = ids.tolist() if ids.ndim == 1 and ids.dtype.kind in "iu" else []
        groups = [k for k, rows in enumerate(self._crew.rows) if rows[0] in listed]
        if not listed or sorted(listed) != [i for k in groups for i in self._crew.rows[k]]:
            shares = ", ".join(f"{rows[0]} to {rows[-1]}" for rows in self._crew.rows)
            raise ArgumentError(
                f"env_ids must name each environment of some workers once ({shares:.200}), but is {env_ids!r:.80}"
            )
        self._send(actions, self._mode, groups, ids)

    @_exclusive
    def recv(self, count: int | None = None) -> Step:
        """The results of the workers that finish first. ``info["env_id"]`` says which environments they are.

        It waits for as many workers as hold ``count`` environments. By default it waits for one, and takes
        all that are ready.
        """
        if not self._crew.waiting:
            raise ArgumentError("no environment has been sent an action, so call send() before recv()")
        if count is not None:
            count = whole_number(count, "count (at most the environments that are pending)", 1, self.pending)
        return self._collector.after_step(self._crew.collect(count), self._mode, with_ids=True)

    def episode_stats(self) -> EpisodeStats:
        """The count, mean return and mean length of the episodes that ended since the last call."""
        return self._collector.episode_stats()

    @_exclusive
    def _visit(self, function: Callable[..., Any], arguments_by_row: dict[int, Any]) -> tuple[Any, ...]:
        """``function(env, *arguments)`` for these environments, each in its own process."""
        self._check_idle(self._groups, needs_reset=False)
        self._crew.start(self._groups, "visit", function, arguments_by_row)
        found = {i: value for answer in self._crew.collect(self.num_envs).values() for i, value in answer.items()}
        return tuple(found[i] for i in arguments_by_row)

    def _each(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
        return self._visit(function, dict.fromkeys(range(self.num_envs), arguments))

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each environment's method of this name, called, or its attribute."""
        return self._each(attributes.call, name, args, kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Each environment's attribute of this name."""
        return self._each(attributes.get, name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each environment, to one value or from a list or tuple with one for each."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise ArgumentError(f"there must be a value for each of {self.num_envs} environments, not {len(each)}")
        self._visit(attributes.put, {i: (name, value) for i, value in enumerate(each)})

    def _render_world(self, index: int) -> Any:
        return self._visit(attributes.call, {index: ("render", (), {})})[0]

    def render(self) -> tuple[Any, ...] | None:
        """What each environment's ``render`` returns, if they were made with a ``render_mode``."""
        return None if self.render_mode is None else self.call("render")

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_block"):
            try:
                self._crew.close()
            finally:
                self._block.attach(None)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an emulated batch cannot be pickled or copied. Pass env_fn, and call emulate again.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name}, num_envs={self.num_envs})"


def emulate(
    env_fn: EnvFn | Sequence[EnvFn],
    num_envs: int = 1,
    workers: int = 0,
    *,
    seed: Seeds = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    copy: bool = True,
    max_episode_steps: int | None = None,
    context: str | None = None,
) -> EmulatedVectorEnv:
    """Put any Gymnasium ``Env`` or PettingZoo ``ParallelEnv`` behind the interface of a native environment.

    Parameters
    ----------
    env_fn : function that makes an environment, or a list with one for each
    num_envs : int
    workers : int
        Processes to share the environments among. With 0 they run in this one. It never changes a result.
    seed : int, or one for each environment, optional
        Used by the first ``reset()``. From one integer, environment ``i`` gets ``seed + i``.
    autoreset_mode, copy
        As in ``make``.
    max_episode_steps : int, optional
        A time limit, on top of any that the environment has.
    context : "fork", "forkserver" or "spawn", optional
        How to start the workers. By default, as ``multiprocessing`` does.
    """
    settings: dict[str, Any] = {"autoreset_mode": autoreset_mode, "copy": copy, "max_episode_steps": max_episode_steps}
    return EmulatedVectorEnv(env_fn, num_envs, workers, seed=seed, context=context, **settings)
