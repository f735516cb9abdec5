"""What all planners share: their copies, their random numbers, and the value at a horizon."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.hashing import splitmix
from operant._utils.signatures import signature_of
from operant._utils.trees import leaves
from operant._utils.validation import Integer, OrNone, Real, check_elements, must_be, real_array
from operant.engine import ArgumentError, BatchedEngine, BusyError, ConfigError, StepError
from operant.engine.arguments import Seed, Seeds, seed_bits, world_indices, world_seeds
from operant.engine.internal import Layout, default_threads, engine_like, scheduler_of
from operant.planning._samplers import next_keys, split_keys
from operant.planning._target import Target
from operant.vector import MultiAgentVectorEnv
from operant.vector.internal import EngineEnv, engine_of

Worlds = NDArray[np.intp]
Keys = NDArray[np.uint64]

_SEED_STREAM = 7  # the output of a seed's SplitMix generator that planners use. The engine uses earlier ones.
_ONE = np.ones((), np.uint64)  # NumPy adds this much faster than a scalar
_WRAPPERS = gymnasium.Wrapper, gymnasium.vector.VectorWrapper
_MAX_CACHED = 4  # batches of copies
MAX_VALUE = 1e100  # so that sums, and the squares in a deviation, cannot overflow
FIX_OTHER_AGENTS = "Use a single-agent version of it, in which the other agents follow fixed policies."


@runtime_checkable
class Critic(Protocol):
    """Such as a ``Policy``."""

    def value(self, observations: Any) -> Any: ...


Value = Critic | Callable[[Any], ArrayLike]


def step_error(message: str, world: int) -> StepError:
    """A failure that names the caller's world, and not the copies in which it happened."""
    error = StepError(message)
    error.worlds = (world,)
    return error


def _needs_state(value: Value | None) -> bool:
    """Whether it is a ``Policy`` with memory, or a method of one."""
    owner = getattr(value, "__self__", value)
    if not isinstance(owner, Critic) or getattr(owner, "memory", None) is not True:
        return False
    return "state" in signature_of(owner.value).parameters


class Planner(abc.ABC):
    """The base class of ``MPPI``, ``CEM`` and ``MCTS``, with the arguments and methods that they share.

    A planner needs no training. It copies a world, plays many futures in the copies, and picks the action that did
    best. It needs a native environment, since the state of an emulated one cannot be copied. A planner is also a model
    for ``operant.run``.

    Parameters
    ----------
    env : str, Kernel class, description or environment
        What to plan for: anything that ``operant.make`` takes, or a batch that you have made. The copies take their
        rules and parameters from the worlds that are passed to ``plan``.
    gamma : float
        The discount, from 0 to 1.
    value : Policy or function, optional
        An estimate of the return still to come after a simulation's last step, which is added unless the episode has
        ended. Of a ``Policy``, the value head is used. A function takes a batch of observations and returns a number
        for each. A policy with memory is refused, since a planner does not know an episode's earlier observations.
    seed : int, optional
        The seed of the planner's random numbers. A world's actions follow from this seed, the world's index and its
        own history, and never depend on the other worlds. By default a seed is drawn at random.
    threads : int, optional
        The threads that step the copies, up to 256. They never change an action.
    **params
        Arguments of the environment, as in ``operant.make``. ``plan`` then refuses worlds that have other values for
        them. They cannot be given together with a batch.

    Notes
    -----
    **What a planner knows.** Every copy gets new random numbers, so a planner cannot foresee a draw. It does see the
    whole present state, such as the cells behind a wall in MiniGrid. A generator that Python code keeps for itself is
    not renewed, so an orbital opponent that is written in Python should draw from the ``seed`` that it is given.

    **Masks and wrappers.** A planner obeys action masks. It plans with the kernel's own rewards:
    ``operant.wrappers.Normalize`` is frozen in the copies and does not scale them. Gymnasium's wrappers are ignored,
    except that one which changes actions is refused.

    **Sparse rewards.** No planner finds a reward that none of its simulations reaches. Give it a longer horizon, more
    samples or a ``value``.
    """

    def __init__(
        self, env: object, *, gamma: float, value: Value | None, seed: Seed, threads: int | None, **params: Any
    ) -> None:
        self._gamma = Real(0, 1).check(gamma, "gamma", ConfigError)
        self._threads = OrNone(Integer(1, 256)).check(threads, "threads", ConfigError)
        self._max_threads = 1  # known once it has worlds. Asking the system takes longer than a small plan.
        self._seed = seed_bits(seed)
        if not (value is None or isinstance(value, Critic) or callable(value)):
            raise ConfigError(must_be("value", "a Policy, or a function of a batch of observations", value))
        if _needs_state(value):
            raise ConfigError(
                "value must be a Policy without memory, since a planner does not know the earlier observations of "
                "an episode, but this one has memory"
            )
        self._value = value
        self._target = Target(env, params, type(self).__name__)
        if not self._target.layout.action_spaces:
            raise ConfigError(f"{type(self).__name__} plans actions, but {self._target.layout.name} takes none")
        # For each world of the batch that it plans for: a seed, and the plans that have been made from it.
        self._seeds, self._counts = np.zeros(0, np.uint64), np.zeros(0, np.uint64)
        self._source: BatchedEngine | None = None  # during a call
        self._source_layout: Layout | None = None
        self._engines: dict[int, BatchedEngine] = {}

    @property
    def gamma(self) -> float:
        """The discount."""
        return self._gamma

    def plan(self, envs: object, worlds: ArrayLike | None = None) -> Any:
        """Choose an action for each world of ``envs``, and leave the worlds as they are.

        Parameters
        ----------
        envs : vector environment, single environment or BatchedEngine
            The worlds to plan for, which must have been reset. They may differ from each other in their parameters, but
            not in how they were built, as different lattices do.
        worlds : array of indices or boolean mask, optional
            Plan only for these worlds, and return only their actions.

        Returns
        -------
        array or dict
            The actions, in the form that the environment's ``step`` or the engine's ``step_all`` takes. A single
            environment gets one action. A batch of games gets one array, with the action of the player to move in each.

        Raises
        ------
        ArgumentError
            If the worlds are of another environment, or differ in an argument that the planner was given.
        BusyError
            If another call is still running on this planner. Give each thread a planner of its own.
        StepError
            If the simulations of a world fail, or their returns are not finite.
        """
        actions = self._call(envs, worlds, self._plan)
        inner, layout = getattr(envs, "unwrapped", envs), self._source_layout
        assert layout is not None
        if isinstance(inner, MultiAgentVectorEnv) and layout.turns is None:
            return {layout.agents[0]: actions}
        if isinstance(inner, BatchedEngine) or hasattr(inner, "num_envs") or worlds is not None:
            return actions
        if isinstance(inner, EngineEnv) and not isinstance(inner, gymnasium.Env):  # PettingZoo's parallel interface
            return {layout.agents[0 if layout.turns is None else layout.turns.view[0]]: actions[0]}
        return actions[0]

    def reset(self, worlds: ArrayLike | None = None, seed: Seeds = None) -> None:
        """Forget earlier plans, so that the next call to ``plan`` starts afresh.

        Parameters
        ----------
        worlds : array of indices or boolean mask, optional
            The worlds whose plans to forget. The default is all.
        seed : int or array of int, optional
            Also restart those worlds' random numbers, from one seed or from one for each world.
        """
        if worlds is None and type(seed) is np.ndarray and seed.shape == self._seeds.shape:  # as before each plan
            bits = seed.astype(np.uint64) if seed.dtype == np.uint64 else world_seeds(seed, len(seed))[0]
            self._seeds = split_keys(bits, _SEED_STREAM, 1)
            self._counts.fill(0)
            self._forget(None)
            return
        if worlds is None and seed is not None and np.ndim(seed) == 0:  # type: ignore[arg-type]
            self._seed = seed_bits(seed[()] if isinstance(seed, np.ndarray) else seed)
            self._seeds, self._counts = self._seeds[:0], self._counts[:0]
            self._forget(None)
            return
        if worlds is None:
            chosen = np.arange(len(self._seeds) if seed is None else np.size(seed))  # type: ignore[arg-type]
        else:
            given = real_array(worlds, "worlds", ArgumentError)
            chosen = world_indices(given, given.size if given.dtype == bool else 2**31, "worlds")
        if seed is not None and len(chosen):
            seeds, _ = world_seeds(seed, len(chosen))
            self._make_room(int(chosen.max()) + 1)
            self._seeds[chosen], self._counts[chosen] = splitmix(seeds, _SEED_STREAM), 0
        self._forget(chosen)

    def _call(self, envs: object, worlds: ArrayLike | None, work: Callable[..., NDArray[Any]]) -> NDArray[Any]:
        """``work(engine, worlds, keys)``, with checked arguments and a new random key for each world."""
        engine = engine_of(envs, type(self).__name__)
        _refuse_action_wrappers(envs)
        if self._source is not None:
            raise BusyError(
                f"another call is still running on this {type(self).__name__}. Give each thread its own, or take "
                "turns; value must not call its planner."
            )
        self._source = engine
        try:
            if (layout := scheduler_of(engine).layout) is not self._source_layout:
                self._target.check(engine)
                self._bind(layout)
                self._source_layout, self._engines = layout, {}
                self._max_threads = self._threads or default_threads()
            count = engine.num_worlds
            chosen = np.arange(count) if worlds is None else world_indices(worlds, count, "worlds")
            self._make_room(count)
            result = work(engine, chosen, next_keys(self._seeds, self._counts, chosen))
            self._counts[chosen] = self._counts[chosen] + _ONE
        finally:
            self._source = None
        return result

    def _make_room(self, count: int) -> None:
        if (known := len(self._seeds)) < count:
            seeds = splitmix(world_seeds(self._seed, count)[0][known:], _SEED_STREAM)
            self._seeds = np.concatenate([self._seeds, seeds])
            self._counts = np.concatenate([self._counts, np.zeros(count - known, np.uint64)])

    @abc.abstractmethod
    def _plan(self, engine: BatchedEngine, worlds: Worlds, keys: Keys) -> NDArray[Any]:
        """The actions of these worlds, of which there may be none."""

    def _bind(self, layout: Layout) -> None:  # noqa: B027
        """Prepare for a batch other than the last, whose spaces may differ with its arguments."""

    def _forget(self, worlds: Worlds | None) -> None:  # noqa: B027
        """Drop what is kept for these worlds, which may be more than it has seen, or for all."""

    def _copies(self, count: int) -> BatchedEngine:
        """Room for copies of the present call's worlds. Under ``Normalize`` it has their statistics, frozen."""
        assert self._source is not None
        if count not in self._engines:
            if len(self._engines) == _MAX_CACHED:
                del self._engines[next(iter(self._engines))]
            self._engines[count] = engine_like(self._source, count, self._threads)
        copies = self._engines[count]
        ours, theirs = scheduler_of(copies), scheduler_of(self._source)
        if ours.layout.wrapping.batch_state:
            with ours, theirs:
                for name, field in ours.layout.wrapping.batch_state.items():
                    field.view[...] = theirs.layout.wrapping.batch_state[name].view
                ours.layout.wrapping.start_scoring()
                ours.refresh(True)
        return copies

    def _values(self, observations: Any) -> NDArray[np.float64]:
        """What ``value`` makes of a batch of one agent's observations."""
        assert self._value is not None
        count = len(leaves(observations)[0])
        given = self._value.value(observations) if isinstance(self._value, Critic) else self._value(observations)
        values = real_array(given, "the result of value", ArgumentError)
        if values.shape not in ((count,), (count, 1)):
            raise ArgumentError(f"value must give a number for each of {count} observations, but gave {values.shape}")
        check_elements(values < np.inf, values, "value(observations)", "a number below infinity", ArgumentError)
        values = values.reshape(-1).astype(np.float64)
        return np.clip(values, -MAX_VALUE, MAX_VALUE, out=values, where=values > -np.inf)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None, "_source_layout": None, "_engines": {}}


def _refuse_action_wrappers(envs: object) -> None:
    while isinstance(envs, _WRAPPERS):
        if isinstance(envs, gymnasium.ActionWrapper | gymnasium.vector.VectorActionWrapper):
            raise ArgumentError(
                f"a planner gives the kernel's own actions, but {type(envs).__name__} would change them. "
                "Plan for envs.unwrapped, and step that."
            )
        envs = envs.env
