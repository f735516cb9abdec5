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
from operant._utils.validation import Boolean, Choice, Instance, Integer, must_be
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
    """A batch of Python environments, with the interface of a ``VectorEnv``.

    Build one with ``operant.emulate``, which describes the arguments. Its rewards are float64, and it cannot be
    pickled or copied. For its infos and its errors, see docs/reference/adapters.md#infos.

    With PettingZoo environments, actions and results are dicts of arrays by agent, as from ``operant.make_multi``, and
    they always hold every possible agent. After its last step, an agent has a zero observation and reward and keeps
    its end flags, and its action is dropped. Agents may also join late. ``info["agent_mask"]``, of shape
    (num_envs, agents), marks the observations that are real and not padding.

    Attributes
    ----------
    multi_agent : bool
        Whether the environments are PettingZoo's.
    agents : list
        Their ``possible_agents``, or ``["agent_0"]`` for Gymnasium environments.
    single_observation_space, single_action_space : Space
        The spaces of one packed row.
    unpacked_observation_space, unpacked_action_space : Space
        One environment's own spaces.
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
                f"or a list of {n} of them, since num_envs is {n}, but is {env_fn!r:.200}"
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
        """Return views of packed observations, nested like the environment's own space.

        Parameters
        ----------
        observations : array or PyTorch tensor
            Rows, with any leading axes. With PettingZoo environments, it is a dict of them by agent.

        Examples
        --------
        >>> import gymnasium as gym
        >>> import operant
        >>> def timed():
        ...     return gym.wrappers.TimeAwareObservation(gym.make("CartPole-v1"), flatten=False)
        >>> envs = operant.emulate(timed, 8)
        >>> rows, info = envs.reset(seed=0)
        >>> parts = envs.unpack(rows)
        >>> rows.dtype, rows.shape, parts["obs"].shape, parts["time"].dtype
        (dtype('uint8'), (8, 20), (8, 4), dtype('int32'))
        """
        packings = dict(zip(self.agents, self._batch.buffers.observation_packings, strict=True))
        if not self.multi_agent:
            return packings[SOLE_AGENT].unpack(observations)
        if not isinstance(observations, Mapping) or not set(observations) <= set(packings):
            raise ArgumentError(must_be("observations", f"a dict with keys among {self.agents}", observations))
        return {agent: packings[agent].unpack(rows) for agent, rows in observations.items()}

    @property
    def closed(self) -> bool:
        """Whether the batch is closed: by ``close``, by the death of a worker, or by a call that was interrupted."""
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
        """The space of what ``state`` returns, if the environments have a ``state_space``."""
        return batch_space(self.single_state_space, self.num_envs)

    def state(self) -> Any:
        """Return what each environment's own ``state()`` returns now, with a row for each."""
        return tree_map(lambda *rows: np.stack(rows), *self._batch.states())

    @property
    def np_random_seed(self) -> Any:
        """The last integer seed that ``reset`` was given. Before there is one, it is a tuple of each environment's."""
        if self._np_random_seed is None and not self.closed and all(self._batch.map(attributes.has, "np_random_seed")):
            return self.get_attr("np_random_seed")
        return super().np_random_seed

    @property
    def pending(self) -> int:
        """The number of environments that ``send`` has started and ``recv`` has not yet returned."""
        return self._batch.pending

    def step(self, actions: Any, out: Any = None) -> Step:
        """Step every environment, and treat those whose episode ends as ``autoreset_mode`` says.

        It waits for all the workers, and returns what the ``step`` of a ``VectorEnv`` does.

        Parameters
        ----------
        actions : array, dict or tuple
            A packed row for each environment, or arrays that are nested like the environment's own space.
        out : C-contiguous array or CPU tensor, optional
            Memory of your own in which to write the observations.
        """
        return self._batch.step(actions, self._mode, out)

    def step_auto_reset(self, actions: Any, out: Any = None) -> Step:
        """As ``step``, but an environment that ends restarts at once. ``info["final_obs"]`` is from before that."""
        return self._batch.step(actions, Mode.SAME_STEP, out)

    def step_no_reset(self, actions: Any, out: Any = None) -> Step:
        """As ``step``, but an environment that ends keeps its last observation and flags until ``reset_envs``."""
        return self._batch.step(actions, Mode.HOLD, out)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start a ``step`` and return at once. ``recv`` collects the results.

        This lets you compute actions for the workers that are ready while the others run.

        Parameters
        ----------
        actions : array, dict or tuple
            As in ``step``, with a row for each of ``env_ids``.
        env_ids : int array, optional
            The environments to step, as ``recv`` reported them in ``info["env_id"]``. By default, all of them.

        Examples
        --------
        >>> import gymnasium as gym
        >>> import operant
        >>> envs = operant.emulate(lambda: gym.make("CartPole-v1"), 8, workers=2, seed=0)
        >>> obs, info = envs.reset()
        >>> envs.send([0] * 8)
        >>> for _ in range(10):
        ...     obs, reward, terminated, truncated, info = envs.recv()
        ...     envs.send(obs[:, 2] + obs[:, 3] > 0, info["env_id"])
        >>> envs.close()
        """
        self._batch.send(actions, self._mode, env_ids)

    def recv(self, count: int | None = None) -> Step:
        """Return the results of the workers that finish first. ``info["env_id"]`` says which environments they hold.

        Parameters
        ----------
        count : int, optional
            Wait for at least this many environments. By default it waits for one worker, and takes all that are ready.
        """
        return self._batch.recv(count, self._mode)

    def episode_stats(self) -> EpisodeStats:
        """Return the count, mean return and mean length of the episodes that have ended since the last call."""
        return self._batch.collector.episode_stats()

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call each environment's method ``name``, or read its attribute, and return a tuple of the results."""
        return self._batch.map(attributes.call, name, args, kwargs)

    def copy_worlds(self, *args: object, **kwargs: object) -> NoReturn:
        """Raise ``ArgumentError``, because the state of a Python environment cannot be copied."""
        raise ArgumentError(not_native(self._batch.name, "copy_worlds"))

    def simulate(self, *args: object, **kwargs: object) -> NoReturn:
        """Raise ``ArgumentError``, because only environments that are kernels can be simulated."""
        raise ArgumentError(not_native(self._batch.name, "simulate"))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return a tuple with each environment's attribute ``name``."""
        return self._batch.map(attributes.get, name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each environment, on the wrapper that defines it or else on the innermost environment.

        Parameters
        ----------
        name : str
            The attribute. Changing a space or ``possible_agents`` is refused.
        values : object
            A list or a tuple has a value for each environment, and anything else is one value for all.
        """
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise ArgumentError(f"there must be a value for each of {self.num_envs} environments, not {len(each)}")
        self._batch.apply(attributes.put, {i: (name, value) for i, value in enumerate(each)})
        if name == "render_mode":
            self.render_mode = each[0]

    def render(self) -> tuple[Any, ...] | None:
        """Return a tuple of what each environment's ``render`` returns, or ``None`` without a ``render_mode``."""
        return None if self.render_mode is None else self._batch.render(range(self.num_envs))

    def close(self, **kwargs: Any) -> None:
        """Close the environments and end the workers.

        If another thread is in a step, this waits three seconds for it. It then kills the workers that have not
        finished. If there are no workers, it raises ``BusyError`` instead, and leaves the batch open.
        """
        self.close_extras(**kwargs)

    def close_extras(self, **kwargs: Any) -> None:
        """The same as ``close``, under the name that Gymnasium calls."""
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
    """Run Gymnasium or PettingZoo environments that are written in Python behind Operant's vector interface.

    The batch has the same ways to end an episode as one from ``operant.make``, and also ``episode_stats``, ``out=``,
    batched infos and arrays that are yours to keep. The environments still run at the speed of Python, and have no
    fields or snapshots. ``operant.sb3_env``, ``operant.puffer_env``, ``operant.parallel_env`` and ``AgentRows`` take
    an ``env_fn`` or an emulated batch in place of an id.

    Parameters
    ----------
    env_fn : function, or a list with one for each environment
        Each call returns a new Gymnasium ``Env`` or PettingZoo ``ParallelEnv``. All must have the same spaces, which
        are packed into rows as docs/reference/adapters.md#packed-spaces describes.
    num_envs : int
        The number of environments, up to 1,048,576. Give it also when ``env_fn`` is a list.
    workers : int
        The number of processes to share the environments among, up to ``num_envs`` and at most 1,024. With 0 they run
        in this process. It never changes a result.
    seed : int, or one for each environment, optional
        The seed of the first ``reset()``. From one integer, environment ``i`` gets ``seed + i``, as in Gymnasium.
    autoreset_mode : AutoresetMode or str
        As in ``operant.make``.
    copy : bool
        As in ``operant.make``.
    max_episode_steps : int, optional
        A time limit, in addition to any that the environment has.
    context : str, optional
        How to start the workers: ``"fork"``, ``"forkserver"`` or ``"spawn"``. The default is Python's, which on Linux
        is ``"fork"`` up to 3.13 and ``"forkserver"`` from 3.14.
    daemon : bool
        With ``False``, environments in workers may start ``multiprocessing`` children, which end with their worker.
    render_mode : str, optional
        Passed to ``env_fn`` as a keyword argument.

    Returns
    -------
    EmulatedVectorEnv
        The batch.

    Notes
    -----
    **Workers.** Each worker holds several environments and writes into shared memory, which is freed with the last
    process that uses it. Each reseeds the global random generators of Python, NumPy, PyTorch and C from the operating
    system, so an environment must draw from its ``self.np_random`` to be reproducible.

    When you call ``close()``, drop the batch or exit, the workers have three seconds to close their environments, and
    are then killed. If your process is killed, they exit within three seconds.

    **How workers start.** A forked worker starts at once, with all the state of your process. Any other worker imports
    your script again, and receives ``env_fn`` as a pickle. It also receives your environment variables, and the ids
    that you have registered with Gymnasium or Operant if their entries can be pickled. If importing your script
    registers an id in the same way, the worker keeps its own entry, which uses its own globals.

    A script cannot be imported again if it calls ``emulate`` outside ``if __name__ == "__main__":``, or if it is read
    from the standard input. Unless you pass ``context``, such a script gets ``"fork"`` in place of ``"forkserver"``.

    Examples
    --------
    >>> import gymnasium as gym
    >>> import operant
    >>> envs = operant.emulate(lambda: gym.make("CartPole-v1"), num_envs=8, seed=0)
    >>> obs, info = envs.reset()
    >>> obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
    >>> obs.shape, info["final_obs"].shape
    ((8, 4), (8, 4))
    """
    return EmulatedVectorEnv(
        env_fn,
        num_envs,
        workers,
        seed=seed,
        autoreset_mode=autoreset_mode,
        copy=copy,
        max_episode_steps=max_episode_steps,
        context=context,
        daemon=daemon,
        render_mode=render_mode,
    )
