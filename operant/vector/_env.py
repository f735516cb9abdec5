"""A batch of worlds as a Gymnasium vector environment."""

from __future__ import annotations

from collections.abc import Iterable
from types import EllipsisType
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from operant.engine import BatchedEngine, EpisodeStats, ObsSpec, Simulation
from operant.engine.arguments import Seeds, world_indices
from operant.engine.errors import refuse_too_large
from operant.engine.internal import EnvLike, scheduler_of, simulate
from operant.vector._backend import EngineBackend
from operant.vector._base import MODES, VectorBase, autoreset_mode_of
from operant.vector._engine_env import BatchEnv
from operant.vector._engines import engine_of
from operant.vector._exposed import WorldAttributes
from operant.vector._seeding import Seeded
from operant.vector._spec import Specified
from operant.vector._world_calls import WorldCalls


# skrl knows a library by a class's direct bases, so Gymnasium's is named again.
class VectorEnv(
    BatchEnv, WorldCalls, Seeded, Specified, VectorBase, gymnasium.vector.VectorEnv[Any, Any, Any], WorldAttributes
):
    """A batch of worlds, as a ``gymnasium.vector.VectorEnv``.

    Build one with ``operant.make``, which describes the arguments. ``pickle`` and ``copy.deepcopy`` give a batch that
    continues bit for bit.

    Each field and parameter of the environment is also an attribute, such as ``envs.gravity``, with a row for each
    world. docs/reference/adapters.md#attributes has the rules for reading and assigning them.

    Attributes
    ----------
    num_envs : int
        The number of worlds.
    single_observation_space, single_action_space : Space
        The spaces of one world.
    max_episode_steps : int or None
        The time limit. You can assign another, or -1 for none.
    """

    _backend: EngineBackend
    _by_agent = False  # whether actions and results are dicts by agent

    def __init__(
        self,
        env: EnvLike,
        num_envs: int = 1,
        *,
        seed: Seeds = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        copy: bool = True,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        mode = autoreset_mode_of(autoreset_mode)
        self._open(BatchedEngine.from_env(env, num_envs, seed=seed, **arguments), seed, mode, copy, render_mode)

    @refuse_too_large("these worlds")
    def _open(
        self, engine: BatchedEngine, seed: Seeds, mode: AutoresetMode, copy: bool, render_mode: str | None
    ) -> None:
        backend = EngineBackend(engine, seed, copy=bool(copy), batched=True, by_agent=self._by_agent)
        BatchEnv.__init__(self, backend, render_mode)
        VectorBase.__init__(self, backend, mode)
        self.num_envs, self.metadata["autoreset_mode"], self._mode = engine.num_worlds, mode, MODES[mode]
        self.single_observation_space, self.single_action_space = self._single_spaces()

    def _single_spaces(self) -> tuple[gymnasium.Space[Any], gymnasium.Space[Any]]:
        return self._backend.spaces(*self._backend.agents)

    def __setstate__(self, state: dict[str, Any]) -> None:  # type: ignore[override]
        super().__setstate__(state, self._by_agent)
        self._mode = MODES[self._autoreset_mode]

    def episode_stats(self) -> EpisodeStats:
        """Summarize the episodes that have ended since the last call of this method.

        Returns
        -------
        EpisodeStats
            Their ``count``, ``mean_return`` and ``mean_length``. An episode counts once, however long its world then
            waits for a reset.
        """
        return self.engine.episode_stats()

    def set_params(self, mask: Any = None, **values: Any) -> None:
        """Change parameters of the environment, from the next step on.

        Parameters
        ----------
        mask : ResetMask, bool array or indices, optional
            The worlds to change. By default, all of them.
        **values
            The new values by name. Each is one value, or an array with one for each world of the batch.

        Examples
        --------
        >>> import operant
        >>> envs = operant.make("CartPole-v1", 3, gravity=10)
        >>> envs.set_params(mask=[0, 1], gravity=25)
        >>> envs.get_attr("gravity")
        (25.0, 25.0, 10.0)
        """
        self._backend.check_open()
        self.engine.set_params(mask, **values)

    def copy_worlds(
        self,
        source: object = None,
        src: ArrayLike | EllipsisType = ...,
        dst: ArrayLike | None = None,
        seed: Seeds = None,
    ) -> None:
        """Overwrite worlds of this batch with copies of other worlds.

        A copy has the state, parameters, step count, end flags, return so far and random streams of its original.
        Statistics belong to the batch, so those of ``episode_stats`` and ``operant.wrappers.Normalize`` are not
        copied. Copying into every world also serves as the batch's first reset.

        Parameters
        ----------
        source : environment or BatchedEngine, optional
            Where to copy from. By default it is this batch. Another batch may have any size, but must have the same
            environment, wrappers, rules and time limit, as for a snapshot. A single environment works too. If it
            comes from ``gym.make``, a ``TimeLimit`` wrapper holds its time limit, so make this batch with
            ``max_episode_steps=-1``.
        src : int, or one for each of ``dst``
            The worlds to copy. By default they have the same indices as ``dst``. All are read before any is written,
            so the two may overlap.
        dst : distinct indices or a bool array, optional
            The worlds to overwrite. By default, all of them.
        seed : int, or one for each of ``dst``, optional
            Gives each copy new random streams and noise keys. Without it, a copy draws the same random numbers as
            its original.

        Raises
        ------
        ArgumentError
            If ``source`` does not match this batch, or if a world and its copy differ in a ``constant`` field, as
            different lattices do. Nothing has changed then.

        Examples
        --------
        >>> import operant
        >>> envs, copies = operant.make("Pendulum-v1", 4, seed=0), operant.make("Pendulum-v1", 100)
        >>> obs, info = envs.reset()
        >>> copies.copy_worlds(envs, src=2)
        >>> set(copies.get_attr("theta")) == {envs.get_attr("theta")[2]}
        True
        """
        is_first = source is not None and not scheduler_of(self._backend.engine).started
        fills_all = is_first and (dst is None or len(world_indices(dst, self.num_envs, "dst")) == self.num_envs)
        self._backend.check_open(needs_reset=not fills_all)
        self._backend.engine.copy_worlds(None if source is None else engine_of(source, "copy_worlds"), src, dst, seed)

    def simulate(self, actions: Any, gamma: float = 1.0, record: Iterable[str] = ()) -> Simulation:
        """Play a sequence of actions in one call, and return each world's discounted return.

        The result equals one ``step_no_reset`` for each row of ``actions``, bit for bit. No world restarts, and the
        worlds stay where the sequence leaves them. All actions are checked before any is played.

        Parameters
        ----------
        actions : array, shape (steps, num_envs, ...)
            The actions, with time as the first axis. In a batch from ``operant.make_multi``, pass a dict of such
            arrays by agent, or one array with an axis of agents after that of the worlds. If the agents take turns,
            one array with the action of whoever is to move works too.
        gamma : float
            The discount factor of the returns.
        record : iterable of str
            The names of fields to record after each step. ``"reward"`` and ``"observations"`` can be recorded too.

        Returns
        -------
        Simulation
            Each world's return, number of steps, end flags and last observation, and the recorded values. These are
            dicts by agent wherever the results of ``step`` are.

        Examples
        --------
        >>> import numpy as np
        >>> import operant
        >>> envs = operant.make("Pendulum-v1", 100, seed=0)
        >>> obs, info = envs.reset()
        >>> result = envs.simulate(np.zeros((30, 100, 1)), gamma=0.99, record=["theta"])
        >>> result.returns.shape, result.recorded["theta"].shape
        ((100,), (30, 100))
        """
        self._backend.check_open(needs_reset=True)
        return simulate(self._backend.engine, actions, gamma, record, self._by_agent)

    def render(self) -> tuple[Any, ...] | None:
        """Return a uint8 image of shape (height, width, 3) for each world, or ``None`` without a ``render_mode``."""
        return None if self.render_mode is None else self._backend.render(range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        """Release the buffers. ``close`` calls this, and a step or a reset then raises ``ClosedError``."""
        if self._backend is not None:
            self._backend.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._backend.name}, num_envs={self.num_envs})"


def make(
    env: EnvLike,
    num_envs: int = 1,
    *,
    seed: Seeds = None,
    threads: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    copy: bool = True,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    obs_spec: ObsSpec | None = None,
    **params: Any,
) -> VectorEnv:
    """Make a batch of worlds of one environment, as a Gymnasium vector environment.

    Parameters
    ----------
    env : str, Kernel class or description
        An id such as ``"CartPole-v1"``, a ``Kernel`` subclass, or a description such as a wrapper or an orbital
        scenario. An id may also be written as for Gymnasium: ``"operant/CartPole-v1"`` or
        ``"operant:operant/CartPole-v1"``. For several agents use ``operant.make_multi``, and for an environment that
        is written in Python use ``operant.emulate``.
    num_envs : int
        The number of worlds. It takes thousands to reach full speed.
    seed : int, or one for each world, optional
        The seed of the first ``reset()``. By default it comes from the operating system.
    threads : int, optional
        The number of threads, which never changes a result. By default it follows from measured step times.
    autoreset_mode : AutoresetMode or str
        What ``step`` does with a world whose episode ends. docs/guides/episode-ends.md helps you choose.

        - ``"SameStep"`` restarts it in that step, and puts its last observation in ``info["final_obs"]``.
        - ``"NextStep"`` restarts it in the next step, which ignores its action and gives it zero reward. That step
          is not a transition, so do not learn from it.
        - ``"Disabled"`` never restarts it. The next ``step`` raises ``ResetNeededError`` unless you reset it first.
    copy : bool
        If true, an array that you receive is never written again. If false, every call overwrites and returns the
        same arrays.
    max_episode_steps : int, optional
        A time limit in place of the environment's own. -1 removes the limit.
    render_mode : None or "rgb_array"
        With ``"rgb_array"``, ``render`` returns images.
    obs_spec : ObsSpec, optional
        The fields to observe, in place of the environment's own observation.
    **params
        The environment's own arguments, which its page in the manual lists. A parameter, such as CartPole's
        ``gravity``, takes one value or an array with one for each world. ``set_params`` changes it later.

    Returns
    -------
    VectorEnv
        The batch. Call its ``reset`` before the first step.

    Raises
    ------
    ConfigError
        If the id or an argument is unknown, or a value is refused. For an unknown argument it is also a ``TypeError``.
    TooLargeError
        If the worlds do not fit in memory.

    Notes
    -----
    **Seeds.** A world's trajectory depends only on its seed, its parameters and its actions. It does not depend on the
    number of threads, the size of the batch, the world's place in it or the CPU. A seed is any integer that fits in
    64 bits, signed or unsigned.

    From one integer, world 0 gets that seed and world ``i`` gets a hash of it and ``i``. Gymnasium gives ``seed + i``
    instead, so that its runs with seeds 0 and 1 share all but one world. For Gymnasium's rule, pass
    ``range(seed, seed + num_envs)``.

    **Threads.** With ``threads=None``, Operant times its own steps and uses more threads only while they save time,
    within the CPU affinity and quota of the process. A batch takes one call at a time, and raises ``BusyError`` if a
    second thread calls it meanwhile.

    A child process made by ``fork`` steps on one thread if the thread that forked had already run OpenMP threads,
    whether Operant's or PyTorch's, because GNU OpenMP would hang there. On Linux, every other child can use threads,
    including those made by ``forkserver`` and ``spawn``.

    Examples
    --------
    >>> import numpy as np
    >>> import operant
    >>> lengths = np.linspace(0.3, 0.9, 1024)
    >>> envs = operant.make("CartPole-v1", num_envs=1024, seed=0, half_length=lengths)
    >>> obs, info = envs.reset()
    >>> obs, reward, terminated, truncated, info = envs.step(obs[:, 2] + obs[:, 3] > 0)
    >>> obs.shape, reward.shape
    ((1024, 4), (1024,))

    A world with the same seed starts the same way in any batch:

    >>> obs, _ = envs.reset(seed=range(7, 7 + 1024))
    >>> alone, _ = operant.make("CartPole-v1", seed=10).reset()
    >>> np.array_equal(alone[0], obs[3])
    True
    """
    return VectorEnv(
        env,
        num_envs,
        seed=seed,
        threads=threads,
        autoreset_mode=autoreset_mode,
        copy=copy,
        max_episode_steps=max_episode_steps,
        render_mode=render_mode,
        obs_spec=obs_spec,
        **params,
    )


def make_vec(env: EnvLike, num_envs: int = 1, **arguments: Any) -> VectorEnv:
    """Call ``operant.make`` with Gymnasium's default of next-step autoreset. ``gym.make_vec`` calls this.

    Parameters
    ----------
    env : str, Kernel class or description
        The environment.
    num_envs : int
        The number of worlds.
    **arguments
        Any other arguments of ``operant.make``, including another ``autoreset_mode``.
    """
    return make(env, num_envs, **{"autoreset_mode": AutoresetMode.NEXT_STEP, **arguments})
