"""The functions that build adapters. Optional libraries are imported only when they are asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from operant._utils.modules import require
from operant.adapters._aec import EmulatedAECEnv, PettingZooAECEnv
from operant.adapters._batches import AnyEnv, batch_of, is_env_fn
from operant.adapters._emulation.env import EmulatedVectorEnv
from operant.adapters._emulation.parallel import EmulatedParallelEnv
from operant.adapters._pettingzoo import PettingZooEnv
from operant.engine.arguments import Seed

if TYPE_CHECKING:
    from operant.adapters._pufferlib import OperantPufferEnv
    from operant.adapters._sb3 import OperantVecEnv


def parallel_env(env: Any, **arguments: Any) -> PettingZooEnv | EmulatedParallelEnv:
    """Make one world as a PettingZoo ``ParallelEnv``.

    Parameters
    ----------
    env : str, Kernel class, description, function or EmulatedVectorEnv
        What ``operant.make_multi`` or ``operant.emulate`` takes, or an emulated batch of one environment. If there is
        only one agent, it is called ``"agent_0"``.
    **arguments
        The other arguments of ``operant.make`` or ``operant.emulate``, except ``num_envs``, ``autoreset_mode`` and
        ``copy``. With ``render_mode="human"``, which needs pygame, each reset and step is shown in a window.

    Returns
    -------
    PettingZooEnv
        The environment. For a Python environment it is a ``ParallelEnv`` with the packed spaces of
        ``operant.emulate``. That one has the Python environment's attributes, and the batch underneath as ``envs``.

    Examples
    --------
    >>> import operant
    >>> env = operant.parallel_env("MPE-SimpleSpread-v4")
    >>> observations, infos = env.reset(seed=0)
    >>> while env.agents:
    ...     actions = {agent: env.action_space(agent).sample() for agent in env.agents}
    ...     observations, rewards, terminated, truncated, infos = env.step(actions)
    >>> truncated
    {'agent_0': True, 'agent_1': True, 'agent_2': True}
    """
    if is_env_fn(env) or isinstance(env, EmulatedVectorEnv):
        return EmulatedParallelEnv(batch_of(env, 1, **arguments))  # type: ignore[arg-type]
    return PettingZooEnv(env, **arguments)


def aec_env(env: Any, **arguments: Any) -> PettingZooAECEnv:
    """Make one world as a PettingZoo ``AECEnv``, in which agents act one at a time.

    Parameters
    ----------
    env : str, Kernel class, description, function or EmulatedVectorEnv
        As in ``operant.parallel_env``.
    **arguments
        As in ``operant.parallel_env``.

    Returns
    -------
    PettingZooAECEnv
        The environment.

    Examples
    --------
    >>> import operant
    >>> env = operant.aec_env("TicTacToe-v3")
    >>> env.reset(seed=0)
    >>> for agent in env.agent_iter():
    ...     observation, reward, terminated, truncated, info = env.last()
    ...     mask = observation["action_mask"]
    ...     env.step(None if terminated or truncated else env.action_space(agent).sample(mask))
    >>> env.agents
    []
    """
    world = parallel_env(env, **arguments)
    return PettingZooAECEnv(world) if isinstance(world, PettingZooEnv) else EmulatedAECEnv(world)


def _require_pufferlib() -> None:
    remedy = "In Operant's repository, run: sh scripts/install-pufferlib.sh"
    require("pufferlib", "puffer_env", remedy)
    import pufferlib

    if not hasattr(pufferlib, "PufferEnv"):
        found = f"the pufferlib in {getattr(pufferlib, '__path__', ['this process'])[0]}"
        if version := getattr(pufferlib, "__version__", None):
            found += f", version {version},"
        raise ImportError(
            f"operant.puffer_env needs PufferLib 3.0, but {found} has no PufferEnv. "
            f"The releases after 3.0 have dropped it. {remedy}",
            name="pufferlib",
        )


def puffer_env(
    env: AnyEnv,
    num_envs: int | None = None,
    *,
    buf: dict[str, Any] | None = None,
    seed: Seed = 0,
    log_interval: int = 64,
    **arguments: Any,
) -> OperantPufferEnv:
    """Make a native ``pufferlib.PufferEnv``, with a row for each agent of each world.

    Every step overwrites the same arrays, as PufferLib requires. A world restarts in the step that ends its episode,
    and PufferLib's interface has no place for its last observation.

    Parameters
    ----------
    env : str, Kernel class, description, function or batch
        As in ``AgentRows``, whose rows and spaces the result has.
    num_envs : int, optional
        The number of worlds, as in ``AgentRows``.
    buf : dict of arrays, optional
        PufferLib's buffers, which its backends pass. A creator that you write yourself must pass on ``buf`` and
        ``seed``.
    seed : int, optional
        Each world's seed is a hash of this one, the seed of the reset and the world's index. The backends pass each
        copy's index here, so no two copies share a random stream.
    log_interval : int
        The number of steps between reports of episode statistics in the infos.
    **arguments
        The other arguments of ``operant.make`` or ``operant.emulate``, except ``autoreset_mode`` and ``copy``.

    Returns
    -------
    pufferlib.PufferEnv
        The environment. Its ``envs`` is the batch underneath, and its ``agents`` lists the agents in the order of their
        rows. Unless the batch is emulated, a pickle or a deep copy continues bit for bit, in buffers of its own.

    Raises
    ------
    ImportError
        If PufferLib is missing, or is a release after 3.0, which has no ``PufferEnv``.

    Notes
    -----
    - A time limit sets ``terminals`` as well as ``truncations``. PufferLib's trainer ignores ``truncations``, and
      would otherwise bootstrap from the next episode.
    - An agent that has left has a zero observation and reward, true in ``terminals`` and false in ``masks``, until its
      world restarts. The trainer still trains on those rows. An agent that waits for its turn takes a step in which
      its action has no effect, so that the learner sees the rewards of the others' moves.
    - A report in the infos is one dict. It has the number of ``episodes``, their mean ``episode_return`` (also for
      each agent) and ``episode_length``, and the mean of each number in their last infos.
    - Bool observations arrive as uint8. Nested observations are packed into flat rows. ``env.unpack(rows)`` gives
      nested views of them, and ``env.emulated`` has their layout for ``pufferlib.pytorch.nativize_dtype``.
    - The trainer clamps rewards to ±1, so scale larger ones, such as those of the orbital games.
    - On the Multiprocessing backend, an exception in a worker hangs the parent. Try a new environment on the Serial
      backend first.
    """
    _require_pufferlib()
    from operant.adapters._pufferlib import OperantPufferEnv

    return OperantPufferEnv(env, num_envs, buf, seed, log_interval, **arguments)


def sb3_env(env: AnyEnv, num_envs: int | None = None, *, action_bound: float = 1.0, **arguments: Any) -> OperantVecEnv:
    """Make a Stable-Baselines3 ``VecEnv``, with a row for each agent of each world.

    A world restarts in the step that ends its episode. The arrays that you receive are never written again, which
    Stable-Baselines3's rollout buffer relies on.

    Parameters
    ----------
    env : str, Kernel class, description, function or batch
        As in ``AgentRows``, whose rows and spaces the result has.
    num_envs : int, optional
        The number of worlds, as in ``AgentRows``.
    action_bound : float
        The algorithms refuse unbounded actions, so an open side of a ``Box`` of actions is closed at this bound.
    **arguments
        The other arguments of ``operant.make`` or ``operant.emulate``, except ``autoreset_mode`` and ``copy``.

    Returns
    -------
    stable_baselines3.common.vec_env.VecEnv
        The environment. Its ``envs`` is the batch underneath, and its ``agents`` lists the agents in the order of their
        rows. Unless the batch is emulated, a pickle or a deep copy continues bit for bit.

    Notes
    -----
    - Every info has ``"TimeLimit.truncated"``. When a row's episode ends, its info also has
      ``"terminal_observation"``, and ``"episode"`` with ``r``, ``l`` and ``t``. So you need no ``VecMonitor``. An
      emulated environment with its own ``Monitor`` keeps the statistics of that one.
    - ``seed(s)`` and ``set_options`` apply to the next ``reset``. World ``i`` gets the seed ``s + i`` and the options
      of row ``i``.
    - Nested observations become one flat ``Dict`` with keys such as ``"arm/angle"``, for ``MultiInputPolicy``.
    - If an agent leaves before the others, its episode ends there. The steps until its world restarts count as one
      more episode, with zero observations and rewards and no ``"episode"`` key. An agent that waits for its turn takes
      a step in which its action has no effect, so that the learner sees the rewards of the others' moves.
    - ``get_attr`` and ``set_attr`` reach each world's fields, parameters and other attributes. ``env_method`` takes
      ``render``, ``set_params``, any method that the kernel exposes, and ``action_masks`` if the environment has a
      mask. For an emulated environment, they reach its own attributes and methods.
    """
    require("stable_baselines3", "sb3_env", "Run: pip install stable-baselines3")
    from operant.adapters._sb3 import OperantVecEnv

    return OperantVecEnv(env, num_envs, action_bound, **arguments)
