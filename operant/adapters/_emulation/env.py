"""A batch of Python environments as a vector environment."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from operant._utils.signatures import signature_of
from operant._utils.spaces import SOLE_AGENT
from operant._utils.trees import tree_map
from operant._utils.validation import Boolean, Choice, Instance, Integer
from operant.adapters._emulation import attributes
from operant.adapters._emulation.backend import EmulatedBackend, gymnasium_seeds
from operant.adapters._emulation.pool import EnvFn, LocalPool, WorkerPool
from operant.engine import ArgumentError, ConfigError, EpisodeStats
from operant.engine.arguments import Seeds, time_limit
from operant.engine.internal import Mode
from operant.vector.internal import MODES, Step, VectorBase, autoreset_mode_of, not_native

_MAX_ENVS, _MAX_WORKERS = 2**20, 1024


def _make_rendered(env_fn: Callable[..., Any], render_mode: str) -> Any:
    try:
        signature_of(env_fn).bind(render_mode=render_mode)
    except TypeError:
        raise ConfigError(
            f"render_mode is passed on to env_fn, but {env_fn!r:.200} does not take it. Give it that argument, "
            "or choose the mode within it."
        ) from None
    except ValueError:  # it is compiled, and has no signature
        pass
    env = env_fn(render_mode=render_mode)
    if (found := getattr(env, "render_mode", render_mode)) != render_mode:
        env.close()
        raise ConfigError(f"env_fn was given render_mode={render_mode!r}, but its environment's is {found!r:.80}")
    return env


# skrl knows a library by a class's direct bases, so Gymnasium's is named again.
class EmulatedVectorEnv(VectorBase, gymnasium.vector.VectorEnv[Any, Any, Any]):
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
        daemon: bool = True,
        render_mode: str | None = None,
    ) -> None:
        n = self.num_envs = Integer(1, _MAX_ENVS).check(num_envs, "num_envs", ConfigError)
        workers = Integer(0, min(n, _MAX_WORKERS)).check(workers, "workers", ConfigError)
        env_fns: list[Any] = list(env_fn) if isinstance(env_fn, list | tuple) else [env_fn] * n
        if len(env_fns) != n or not all(map(callable, env_fns)):
            raise ConfigError(
                "env_fn must be a function that makes an environment, such as lambda: gym.make('CartPole-v1'), "
                f"or a list of {n} of them, but is {env_fn!r:.200}"
            )
        if context is not None:
            Choice(multiprocessing.get_all_start_methods(), exact=True).check(context, "context", ConfigError)
        daemon = Boolean().check(daemon, "daemon", ConfigError)
        if render_mode is not None:
            Instance(str).check(render_mode, "render_mode", ConfigError)
            env_fns = [partial(_make_rendered, each, render_mode) for each in env_fns]
        mode, limit = autoreset_mode_of(autoreset_mode), time_limit(max_episode_steps)
        seeds = gymnasium_seeds(seed, n)
        pool = WorkerPool(env_fns, limit, workers, context, daemon) if workers else LocalPool(env_fns, limit)
        self._batch = EmulatedBackend(pool, seeds, bool(copy))
        super().__init__(self._batch, mode)
        self._mode, buffers, signature = MODES[mode], pool.buffers, pool.buffers.signature
        self.multi_agent, self.agents = signature.multi_agent, list(signature.agents)
        self.render_mode = render_mode or signature.render_mode
        self.metadata = {**signature.metadata, "autoreset_mode": mode}
        self.unpacked_observation_space = self._space(signature.observation_spaces)
        self.unpacked_action_space = self._space(signature.action_spaces)
        self.single_observation_space = self._space([packing.flat for packing in buffers.observation_packings])
        self.single_action_space = self._space([packing.flat for packing in buffers.action_packings])

    def _space(self, each: list[Space[Any]]) -> Space[Any]:
        return spaces.Dict(list(zip(self.agents, each, strict=True))) if self.multi_agent else each[0]

    def unpack(self, observations: Any) -> Any:
        """Rows, in an array or a PyTorch tensor with any leading axes, as views nested like the original space."""
        packings = dict(zip(self.agents, self._batch.buffers.observation_packings, strict=True))
        if not self.multi_agent:
            return packings[SOLE_AGENT].unpack(observations)
        if not isinstance(observations, Mapping) or not set(observations) <= set(packings):
            raise ArgumentError(f"observations must be a dict with keys among {self.agents}: {observations!r:.80}")
        return {agent: packings[agent].unpack(rows) for agent, rows in observations.items()}

    @property
    def closed(self) -> bool:
        """Whether it has been closed: by ``close``, by the death of a worker or by a call that was cut short."""
        return not hasattr(self, "_batch") or self._batch.closed

    @closed.setter
    def closed(self, closed: bool) -> None:
        if closed:
            self.close_extras()
        elif self.closed:
            raise ArgumentError("a batch that has been closed cannot be opened again; make a new one")

    @property
    def single_state_space(self) -> Space[Any]:
        """One environment's own ``state_space``, if it has one."""
        if (space := self._batch.buffers.signature.state_space) is None:
            raise AttributeError(f"{self._batch.name} has no state_space")
        return space

    @cached_property
    def state_space(self) -> Space[Any]:
        return batch_space(self.single_state_space, self.num_envs)

    def state(self) -> Any:
        """What each environment's ``state()`` returns now, with a row for each."""
        return tree_map(lambda *rows: np.stack(rows), *self._batch.states())

    @property
    def np_random_seed(self) -> Any:
        """The one seed that ``reset`` was last given. Before any, each environment's own, as in ``SyncVectorEnv``."""
        if self._np_random_seed is None and not self.closed and all(self._batch.map(attributes.has, "np_random_seed")):
            return self.get_attr("np_random_seed")
        return super().np_random_seed

    @property
    def pending(self) -> int:
        """How many environments have been sent actions and not yet been received."""
        return self._batch.pending

    def step(self, actions: Any, out: Any = None) -> Step:
        """Step every environment, and treat those that end as ``autoreset_mode`` says.

        ``actions`` are rows, or a dict or tuple of batches that is nested like the original space.
        The observations are written to ``out``, if it is given.
        """
        return self._batch.step(actions, self._mode, out)

    def step_auto_reset(self, actions: Any, out: Any = None) -> Step:
        """As ``step``, but an environment that ends restarts at once. ``info["final_obs"]`` is from before that."""
        return self._batch.step(actions, Mode.SAME_STEP, out)

    def step_no_reset(self, actions: Any, out: Any = None) -> Step:
        """As ``step``, but an environment that ends keeps its last observation and flags until ``reset_envs``."""
        return self._batch.step(actions, Mode.HOLD, out)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start a ``step`` without waiting, for ``env_ids`` as ``recv`` reported them, or for all."""
        self._batch.send(actions, self._mode, env_ids)

    def recv(self, count: int | None = None) -> Step:
        """The results of the workers that finish first. ``info["env_id"]`` says which environments they are.

        It waits for as many workers as hold ``count`` environments. By default it waits for one, and takes
        all that are ready.
        """
        return self._batch.recv(count, self._mode)

    def episode_stats(self) -> EpisodeStats:
        """The count, mean return and mean length of the episodes that ended since the last call."""
        return self._batch.collector.episode_stats()

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each environment's method of this name, called, or its attribute."""
        return self._batch.map(attributes.call, name, args, kwargs)

    def copy_worlds(self, *args: object, **kwargs: object) -> NoReturn:
        raise ArgumentError(not_native(self._batch.name, "copy_worlds"))

    def simulate(self, *args: object, **kwargs: object) -> NoReturn:
        raise ArgumentError(not_native(self._batch.name, "simulate"))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Each environment's attribute of this name."""
        return self._batch.map(attributes.get, name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each environment, to one value or from a list or tuple with one for each."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise ArgumentError(f"there must be a value for each of {self.num_envs} environments, not {len(each)}")
        self._batch.apply(attributes.put, {i: (name, value) for i, value in enumerate(each)})
        if name == "render_mode":
            self.render_mode = each[0]

    def render(self) -> tuple[Any, ...] | None:
        """What each environment's ``render`` returns, if they were made with a ``render_mode``."""
        return None if self.render_mode is None else self._batch.render(range(self.num_envs))

    def close(self, **kwargs: Any) -> None:
        """Close the environments and end the workers, after any call that is running."""
        self.close_extras(**kwargs)

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_batch"):
            self._batch.close()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("an emulated batch cannot be pickled or copied. Pass env_fn, and call emulate again.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._batch.name}, num_envs={self.num_envs})"


def emulated_backend_of(envs: EmulatedVectorEnv) -> EmulatedBackend:
    return envs._batch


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
    daemon: bool = True,
    render_mode: str | None = None,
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
        How to start the workers. By default, as ``multiprocessing`` does, but a script with no
        ``if __name__ == "__main__"`` gets "fork" in place of "forkserver".
    daemon : bool
        With ``False``, environments in workers may start ``multiprocessing`` children. They end with their worker.
    render_mode : str, optional
        Passed to ``env_fn``, by name.
    """
    settings: dict[str, Any] = {"autoreset_mode": autoreset_mode, "copy": copy, "max_episode_steps": max_episode_steps}
    settings |= {"seed": seed, "context": context, "daemon": daemon, "render_mode": render_mode}
    return EmulatedVectorEnv(env_fn, num_envs, workers, **settings)
