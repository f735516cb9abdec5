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
    """Many worlds behind Gymnasium's vector interface. ``operant.make`` builds one.

    Its fields and parameters are attributes too, as arrays with a row for each world.

    Attributes
    ----------
    engine : BatchedEngine
        The worlds underneath, for fields and snapshots.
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
        """The count, mean return and mean length of the episodes that ended since the last call."""
        return self.engine.episode_stats()

    def set_params(self, mask: Any = None, **values: Any) -> None:
        """Change parameters, each to one value or one for each world, in the worlds of ``mask`` or in all."""
        self._backend.check_open()
        self.engine.set_params(mask, **values)

    def copy_worlds(
        self,
        source: object = None,
        src: ArrayLike | EllipsisType = ...,
        dst: ArrayLike | None = None,
        seed: Seeds = None,
    ) -> None:
        """Make the worlds in ``dst``, or all, copies of the worlds ``src`` of ``source``, or of this batch.

        ``BatchedEngine.copy_worlds`` describes the arguments. Copying into all worlds serves as the first reset.
        """
        is_first = source is not None and not scheduler_of(self._backend.engine).started
        fills_all = is_first and (dst is None or len(world_indices(dst, self.num_envs, "dst")) == self.num_envs)
        self._backend.check_open(needs_reset=not fills_all)
        self._backend.engine.copy_worlds(None if source is None else engine_of(source, "copy_worlds"), src, dst, seed)

    def simulate(self, actions: Any, gamma: float = 1.0, record: Iterable[str] = ()) -> Simulation:
        """Take ``step_no_reset`` for each of ``actions``, whose axes are time and world, in one call.

        ``BatchedEngine.simulate`` describes the arguments.
        """
        self._backend.check_open(needs_reset=True)
        return simulate(self._backend.engine, actions, gamma, record, self._by_agent)

    def render(self) -> tuple[Any, ...] | None:
        """One frame for each world, if ``render_mode`` is ``"rgb_array"``."""
        return None if self.render_mode is None else self._backend.render(range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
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
    """Make a vector environment.

    Parameters
    ----------
    env : str, Kernel class or description
    num_envs : int
    seed : int, or one for each world, optional
        Used by the first ``reset()``. From one integer, world 0 gets it and the others a hash.
    threads : int, optional
        By default it is chosen from measured step times. It never changes a result.
    autoreset_mode : AutoresetMode or str
        What ``step`` does with a world that ends: ``"SameStep"``, ``"NextStep"`` or ``"Disabled"``.
    copy : bool
        If false, every call returns the same arrays, overwritten.
    max_episode_steps : int, optional
        Replaces the environment's time limit; -1 removes it.
    render_mode : None or "rgb_array"
    obs_spec : ObsSpec, optional
        Fields to observe, in place of the environment's own observation.
    **params
        The environment's arguments. A parameter is one value, or an array with one for each world.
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
    """The entry point of ``gym.make_vec``: ``make``, with Gymnasium's default of next-step autoreset."""
    return make(env, num_envs, **{"autoreset_mode": AutoresetMode.NEXT_STEP, **arguments})
