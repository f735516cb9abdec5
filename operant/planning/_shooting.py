"""Planners that play many sampled sequences of actions, and fit their plan to the best."""

from __future__ import annotations

import abc
import copy
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.machine import usable_memory
from operant._utils.trees import tree_map
from operant._utils.validation import Integer, Real, real_array
from operant.engine import ArgumentError, BatchedEngine, ConfigError, StepError, TooLargeError
from operant.engine.arguments import Seed
from operant.engine.internal import Layout, Mode, Observer, Outputs, Scheduler, scheduler_of
from operant.planning._planner import FIX_OTHER_AGENTS, Keys, Planner, Value, Worlds, step_error
from operant.planning._plans import BoxPlans, ChoicePlans, Plans, plans_for
from operant.planning._samplers import exponential_weights, split_keys

MAX_HORIZON, MAX_SAMPLES, MAX_ITERATIONS = 10**5, 2**24, 10**4
_COPIES_PER_THREAD = 4096  # enough to hide the cost of a call


class _Workspace:
    """What goes with one batch of copies."""

    def __init__(self, scheduler: Scheduler, form: BoxPlans | ChoicePlans, horizon: int, samples: int) -> None:
        self.scheduler, self.observer = scheduler, Observer(scheduler)
        self.sampler = form.sampler(scheduler.layout, horizon, samples)
        self.outputs = Outputs(scheduler.layout, {}, steps=horizon)


class ShootingPlanner(Planner):
    """The base of ``MPPI`` and ``CEM``, which differ only in how they fit a plan to its samples."""

    def __init__(
        self,
        env: object,
        horizon: int,
        samples: int,
        iterations: int,
        noise: ArrayLike | None,
        max_norm: float | None,
        gamma: float,
        value: Value | None,
        seed: Seed,
        threads: int | None,
        params: dict[str, Any],
    ) -> None:
        self._horizon = Integer(1, MAX_HORIZON).check(horizon, "horizon", ConfigError)
        self._samples = Integer(1, MAX_SAMPLES).check(samples, "samples", ConfigError)
        self._iterations = Integer(1, MAX_ITERATIONS).check(iterations, "iterations", ConfigError)
        super().__init__(env, gamma=gamma, value=value, seed=seed, threads=threads, **params)
        layout = self._target.layout
        self._noise, self._max_norm = copy.deepcopy(noise), max_norm
        self._form = self._form_for(layout)
        action_bytes = layout.actions[layout.agents[0]].bytes_per_world
        needed = self._samples * (layout.bytes_per_world + self._horizon * action_bytes)
        if needed > (usable := usable_memory()):  # found out before the copies are built, which would take seconds
            raise TooLargeError(
                f"{self._samples:,} samples of {self._horizon:,} steps need {needed / 2**30:,.1f} GiB, "
                f"but this process may use {usable / 2**30:,.1f} GiB. Use fewer samples or a shorter horizon."
            )
        self._workspace: _Workspace | None = None
        # Each world's last plan, and the tick at which it was made, or -1.
        self._plans: Plans = np.zeros((0, self._horizon, len(self._form.blank)))
        self._ticks = np.zeros(0, np.int64)

    def _form_for(self, layout: Layout) -> BoxPlans | ChoicePlans:
        if len(layout.agents) > 1:
            remedy = "Use MCTS." if layout.turns else FIX_OTHER_AGENTS
            raise ConfigError(
                f"{type(self).__name__} plans for one agent, but {layout.name} has {list(layout.agents)}. {remedy}"
            )
        return plans_for(layout.action_spaces[layout.agents[0]], self._noise, self._max_norm)

    @property
    def horizon(self) -> int:
        """The number of steps in a plan."""
        return self._horizon

    @property
    def samples(self) -> int:
        """The number of action sequences that are played for each world in each iteration."""
        return self._samples

    @property
    def plans(self) -> NDArray[np.float64]:
        """A copy of each world's last plan, as a float64 array of shape (worlds, horizon, ...).

        For a ``Box``, each step holds the mean action. For discrete actions it holds the probability of each choice,
        with the components' choices one after another. Step 0 gave the action that ``plan`` last returned.
        """
        return self._plans.reshape(len(self._plans), self._horizon, *self._form.shape).copy()

    def improve(self, envs: object, plans: ArrayLike, worlds: ArrayLike | None = None) -> NDArray[np.float64]:
        """Improve plans that you keep yourself, by as much as one call to ``plan`` would.

        Use it to start from a guess of your own, or to get whole sequences of actions. The planner's own ``plans`` are
        neither used nor changed.

        Parameters
        ----------
        envs : vector environment, single environment or BatchedEngine
            The worlds to plan for.
        plans : array, shape (worlds, horizon, ...)
            The plans to start from, in the form of the attribute ``plans``.
        worlds : array of indices or boolean mask, optional
            The worlds that the plans are for. The default is all.

        Returns
        -------
        float64 array
            The improved plans, in a new array of the same shape.
        """

        def work(engine: BatchedEngine, chosen: Worlds, keys: Keys) -> Plans:
            given, shape = real_array(plans, "plans", ArgumentError), (len(chosen), self._horizon, *self._form.shape)
            if given.shape != shape:
                raise ArgumentError(f"plans must have shape {shape}, but has {given.shape}")
            flat = given.astype(np.float64).reshape(len(chosen), self._horizon, len(self._form.blank))
            self._form.check(flat)
            return self._improve(engine, chosen, keys, flat).reshape(shape)

        return self._call(envs, worlds, work)

    def _bind(self, layout: Layout) -> None:
        form = self._form_for(layout)
        if form.shape != self._form.shape:
            self._plans, self._ticks = np.zeros((0, self._horizon, len(form.blank))), self._ticks[:0]
        self._form, self._workspace = form, None

    def _forget(self, worlds: Worlds | None) -> None:
        if worlds is None:
            self._ticks.fill(-1)
        else:
            self._ticks[worlds[worlds < len(self._ticks)]] = -1

    def _plan(self, engine: BatchedEngine, worlds: Worlds, keys: Keys) -> NDArray[Any]:
        if len(self._ticks) != engine.num_worlds:
            self._plans = np.tile(self._form.blank, (engine.num_worlds, self._horizon, 1))
            self._ticks = np.full(engine.num_worlds, -1)
        ticks = scheduler_of(engine).ticks()[worlds]
        plans = self._improve(engine, worlds, keys, self._warm_starts(worlds, ticks))
        self._plans[worlds], self._ticks[worlds] = plans, ticks
        return self._form.first_actions(plans)

    def _warm_starts(self, worlds: Worlds, ticks: NDArray[np.int64]) -> Plans:
        """The last plans, less the steps that have been taken since. A world whose tick has not risen starts afresh."""
        last = self._ticks[worlds]
        taken = np.where((last >= 0) & (ticks > last), ticks - last, self._horizon)
        rows = taken[:, None] + np.arange(self._horizon)
        kept = self._plans[worlds[:, None], np.minimum(rows, self._horizon - 1)]
        kept[rows >= self._horizon] = self._form.blank
        return kept

    def _improve(self, engine: BatchedEngine, worlds: Worlds, keys: Keys, plans: Plans) -> Plans:
        """Improve ``plans`` in place, for as many worlds at a time as its copies have room for."""
        room = max(1, self._max_threads * _COPIES_PER_THREAD // self._samples)
        room = min(room, engine.num_worlds)
        copies = self._copies(room * self._samples)
        if self._workspace is None or self._workspace.scheduler is not scheduler_of(copies):
            self._workspace = _Workspace(scheduler_of(copies), self._form, self._horizon, self._samples)
        workspace = self._workspace
        for start in range(0, len(worlds), room):
            group = slice(start, start + room)
            chosen = worlds[group]
            self._form.load(workspace.sampler, plans[group])
            for iteration in range(self._iterations):
                seeds = split_keys(keys[group], iteration * self._samples, self._samples)
                self._fill(copies, engine, chosen, seeds)
                self._fit(workspace.sampler, self._play(workspace, chosen))
            plans[group] = workspace.sampler.plans[: len(chosen)]
        return plans

    def _fill(self, copies: BatchedEngine, engine: BatchedEngine, worlds: Worlds, seeds: Keys) -> None:
        src = int(worlds[0]) if len(worlds) == 1 else np.repeat(worlds, self._samples)
        if len(seeds) == copies.num_worlds:
            copies.copy_worlds(engine, src, seed=seeds)
            return
        copies.copy_worlds(engine, src, np.arange(len(seeds)), seeds)
        with scheduler_of(copies):
            scheduler_of(copies).halt(np.arange(copies.num_worlds) >= len(seeds))

    def _play(self, workspace: _Workspace, worlds: Worlds) -> NDArray[np.float64]:
        """Each sample's return, [world, sample]. It is -inf for one that failed, or has no finite return."""
        scheduler, failure = workspace.scheduler, None
        workspace.sampler.active = count = len(worlds) * self._samples
        with scheduler:
            returns = scheduler.run_ahead(workspace.sampler, workspace.outputs, Mode.HOLD, self._gamma)[0]
            try:
                scheduler.raise_failures(None)
            except StepError as error:
                failure, returns[list(error.worlds)] = error, -np.inf
            if self._value is not None:
                going_on = (scheduler.layout.internals["ended"].view == 0) & (returns > -np.inf)
                observations = workspace.observer.observe()[scheduler.layout.agents[0]]
        if self._value is not None and self._gamma and going_on.any():
            values = self._values(tree_map(lambda rows: rows[going_on], observations))
            returns[going_on] += math.prod([self._gamma] * self._horizon) * values
        returns = returns[:count].reshape(len(worlds), self._samples)
        if np.count_nonzero(usable := np.isfinite(returns)) < count:
            if not usable.any(axis=1).all():
                raise self._nothing_usable(int(worlds[usable.any(axis=1).argmin()]), failure) from failure
            returns[~usable] = -np.inf
        return returns

    def _nothing_usable(self, world: int, failure: StepError | None) -> StepError:
        reason = "none has a finite return" if failure is None else f"in the planner's copies, {failure}"
        return step_error(f"{type(self).__name__} can use none of its samples for world {world}: {reason}", world)

    @abc.abstractmethod
    def _fit(self, sampler: Any, returns: NDArray[np.float64]) -> None:
        """Fit the sampler's plans to its samples."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_workspace": None}


class MPPI(ShootingPlanner):
    """Model predictive path integral control (Williams and others, 2017), a planner for one agent.

    It keeps a plan for each world. Each call to ``plan`` plays ``samples`` noisy versions of that plan, takes their
    weighted mean as the new plan, and returns its first action. The actions may be ``Box``, ``Discrete``,
    ``MultiDiscrete`` or ``MultiBinary``, with up to 65,536 discrete choices at a step. ``operant.planning.Planner``
    describes the methods ``plan`` and ``reset``, and says more about the arguments that all planners share.

    Parameters
    ----------
    env : str, Kernel class, description or environment
        The environment to plan for.
    horizon : int
        The number of steps in a plan, up to 100,000.
    samples : int
        The number of action sequences to play for each world in each iteration, up to 2²⁴.
    temperature : float
        A sample's weight is proportional to ``exp(return / (temperature * std))``, where ``std`` is the standard
        deviation of the samples' returns. The lower it is, the more the best sample counts. Raise it if the rewards
        are noisy.
    noise : float or array, optional
        For a ``Box``, the standard deviation of each component: by default 3/8 of its width, or 0.75 if it has no
        bounds. Samples are always clipped to the ``Box``. For discrete actions, the share of the probability that is
        spread evenly over the choices: by default 0.3.
    iterations : int
        How many times to sample and fit in one call, up to 10,000.
    max_norm : float, optional
        The greatest Euclidean length of a continuous action, along its last axis.
    value : Policy or function, optional
        An estimate of the return after a sample's last step. A value of ``-inf`` rules the sample out.
    gamma : float
        The discount.
    seed : int, optional
        The seed of the planner's random numbers.
    threads : int, optional
        The threads that step the planner's copies.
    **params
        Arguments of the environment.

    Raises
    ------
    ConfigError
        If the environment has several agents or is emulated, or a setting is out of range.
    TooLargeError
        If the samples would not fit in memory.

    Notes
    -----
    If a world's step count has risen since the last call, planning starts from the rest of its last plan, and otherwise
    it starts afresh. So a new episode needs no ``reset``, but call it if you replace a world by one that is further on.

    A sample that fails, or whose return is not finite, has no weight. If no sample is left, ``plan`` raises
    ``StepError``.

    A sample is a fixed sequence of actions, so this planner undervalues a move that pays only if later moves respond to
    chance. ``operant.planning.MCTS`` does not.

    Examples
    --------
    >>> import operant
    >>> from operant.planning import MPPI
    >>> envs = operant.make("Pendulum-v1", 4, seed=0)
    >>> observations, info = envs.reset()
    >>> planner = MPPI("Pendulum-v1", samples=256, seed=0)
    >>> for _ in range(100):
    ...     observations, *_ = envs.step(planner.plan(envs))
    >>> bool((observations[:, 0] > 0.9).all())  # every pendulum is upright
    True

    A value function lets a short horizon see further:

    >>> short = MPPI(envs, horizon=5, value=lambda obs: 20 * obs[:, 0], gamma=0.99, seed=0)
    >>> short.plan(envs).shape
    (4, 1)
    """

    def __init__(
        self,
        env: object,
        *,
        horizon: int = 30,
        samples: int = 1024,
        temperature: float = 0.05,
        noise: ArrayLike | None = None,
        iterations: int = 1,
        max_norm: float | None = None,
        gamma: float = 1.0,
        value: Value | None = None,
        seed: Seed = None,
        threads: int | None = None,
        **params: Any,
    ) -> None:
        self._temperature = Real(positive=True).check(temperature, "temperature", ConfigError)
        super().__init__(env, horizon, samples, iterations, noise, max_norm, gamma, value, seed, threads, params)

    def _fit(self, sampler: Any, returns: NDArray[np.float64]) -> None:
        sampler.fit(exponential_weights(returns, self._temperature), False)


class CEM(ShootingPlanner):
    """The cross-entropy method (Rubinstein, 1999), a planner for one agent.

    In each iteration it plays ``samples`` action sequences, and fits its plan and its noise to the best few. It takes
    ``elites`` in place of ``temperature``. Its other arguments, limits, attributes and methods are those of
    ``operant.planning.MPPI``. For a ``Box``, ``noise`` is what each call's first iteration starts from.

    Parameters
    ----------
    elites : int, optional
        How many of the best samples give the new mean and standard deviation. The default is a tenth of ``samples``.
        Samples that tie for the last place are left out if they would exceed this number, unless none is better.

    Examples
    --------
    >>> import numpy as np
    >>> import operant
    >>> from operant.planning import CEM
    >>> envs = operant.make("Pendulum-v1", 4, seed=0)
    >>> observations, info = envs.reset()
    >>> planner = CEM(envs, horizon=20, seed=0)
    >>> planner.plan(envs).shape
    (4, 1)
    >>> planner.improve(envs, np.zeros((4, 20, 1))).shape
    (4, 20, 1)
    """

    def __init__(
        self,
        env: object,
        *,
        horizon: int = 30,
        samples: int = 512,
        elites: int | None = None,
        noise: ArrayLike | None = None,
        iterations: int = 4,
        max_norm: float | None = None,
        gamma: float = 1.0,
        value: Value | None = None,
        seed: Seed = None,
        threads: int | None = None,
        **params: Any,
    ) -> None:
        super().__init__(env, horizon, samples, iterations, noise, max_norm, gamma, value, seed, threads, params)
        self._elites = -(-self._samples // 10)
        if elites is not None:
            self._elites = Integer(1, self._samples).check(elites, "elites", ConfigError)

    def _fit(self, sampler: Any, returns: NDArray[np.float64]) -> None:
        least = np.partition(returns, -self._elites, axis=1)[:, -self._elites, None]
        better, level = returns > least, (returns >= least) & (returns > -np.inf)
        # Where rewards are sparse most samples tie, and would drown the few that are better.
        too_many = level.sum(axis=1, keepdims=True) > self._elites
        chosen = np.where(too_many & better.any(axis=1, keepdims=True), better, level)
        sampler.fit(chosen / chosen.sum(axis=1, keepdims=True), True)
