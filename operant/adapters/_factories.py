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
    """One world as a PettingZoo ``ParallelEnv``. An environment with a single agent calls it ``agent_0``.

    ``env`` is what ``make`` or ``emulate`` takes, or an emulated batch of one.
    """
    if is_env_fn(env) or isinstance(env, EmulatedVectorEnv):
        return EmulatedParallelEnv(batch_of(env, 1, **arguments))  # type: ignore[arg-type]
    return PettingZooEnv(env, **arguments)


def aec_env(env: Any, **arguments: Any) -> PettingZooAECEnv:
    """One world as a PettingZoo ``AECEnv``, with the arguments of ``parallel_env``.

    A kernel that declares ``turns`` says whose move it is. Other agents are asked in order, and move together.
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
    """Any environment as a native ``pufferlib.PufferEnv``, with a row for each agent of each world.

    ``functools.partial(operant.puffer_env, env, num_envs)`` is a creator for ``pufferlib.vector.make``.

    Parameters
    ----------
    env, num_envs, **arguments
        As for ``AgentRows``.
    buf : dict of arrays, optional
        PufferLib's buffers, which its backends pass.
    seed : int, optional
        Hashed with the seed of each ``reset``. The backends pass each copy's index, so no two share a stream.
    log_interval : int
        Steps between reports of episode statistics in the infos.
    """
    _require_pufferlib()
    from operant.adapters._pufferlib import OperantPufferEnv

    return OperantPufferEnv(env, num_envs, buf, seed, log_interval, **arguments)


def sb3_env(env: AnyEnv, num_envs: int | None = None, *, action_bound: float = 1.0, **arguments: Any) -> OperantVecEnv:
    """Any environment as a Stable-Baselines3 ``VecEnv``, with a row for each agent of each world.

    Parameters
    ----------
    env, num_envs, **arguments
        As for ``AgentRows``.
    action_bound : float
        Stands in for an infinite bound of a Box of actions, which the algorithms refuse.
    """
    require("stable_baselines3", "sb3_env", "Run: pip install stable-baselines3")
    from operant.adapters._sb3 import OperantVecEnv

    return OperantVecEnv(env, num_envs, action_bound, **arguments)
