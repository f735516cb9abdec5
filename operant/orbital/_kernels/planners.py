"""Policies that choose by simulating, with the planners of ``operant.planning``."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property, partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from operant._utils.hashing import splitmix
from operant._utils.validation import Choice, must_be
from operant.engine import ArgumentError, BatchedEngine, ConfigError, TooLargeError, is_batched
from operant.engine.errors import too_large
from operant.orbital._kernels.actor import Playable
from operant.orbital._kernels.calling import Seeds, batch_of
from operant.orbital._kernels.model import Model
from operant.orbital._kernels.packing import Packing
from operant.orbital._kernels.roots import Roots, Template, View
from operant.orbital._kernels.scripted import bind_policy, checked_grid, fitted_grid
from operant.orbital._kernels.telemetry import readings_for
from operant.orbital._scenario.channels import flatten_observations
from operant.orbital._scenario.checks import (
    Array,
    Batch,
    Rule,
    batch_shape,
    number,
    require,
    require_function,
    shaped,
)
from operant.orbital._scenario.frames import state_vector
from operant.orbital._scenario.marks import built_in
from operant.orbital._scenario.records import SIDES, Command, EnvState, Side, batch_of_state, side_of
from operant.orbital._scenario.scenario import Scenario
from operant.planning import MCTS, MPPI

MAX_JOINT_ACTIONS = 2**20
MAX_DEPTH = 10**6
MAX_BURN = 1e30  # in a plan or its noise, as for `MPPI`
MAX_IDLE_PLANNERS = 4  # for each policy, so that a few batch sizes can take turns

_Search = TypeVar("_Search", MPPI, MCTS)
ValueFn = Callable[[Array], Any]


class _Adapter(Protocol):
    """A ``POMDPAdapter``, whose module imports the policies."""

    env: Any
    action_repeat: int
    _discount: float

    @property
    def _packing(self) -> Packing: ...
    def discount(self) -> float: ...


@dataclass(frozen=True, eq=False)
class _Planning(Playable, Generic[_Search]):
    """What the two planners share: their model of the game, and how a view becomes the worlds to plan from."""

    env_model: _Adapter
    side: Side
    _: KW_ONLY
    n_vehicles: Any = None  # these two are filled in
    command_cls: Any = None
    coordination: str = "joint"
    teammate_model: Any = None
    model_view_fn: Callable[..., Any] = flatten_observations

    def __post_init__(self) -> None:
        if not isinstance(getattr(self.env_model, "_packing", None), Packing):
            raise ConfigError(must_be(self._name("env_model"), "a POMDPAdapter", self.env_model))
        super().__post_init__()
        self._set("side", side_of(self.side, self._name("side")))
        Choice(("joint", "independent"), exact=True).check(self.coordination, self._name("coordination"), ConfigError)
        count = self._config.n_vehicles.get(self.side)
        for name, value in ("n_vehicles", count), ("command_cls", self._config.command_cls):
            if getattr(self, name) not in (None, 0, value):
                raise ConfigError(f"{self._name(name)} is {getattr(self, name)!r}, but env_model's is {value!r}")
            self._set(name, value)
        require_function(self.model_view_fn, self._name("model_view_fn"))
        if self.teammate_model is not None:
            require_function(self.teammate_model, self._name("teammate_model"))
        elif self.coordination == "independent" and count > 1:
            raise ConfigError(
                f"{self._name('teammate_model')} must be a policy when {count} vehicles each plan alone, but is None"
            )

    @property
    def _config(self) -> Scenario:
        return self.env_model.env.config

    def _describe(self, opponent_model: Any, grid: Array | None, value_name: str) -> Model:
        require_function(opponent_model, self._name("opponent_model"))
        if (value_fn := getattr(self, value_name)) is not None:
            require_function(value_fn, self._name(value_name))
        adapter, config, other = self.env_model, self._config, self.side.opposite()
        alone = self.coordination == "independent" and config.n_vehicles.get(self.side) > 1
        team = bind_policy(self.teammate_model, config, self.side) if alone else None
        policies = SIDES.map(lambda side: bind_policy(opponent_model, config, other) if side is other else team)
        repeating = adapter.action_repeat, adapter._discount
        return Model(config, self.side, *repeating, policies, self.model_view_fn, grid, value_fn is not None)

    def _build(self, worlds: int) -> tuple[Roots, _Search]:
        raise NotImplementedError

    @cached_property
    def _idle(self) -> dict[int, tuple[Roots, _Search]]:
        return {}

    @cached_property
    def _default_template(self) -> Template:
        return self._template(self.env_model.env.reset(0)[0], "the start")

    def _template(self, state: EnvState, name: str) -> Template:
        try:
            if (batch := batch_of_state(state, name)) is not None:
                raise ConfigError(f"{name} must be one world, but is a batch of {batch}")
            packing = self.env_model._packing
            s = packing.checked(packing.pack(state, name), f"the packed {name}")
            return Template(s, shaped(state_vector(state.reference_orbit), f"{name}.reference_orbit", (6,)))
        except ArgumentError as error:
            raise ConfigError(str(error)) from None

    def _check_scenario(self, config: Scenario, side: Side) -> None:
        """Refuse to play another side, or a scenario of other sizes."""
        name, own = type(self).__name__, self._config
        if side is not self.side:
            raise ConfigError(f"this {name} plans for the {self.side}s, so it cannot play the {side}s")
        for setting in "n_guards", "n_bandits", "action_frame", "command_cls":
            if (ours := getattr(own, setting)) != (theirs := getattr(config, setting)):
                raise ConfigError(f"{setting} is {ours} in this {name}'s env_model, but {theirs} in the scenario")

    def _plan(self, policy_state: Any, agent_view: Any, seed: Any, template: Template | None) -> tuple[Command, Any]:
        """Taking a planner out of ``_idle`` lets threads, and planners within planners, each have their own."""
        view, packing = View.of(agent_view), self.env_model._packing
        batch = view.batch or batch_of(seed)
        seeds, readings, worlds = Seeds.given(seed, batch).bits, readings_for(self.side, batch), batch or 1
        means = view.means(self._config, self.side, packing, readings)
        if means is not None and template is None and readings is None:
            raise ArgumentError(
                f"outside a rollout, {type(self).__name__} needs a template_env_state to plan from a belief or an "
                "observation, but has none. MPPIPolicy and BeliefAdaptedMCTSPolicy take one."
            )
        idle = self._idle.pop(worlds, None)
        roots, planner = idle or self._build(worlds)
        try:
            if means is None:
                roots.load_states(packing.checked(view.values, "agent_view"))
            else:
                roots.load_beliefs(means, template or self._default_template, readings)
            if roots.per_world > 1:
                seeds = splitmix(seeds[:, None], np.arange(roots.per_world)).ravel()
            planner.reset(seed=seeds)
            return self._decide(planner, roots.engine, policy_state, batch)
        except TooLargeError:
            raise
        except MemoryError as cause:
            raise too_large(f"the simulations of this {type(self).__name__}") from cause
        finally:
            self._idle[worlds] = roots, planner
            if len(self._idle) > MAX_IDLE_PLANNERS:
                self._idle.pop(next(iter(self._idle.copy())), None)

    def _decide(self, planner: _Search, roots: BatchedEngine, policy_state: Any, batch: Batch) -> tuple[Command, Any]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def _values(function: ValueFn, name: str, states: Array) -> Array:
    values = function(states) if is_batched(function) else [function(s) for s in states]
    return shaped(values, f"the results of {name} for {len(states)} states", (len(states),)).astype(float)


def _zero_values(observations: Array) -> Array:
    return np.zeros(len(observations))


@dataclass(frozen=True, eq=False)
class MPPIPolicy(_Planning[MPPI]):
    """A policy that plans by model predictive path integral control (MPPI).

    Its policy state is a plan of burns, with shape (horizon, N, 2 or 3), which starts at zero. Each call simulates
    ``n_samples`` noisy copies of the plan, and averages them with weights that rise with their returns. It commands the
    first row of the result, and shifts the rest up to make the next state.

    It plans at every call. If ``env_model`` repeats actions, wrap the planner in an ``ActionRepeatPolicy``, so that it
    holds each burn for as long as its model does.

    Parameters
    ----------
    env_model : POMDPAdapter
        The model of the game. It has its own config, so the planner can be the opponent in another scenario of the same
        sizes.
    side : Side or str
        The side that it plays.
    opponent_model : policy
        How the other side is expected to play. It decides once in each step of ``env_model``, from its own simulated
        sensors. If it keeps a state, each simulation starts from its ``init_state()``.
    n_samples : int
        How many plans are tried at each call.
    horizon : int
        The length of a plan, in steps of ``env_model``.
    temperature : float
        In standard deviations of the returns. The lower it is, the more the best plans count.
    noise_sigma : float
        The standard deviation of the noise on each component of a burn, in m/s.
    dv_max : float
        The size of the largest burn, in m/s.
    terminal_value_fn : callable, optional
        ``fn(s)`` gives the value of the flat state at which a plan ends, unless the episode has ended. By default that
        value is 0.
    discount : float, optional
        The discount for each step of ``env_model``. By default it is ``env_model.discount()``.
    template_env_state : EnvState, optional
        Supplies the parts of a state that a belief does not hold. It is needed to call the planner yourself on a belief
        or an observation.
    coordination : str
        With ``"joint"`` the side plans as one, and with ``"independent"`` each vehicle plans alone.
    teammate_model : policy, optional
        How a vehicle that plans alone expects the rest of its side to play. It is needed if the side has several.
    model_view_fn : callable
        Turns a side's simulated channels into the view that its model gets.
    n_vehicles, command_cls : optional
        Not needed, since they follow from ``env_model``.

    Notes
    -----
    **What it plans from.** The view may be a flat state of ``env_model``, a belief, or a full observation, which is
    read as a belief. A joint planner takes observer 0's mean for the truth, and an independent one takes each vehicle's
    own. The rest of the state comes from ``template_env_state``, with two exceptions in a rollout, in ``operant.run``
    and as an opponent:

    - The clock, the reference orbit and the side's own propellant are those of the episode, even if a combinator or
      your own function wraps the planner. (A batched function that calls the planner on only some of its worlds gets
      the template's.)
    - Without a template, the opponents' propellant and the dwell counters are those of the start of seed 0.

    **Returns.** Rewards by vehicle are added up, and nothing counts after an episode ends or reaches its time limit.
    States, plans and values are float64, but the reward of each step of the model is rounded to float32. So a
    ``reward_fn`` should not hide small differences under a large constant.

    **Speed.** Scripted models and built-in sensors, rewards and endings run in compiled code. Any other function, value
    functions included, is called for each simulated world, which is far slower, unless it is marked with
    ``operant.batched``.

    **Reproducibility.** A call's result follows from its arguments alone, whatever the batch or the number of threads.
    A config that holds a planner can be pickled, but not saved as JSON.

    Examples
    --------
    >>> import operant
    >>> from operant import orbital
    >>> model = orbital.POMDPAdapter(orbital.OrbitalGymEnv(orbital.make_lady_bandit_guard()))
    >>> bandit = orbital.MPPIPolicy(model, "bandit", opponent_model=orbital.ZeroControl(), n_samples=64)
    >>> command, plan = bandit(None, model.initialstate(0), seed=0, t=0.0)
    >>> command.dv.shape, plan.shape
    ((1, 3), (10, 1, 3))
    >>> envs = operant.make("LadyBanditGuard-v0", 8, bandit_policy=bandit)  # as an opponent
    >>> obs, info = envs.reset(seed=0)
    >>> obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
    """

    opponent_model: Any
    n_samples: int = number(256, low=1, high=2**24, integer=True)
    horizon: int = number(10, low=1, high=10**5, integer=True)
    temperature: float = number(1.0, positive=True)
    noise_sigma: float = number(0.1, low=0, high=MAX_BURN)
    dv_max: float = number(0.5, positive=True, finite=False)
    terminal_value_fn: ValueFn | None = None
    discount: float | None = number(None, low=0, high=1, optional=True)
    _: KW_ONLY
    template_env_state: EnvState | None = None

    _fills_in_state = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._own_template  # noqa: B018  (both check their arguments)
        self._idle[1] = self._build(1)

    @cached_property
    def _own_template(self) -> Template | None:
        state = self.template_env_state
        return None if state is None else self._template(state, self._name("template_env_state"))

    def _build(self, worlds: int) -> tuple[Roots, MPPI]:
        model, value_fn = self._describe(self.opponent_model, None, "terminal_value_fn"), self.terminal_value_fn
        planner = MPPI(
            model,
            horizon=self.horizon,
            samples=self.n_samples,
            temperature=self.temperature,
            noise=self.noise_sigma,
            iterations=1,
            max_norm=self.dv_max if math.isfinite(self.dv_max) else None,
            gamma=self.env_model.discount() if self.discount is None else self.discount,
            value=None if value_fn is None else partial(_values, value_fn, "terminal_value_fn"),
            seed=0,
        )
        return Roots(model, self.env_model._packing, worlds), planner

    @cached_property
    def _plan_shape(self) -> tuple[int, int, int]:
        return self.horizon, self._config.n_vehicles.get(self.side), self._config.command_cls.width

    def init_state(self) -> Array:
        """Return a plan of zeros."""
        return np.zeros(self._plan_shape)

    def _decide(self, planner: MPPI, roots: BatchedEngine, policy_state: Any, batch: Batch) -> tuple[Command, Any]:
        horizon, count, width = shape = self._plan_shape
        full_shape = (*batch_shape(batch), *shape)
        name, shifted = "the policy_state of MPPIPolicy", np.zeros(full_shape)
        given = shifted if policy_state is None else shaped(policy_state, name, full_shape, shape, rule=None)
        plans = given[None] if batch is None else np.broadcast_to(given, full_shape)
        try:
            if roots.num_worlds == len(plans):
                plans = planner.improve(roots, plans)
            else:  # a root for each vehicle
                plans = planner.improve(roots, plans.swapaxes(1, 2).reshape(-1, horizon, 1, width))
                plans = plans.reshape(-1, count, horizon, width).swapaxes(1, 2)
        except ArgumentError:  # the planner checks the burns, but under another name
            Rule(low=-MAX_BURN, high=MAX_BURN).check_array(given, name, ArgumentError)
            raise
        plans = plans.reshape(full_shape)
        shifted[..., :-1, :, :] = plans[..., 1:, :, :]
        return self.command_cls(plans[..., 0, :, :].copy()), shifted

    @built_in
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Array]:
        return self._plan(policy_state, agent_view, seed, self._own_template)


@dataclass(frozen=True, eq=False)
class MCTSPolicy(_Planning[MCTS]):
    """A policy that plans by Monte Carlo tree search, in which each vehicle picks a burn from a table.

    It keeps no state. First moves are compared after equally many simulations, so a reward that every step pays alike
    does not decide between them. A few dozen simulations look only two or three steps ahead. To see further, give a
    ``leaf_value_fn`` or let ``env_model`` repeat actions.

    The other arguments, and the notes, are those of ``MPPIPolicy``. This class has no ``template_env_state``, so to
    call it yourself on a belief or an observation, wrap it in a ``BeliefAdaptedMCTSPolicy``.

    Parameters
    ----------
    action_grid : array, shape (burns, components)
        A burn (m/s) in each row. Rows are cut or padded with zeros to the number of components in a command. A joint
        search tries combinations of a row for each vehicle, of which there may be at most 1,048,576.
    opponent_action_grid : any
        Not used, so pass ``None``. It keeps the order of orbitalgym's arguments.
    num_simulations : int
        The number of simulations at each call. The trees may take at most 1 GiB.
    max_depth : int, optional
        The most steps of ``env_model`` that the tree looks ahead.
    leaf_value_fn : callable, optional
        ``fn(s)`` gives the value of a flat state at the edge of the tree. By default that value is 0.
    variant : str
        ``"gumbel_muzero"`` tries at most ``max_num_considered_actions`` first moves, drawn at random. ``"muzero"``
        tries all of them, if there are as many simulations. The search is otherwise the same.
    max_num_considered_actions : int
        The most first moves that ``"gumbel_muzero"`` tries.

    Examples
    --------
    >>> import numpy as np
    >>> import operant
    >>> from operant import orbital
    >>> model = orbital.POMDPAdapter(orbital.OrbitalGymEnv(orbital.make_lady_bandit_guard()), action_repeat=5)
    >>> @operant.batched
    ... def closeness(s):
    ...     state = model.unpack(s)
    ...     return -np.linalg.norm(state.guards.rtn[:, 0, :3] - state.bandits.rtn[:, 0, :3], axis=1)
    >>> grid = 0.3 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    >>> search = orbital.MCTSPolicy(model, "guard", grid, orbital.ZeroControl(), None, leaf_value_fn=closeness)
    >>> command, _ = search(None, model.initialstate(0), seed=0, t=0.0)
    >>> command.dv.shape
    (1, 3)
    """

    action_grid: Array
    opponent_model: Any
    opponent_action_grid: Any
    num_simulations: int = number(32, low=1, integer=True)
    max_depth: int | None = number(None, low=1, integer=True, optional=True)
    leaf_value_fn: ValueFn | None = None
    discount: float | None = number(None, low=0, high=1, optional=True)
    variant: str = "gumbel_muzero"
    _: KW_ONLY
    max_num_considered_actions: int = number(16, low=1, integer=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        Choice(("gumbel_muzero", "muzero"), exact=True).check(self.variant, self._name("variant"), ConfigError)
        grid = checked_grid(self.action_grid, self._name("action_grid"))
        grid.flags.writeable = False
        self._set("action_grid", grid)
        self._idle[1] = self._build(1)

    @cached_property
    def _burns(self) -> Array:
        return fitted_grid(self.action_grid, self._config.command_cls.width)

    def _build(self, worlds: int) -> tuple[Roots, MCTS]:
        model, value_fn = self._describe(self.opponent_model, self._burns, "leaf_value_fn"), self.leaf_value_fn
        rows, vehicles = len(self._burns), model.action_shape[0]
        if rows**vehicles > MAX_JOINT_ACTIONS:
            raise ConfigError(
                f"MCTSPolicy searches at most {MAX_JOINT_ACTIONS:,} actions, but {rows:,} rows of action_grid for "
                f"{vehicles:,} vehicles make more. Use fewer rows, or coordination='independent'."
            )
        planner = MCTS(
            model,
            simulations=self.num_simulations,
            horizon=min(self.max_depth or self.num_simulations, MAX_DEPTH),
            max_root_actions=self.max_num_considered_actions if self.variant == "gumbel_muzero" else None,
            gamma=self.env_model.discount() if self.discount is None else self.discount,
            value=_zero_values if value_fn is None else partial(_values, value_fn, "leaf_value_fn"),
            seed=0,
        )
        return Roots(model, self.env_model._packing, worlds), planner

    def _decide(self, planner: MCTS, roots: BatchedEngine, policy_state: Any, batch: Batch) -> tuple[Command, Any]:
        actions = planner.plan(roots)
        vehicles = self.n_vehicles * (batch or 1) // len(actions)  # that one action commands
        rows = actions[:, None] // len(self._burns) ** np.arange(vehicles)[::-1] % len(self._burns)
        return self.command_cls(self._burns[rows.reshape(*batch_shape(batch), -1)]), policy_state

    @built_in
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Any]:
        return self._plan(policy_state, agent_view, seed, None)


@dataclass(frozen=True, eq=False)
class BeliefAdaptedMCTSPolicy(Playable):
    """An ``MCTSPolicy`` with a template state, so that it can search from a belief wherever it is called.

    It completes a belief as ``MPPIPolicy`` does. A flat state is searched as it is.

    Parameters
    ----------
    inner_mcts : MCTSPolicy
        The search.
    template_env_state : EnvState
        One world's state, such as ``env.reset(0)[0]``. It supplies the parts that a belief does not hold.
    """

    inner_mcts: MCTSPolicy
    template_env_state: EnvState
    side: Side = field(init=False)
    n_vehicles: int | None = field(init=False)
    command_cls: type[Command] | None = field(init=False)

    def __post_init__(self) -> None:
        require(self.inner_mcts, (MCTSPolicy,), "BeliefAdaptedMCTSPolicy.inner_mcts")
        for name in "side", "n_vehicles", "command_cls":
            self._set(name, getattr(self.inner_mcts, name))
        self._own_template  # noqa: B018  (it checks the template)

    @cached_property
    def _own_template(self) -> Template:
        return self.inner_mcts._template(self.template_env_state, "BeliefAdaptedMCTSPolicy.template_env_state")

    def _check_scenario(self, config: Scenario, side: Side) -> None:
        self.inner_mcts._check_scenario(config, side)

    @built_in
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Any]:
        return self.inner_mcts._plan(policy_state, agent_view, seed, self._own_template)
