"""Policies that are made of other policies. They run in Python, and call what they hold in the way that it expects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from operant._utils.hashing import splitmix
from operant.engine import ArgumentError, ConfigError
from operant.orbital._kernels.actor import Playable
from operant.orbital._kernels.callbacks import policy_check
from operant.orbital._kernels.calling import Seeds, call
from operant.orbital._kernels.scripted import batch_of_inputs, bind_policy, first_state, vehicle_count
from operant.orbital._scenario.checks import Array, Batch, Rule, batch_shape, number, require, shaped
from operant.orbital._scenario.marks import built_in, seeded
from operant.orbital._scenario.records import Command, Side
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.tree import Record, leaves, select, stack


@dataclass(frozen=True)
class _Inputs:
    """What a combinator was called with, apart from its state."""

    view: Any
    seeds: Seeds
    t: Any
    batch: Batch

    @classmethod
    def of(cls, agent_view: Any, seed: Any, t: Any) -> _Inputs:
        batch = batch_of_inputs(agent_view, seed, t)
        if batch is not None and t is not None:
            t = np.broadcast_to(t, batch)
        return cls(agent_view, Seeds.given(seed, batch), t, batch)

    def branch(self, index: int) -> _Inputs:
        """With seeds that are independent of another branch's, however the policies are nested. They fit 62 bits."""
        return _Inputs(self.view, Seeds(splitmix(self.seeds.bits, index) >> np.uint64(2)), self.t, self.batch)


class _Combinator(Playable):
    def _ask(self, name: str, state: Any, inputs: _Inputs, needed: Array | None = None) -> tuple[Array, Any]:
        """An inner policy's velocity changes and next state. Only the ``needed`` worlds' count."""
        count, kind = self._sizes()
        check = policy_check(self._name(name), (count, kind.width))
        return call(getattr(self, name), inputs.batch, (state, inputs.view, inputs.seeds, inputs.t), check, needed)


class _OfStateless(_Combinator):
    """It has nowhere to keep the states of the policies that it holds."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self._inner_names:
            if _keeps_state(policy := getattr(self, name)):
                raise ConfigError(
                    f"{self._name(name)} must be a policy without a state, but {type(policy).__name__} has one"
                )

    def _dv(self, name: str, inputs: _Inputs, needed: Array | None = None) -> Array:
        dv, state = self._ask(name, None, inputs.branch(self._inner_names.index(name)), needed)
        if leaves(state):
            raise ArgumentError(f"{self._name(name)} must be a policy without a state, but returned {state!r:.80}")
        return dv


def _keeps_state(policy: Any) -> bool:
    try:
        return bool(leaves(first_state(policy)))
    except (ConfigError, TypeError):  # it needs sizes or arguments to make one
        return True


@dataclass(frozen=True)
class CompositeActionPolicy(_OfStateless):
    """Command the sum of two policies' commands, without clipping it.

    The two get independent seeds. A policy that keeps a state is refused.

    Parameters
    ----------
    base : policy
        The first policy.
    offset : policy
        The policy whose command is added to it.
    """

    base: Any
    offset: Any
    n_vehicles: int | None = vehicle_count()
    command_cls: type[Command] | None = None

    _inner_names = "base", "offset"

    @built_in
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Any]:
        inputs = _Inputs.of(agent_view, seed, t)
        return self._sizes()[1](self._dv("base", inputs) + self._dv("offset", inputs)), policy_state


@dataclass(frozen=True)
class HeuristicWithFallbackPolicy(_OfStateless):
    """Choose between two policies by a confidence that you supply.

    The confidence is this policy's state. It is 1 by default, and the policy never changes it. Supply it through a
    rollout's ``init_policy_state_fns``. For an opponent in a vector environment, set the field ``bandit_policy_state``
    (or ``guard_policy_state``), which goes back to 1 at each reset.

    The two policies get independent seeds. One that keeps a state is refused.

    Parameters
    ----------
    primary : policy
        It plays while the confidence is at least ``threshold``.
    fallback : policy
        It plays otherwise.
    threshold : float
        The least confidence at which ``primary`` plays.
    """

    primary: Any
    fallback: Any
    threshold: float = number(0.5, finite=False)
    n_vehicles: int | None = vehicle_count()
    command_cls: type[Command] | None = None

    _inner_names = "primary", "fallback"

    def init_state(self) -> float:
        """Return the default confidence, 1."""
        return 1.0

    @built_in
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Any]:
        inputs, kind = _Inputs.of(agent_view, seed, t), self._sizes()[1]
        given, worlds = self.init_state() if policy_state is None else policy_state, batch_shape(inputs.batch)
        confidence = shaped(given, f"the policy_state of {type(self).__name__}", worlds, (), rule=Rule(finite=False))
        trusted = confidence.astype(float) >= self.threshold
        if trusted.all() or not trusted.any():
            return kind(self._dv("primary" if trusted.all() else "fallback", inputs)), policy_state
        primary, fallback = self._dv("primary", inputs, trusted), self._dv("fallback", inputs, ~trusted)
        return kind(select(trusted, primary, fallback)), policy_state


@dataclass(frozen=True, eq=False)
class ActionRepeatState(Record):
    """The policy state of ``ActionRepeatPolicy``.

    Attributes
    ----------
    cached_dv : array, shape (N, 2 or 3)
        The command that is being repeated.
    step : int
        The number of calls so far.
    inner_state : any
        The inner policy's state.
    """

    cached_dv: Array
    step: Any
    inner_state: Any = None


@dataclass(frozen=True)
class ActionRepeatPolicy(_Combinator):
    """Ask another policy on the first of every ``repeat`` calls, and give the same command on the others.

    Its state is an ``ActionRepeatState``.

    Parameters
    ----------
    inner : policy
        Any policy. It may keep a state, and as an opponent it then needs an ``init_state()`` method.
    repeat : int
        The number of steps for which each command is held.

    Examples
    --------
    >>> import numpy as np
    >>> from operant import orbital
    >>> wander = orbital.UniformRandomDiscretePolicy(0.05 * np.vstack([np.eye(3), -np.eye(3)]))
    >>> chase = orbital.CompositeActionPolicy(orbital.LeadInterceptPursuer(), wander)
    >>> players = orbital.BySide(orbital.ZeroControl(), orbital.ActionRepeatPolicy(chase, repeat=5))
    >>> env = orbital.OrbitalGymEnv(orbital.make_pursuit_evasion())
    >>> dv = orbital.rollout(env, players, None, seed=0, n_steps=10).sides.bandit.action.dv
    >>> np.array_equal(dv[0], dv[4]), np.array_equal(dv[4], dv[5])
    (True, False)
    """

    inner: Any
    repeat: int = number(low=1, integer=True)
    n_vehicles: int | None = vehicle_count()
    command_cls: type[Command] | None = None

    _inner_names = ("inner",)
    _fills_in_state = True

    @seeded
    def init_state(
        self, config: Scenario | None = None, env_state: Any = None, seed: Any = None, inner_init_state: Any = None
    ) -> ActionRepeatState:
        """Return one world's first state.

        The first three arguments are optional, and let this method be one of a rollout's ``init_policy_state_fns``.
        ``inner_init_state`` replaces the first state of ``inner``.
        """
        policy = self
        has_sizes = self.n_vehicles is not None and self.command_cls is not None
        if not has_sizes and config is not None and config.n_guards == config.n_bandits:
            policy = bind_policy(self, config, Side.GUARD)  # either side has these sizes
        count, kind = policy._sizes()
        inner_state = first_state(policy.inner) if inner_init_state is None else inner_init_state
        return ActionRepeatState(np.zeros((count, kind.width)), np.int64(0), inner_state)

    def _checked(self, policy_state: Any, batch: Batch) -> ActionRepeatState:
        """A state without the batch axis holds for every world."""
        state = self.init_state() if policy_state is None else policy_state
        require(state, (ActionRepeatState,), f"the policy_state of {type(self).__name__}", ArgumentError)
        count, kind = self._sizes()
        step = shaped(state.step, "policy_state.step", batch_shape(batch), (), rule=Rule(low=0, integer=True))
        dv = shaped(state.cached_dv, "policy_state.cached_dv", (*step.shape, count, kind.width))
        state = ActionRepeatState(dv.astype(float), step.astype(np.int64)[()], state.inner_state)
        return state if batch is None or step.ndim else stack([state] * batch)

    @built_in
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Any]:
        inputs = _Inputs.of(agent_view, seed, t)
        state = self._checked(policy_state, inputs.batch)
        due, held = state.step % self.repeat == 0, (state.cached_dv, state.inner_state)
        if due.any():
            held = select(due, self._ask("inner", state.inner_state, inputs, due), held)
        dv, inner_state = held
        return self._sizes()[1](dv), ActionRepeatState(dv.copy(), state.step + 1, inner_state)
