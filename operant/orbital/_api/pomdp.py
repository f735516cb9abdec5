"""A scenario as pure functions of flat vectors, as planners and POMDP solvers want it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from operant.engine import ArgumentError, ConfigError
from operant.orbital._api.env import OrbitalGymEnv, batch_of_call
from operant.orbital._kernels.callbacks import PythonScoring
from operant.orbital._kernels.packing import Packing
from operant.orbital._scenario.channels import flatten_observations
from operant.orbital._scenario.checks import Array, Batch, Rule, batch_shape, require, vectors
from operant.orbital._scenario.marks import seeded
from operant.orbital._scenario.records import Actions, BySide, EnvState, Side, side_of
from operant.orbital._scenario.tree import select


class POMDPAdapter:
    """A scenario as pure functions of flat float64 vectors, for planners and POMDP solvers.

    A state ``s`` holds these values, in order:

    1. The guards: each of their components for all vehicles, in the config's order; then ``rtn``, if inertial dynamics
       imply it; then three zeros for each vehicle.
    2. The bandits, likewise. The two fleets together are ``layout.flatten(guards, bandits)``.
    3. ``t``, ``step``, ``dwell_catch`` and ``dwell_breach``. ``step`` may be at most 10,000,000.

    An action ``a`` is the guards' ``dv``, flattened, and then the bandits'. Either may have a leading batch axis, and
    one without it is used for every world. Seeds work as in ``OrbitalGymEnv``, and ``side`` is ``"guard"`` or
    ``"bandit"``.

    Parameters
    ----------
    env : OrbitalGymEnv
        The scenario.
    action_repeat : int
        For how many steps of the game one ``step`` holds its action.
    discount : float
        The discount for each step of the game. It is above 0 and at most 1.

    Attributes
    ----------
    layout : StateLayout
        The config's ``layout``.
    macro_dt : float
        The seconds that one ``step`` lasts.
    states_dim : int
        The length of a state.
    guard_action_flat_dim, bandit_action_flat_dim : int
        The lengths of the two parts of an action.
    action_dim_per_side : int
        The number of components in one vehicle's command.

    Examples
    --------
    >>> import numpy as np
    >>> from operant import orbital
    >>> model = orbital.POMDPAdapter(orbital.OrbitalGymEnv(orbital.make_lady_bandit_guard()), action_repeat=5)
    >>> burns = np.random.default_rng(0).normal(0, 0.1, (100, 6))
    >>> s_next, rewards = model.step(model.initialstate(0), burns, 0, "guard")  # 100 actions from one state
    >>> s_next.shape, rewards.shape
    ((100, 23), (100,))
    """

    def __init__(self, env: OrbitalGymEnv, action_repeat: int = 1, discount: float = 1.0) -> None:
        require(env, (OrbitalGymEnv,), "env", ConfigError)
        config = env.config
        self.env, self.layout = env, config.layout
        self.action_repeat: int = Rule(low=1, integer=True).check(action_repeat, "action_repeat")
        self._discount: float = Rule(high=1, positive=True).check(discount, "discount")
        self.macro_dt = self.action_repeat * config.dt
        self.states_dim = self._packing.length
        self.action_dim_per_side = width = config.command_cls.width
        self.guard_action_flat_dim, self.bandit_action_flat_dim = config.n_guards * width, config.n_bandits * width

    @cached_property
    def _packing(self) -> Packing:
        return Packing(self.env.config)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_packing"}

    def __repr__(self) -> str:
        return f"POMDPAdapter({self.env!r}, action_repeat={self.action_repeat}, discount={self._discount})"

    def discount(self) -> float:
        """Return the discount of one ``step``, which is that of the game's step to the power ``action_repeat``."""
        # By squaring, since the C library's power differs between machines.
        result, factor, count = 1.0, self._discount, self.action_repeat
        while count:
            if count % 2:
                result *= factor
            factor, count = factor * factor, count // 2
        return result

    def pack(self, state: EnvState) -> Array:
        """Return the vector of an ``EnvState``. It leaves out ``ic_valid`` and the reference orbit."""
        return self._packing.pack(state)

    def unpack(self, s: Any) -> EnvState:
        """Return the ``EnvState`` of a vector. Its reference orbit is the config's, advanced by ``step`` steps."""
        return self._packing.unpack(s)

    @seeded
    def initialstate(self, seed: Any) -> Array:
        """Return the vector of the start that ``env.reset(seed)`` draws."""
        return self.pack(self.env.reset(seed)[0])

    @seeded
    def step_with_termination(self, s: Any, a: Any, seed: Any, side: Side | str) -> tuple[Array, Any, Any]:
        """Hold an action for ``action_repeat`` steps of the game, or until the episode ends.

        Returns
        -------
        s_next : float64 array
            The state after the last of those steps.
        reward : float64
            The sum of the side's rewards, with that of step i multiplied by ``discount ** i``.
        done : bool
            Whether the episode has ended.
        """
        side, state = side_of(side), self.unpack(s)
        batch = batch_of_call(seed, state, "s")
        actions, batch = self._actions(a, batch)
        if batch and not np.ndim(state.t):
            state = self.unpack(np.broadcast_to(s, (batch, self.states_dim)))
        total, weight, done = 0.0, 1.0, np.zeros(batch_shape(batch), bool)[()]
        for _ in range(self.action_repeat):
            result = self.env.step(seed, state, actions)
            gain = weight * result.outputs.get(side).reward
            if done.any():
                state, gain[done] = select(~done, result.state, state), 0
            else:
                state = result.state
            total, weight, done = total + gain, weight * self._discount, done | result.episode_done
            if done.all():
                break
        return self.pack(state), total, done

    @seeded
    def step(self, s: Any, a: Any, seed: Any, side: Side | str) -> tuple[Array, Any]:
        """Return the ``(s_next, reward)`` of ``step_with_termination``."""
        return self.step_with_termination(s, a, seed, side)[:2]

    @seeded
    def transition(self, s: Any, a: Any, seed: Any) -> Array:
        """Return the ``s_next`` of ``step_with_termination``."""
        return self.step_with_termination(s, a, seed, Side.GUARD)[0]

    def reward(self, s: Any, a: Any, s_next: Any, side: Side | str) -> Any:
        """Return the side's reward for going from ``s`` to ``s_next``.

        If actions are repeated, it simulates from ``s`` instead, and returns the reward of ``step``.
        """
        side = side_of(side)
        s, s_next, actions = self._triple(s, a, s_next)
        if self.action_repeat > 1:
            return self.step(s, a, 0, side)[1]
        return PythonScoring(self.env.config)._reward(self.unpack(s), actions, self.unpack(s_next), side, None)

    @seeded
    def observation(self, s: Any, a: Any, s_next: Any, side: Side | str, seed: Any = 0) -> Array:
        """Return the side's flat observation of ``s_next``, with the noise that ``env.step`` gives for this seed."""
        side = side_of(side)
        state = self.unpack(self._triple(s, a, s_next)[1])
        actions, batch = self._actions(a, batch_of_call(seed, state, "s_next"))
        with self.env._engines.borrow(self.env.config, batch) as engine:
            return flatten_observations(engine.observe(seed, state, side, actions)[1])

    def _triple(self, s: Any, a: Any, s_next: Any) -> tuple[Array, Array, Actions]:
        """The three checked, and with a batch axis if any has one."""
        s, s_next = self._packing.checked(s, "s"), self._packing.checked(s_next, "s_next")
        actions, batch = self._actions(a, _joined(_joined(None, s, "s"), s_next, "s_next"))
        shape = *batch_shape(batch), self.states_dim
        return np.broadcast_to(s, shape), np.broadcast_to(s_next, shape), actions

    def _actions(self, given: Any, batch: Batch) -> tuple[Actions, Batch]:
        split, kind = self.guard_action_flat_dim, self.env.config.command_cls
        a = vectors(given, "a", split + self.bandit_action_flat_dim)
        batch = _joined(batch, a, "a")
        a = np.broadcast_to(a, (*batch_shape(batch), a.shape[-1]))
        sides = BySide(a[..., :split], a[..., split:])
        return Actions(sides.map(lambda dv: kind(dv.reshape(*a.shape[:-1], -1, kind.width).copy()))), batch


def _joined(batch: Batch, rows: Array, name: str) -> Batch:
    """The batch of a call, once these vectors are counted too."""
    if rows.ndim == 1:
        return batch
    if batch not in (None, len(rows)):
        raise ArgumentError(f"{name} must have a row for each of the {batch} worlds, but has {len(rows)}")
    return len(rows)
