"""Scripted policies, policies that combine others, and planners. See docs/reference/orbital.md#policies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from operant._utils.modules import set_module
from operant._utils.validation import Boolean
from operant.engine import ArgumentError, ConfigError
from operant.engine.errors import refuse_too_large
from operant.orbital._kernels.actor import Playable
from operant.orbital._kernels.callbacks import policy_check
from operant.orbital._kernels.calling import SALT, Seeds, call
from operant.orbital._kernels.combinators import (
    ActionRepeatPolicy,
    ActionRepeatState,
    CompositeActionPolicy,
    HeuristicWithFallbackPolicy,
)
from operant.orbital._kernels.planners import BeliefAdaptedMCTSPolicy, MCTSPolicy, MPPIPolicy
from operant.orbital._kernels.scripted import (
    ControllerIO,
    Scripted,
    batch_of_inputs,
    checked_grid,
    first_state,
    fitted_grid,
    from_rows,
)
from operant.orbital._physics import controllers
from operant.orbital._physics.kalman import product, solve
from operant.orbital._physics.stages import Chain, Stage
from operant.orbital._scenario.checks import (
    Array,
    Batch,
    Rule,
    batch_shape,
    number,
    require,
    shaped,
)
from operant.orbital._scenario.frames import hcw_transition
from operant.orbital._scenario.marks import built_in
from operant.orbital._scenario.records import Command
from operant.orbital._scenario.tree import Record

__all__ = [
    "ActionRepeatPolicy",
    "ActionRepeatState",
    "BeliefAdaptedMCTSPolicy",
    "CompositeActionPolicy",
    "GlideslopeIntercept",
    "GlideslopeToLady",
    "HeuristicWithFallbackPolicy",
    "JitteredPolicy",
    "LQRFeedback",
    "LeadInterceptPursuer",
    "MCTSPolicy",
    "MPPIPolicy",
    "OrthogonalEvader",
    "PDFeedback",
    "PhasedBandit",
    "PhasedState",
    "SunTrackerBlocker",
    "UniformRandomDiscretePolicy",
    "ZeroControl",
]

for _combinator in ActionRepeatPolicy, ActionRepeatState, CompositeActionPolicy, HeuristicWithFallbackPolicy:
    set_module(_combinator, __name__)
for _planner in BeliefAdaptedMCTSPolicy, MCTSPolicy, MPPIPolicy:
    set_module(_planner, __name__)


class _Playable(Scripted, Playable):
    """A policy that runs inside the kernel, and is a model for ``operant.run``."""


@dataclass(frozen=True)
class ZeroControl(_Playable):
    """Coast, without any burn. It is the default opponent.

    The other built-in policies have the methods below too, and these two arguments mean the same for them.

    Parameters
    ----------
    n_vehicles : int, optional
        The number of vehicles that it commands. A scenario or a rollout fills this in, so you need it only to call the
        policy yourself.
    command_cls : type, optional
        The class of its commands, such as ``env.guard_command_cls``. It is filled in likewise.
    """

    def _stages(self, io: ControllerIO, depth: int = 0) -> list[Stage]:
        return []

    @built_in
    def __call__(
        self, policy_state: Any, agent_view: Any = None, seed: Any = None, t: Any = None
    ) -> tuple[Command, Any]:
        count, kind = self._sizes()
        return kind(np.zeros((*batch_shape(batch_of_inputs(agent_view, None, t)), count, kind.width))), policy_state


@dataclass(frozen=True, init=False)
class UniformRandomDiscretePolicy(_Playable):
    """Command a random burn from a table, drawn separately for each vehicle at each step.

    Parameters
    ----------
    action_grid : array, shape (burns, components)
        A burn (m/s) in each row. Rows are cut or padded with zeros to the number of components in a command.
    """

    action_grid: Any  # as nested tuples, so that policies compare and hash by value

    _is_random = True

    def __init__(
        self, action_grid: Any, n_vehicles: int | None = None, command_cls: type[Command] | None = None
    ) -> None:
        self._set("action_grid", tuple(map(tuple, checked_grid(action_grid, self._name("action_grid")).tolist())))
        super().__init__(n_vehicles=n_vehicles, command_cls=command_cls)

    def _stages(self, io: ControllerIO, depth: int = 0) -> list[Stage]:
        return [controllers.DrawRow(io.command, fitted_grid(self.action_grid, io.width), io.seeds, depth * SALT)]

    @built_in
    @refuse_too_large("a policy's commands")
    def __call__(
        self, policy_state: Any, agent_view: Any = None, seed: Any = None, t: Any = None
    ) -> tuple[Command, Any]:
        (count, kind), batch = self._sizes(), batch_of_inputs(agent_view, seed, t)
        io = ControllerIO(np.empty((count, kind.width, batch or 1)), kind.width, Seeds.given(seed, batch).bits)
        Chain(self._stages(io)).run_all(batch or 1)
        return kind(from_rows(io.command, batch)), policy_state


@dataclass(frozen=True)
class JitteredPolicy(_Playable):
    """Add Gaussian noise to the command of another policy.

    Parameters
    ----------
    base : policy
        Any policy, including one of your own. Its state is this policy's state.
    sigma : float
        The standard deviation of the noise on each component, in m/s.
    """

    base: Any
    sigma: float = number(0.01, low=0)

    _inner_names = ("base",)
    _is_random = True

    def init_state(self) -> Any:
        """Return the first state of ``base``."""
        return first_state(self.base)

    def _chain(self) -> list[Any]:
        return [self, *(self.base._chain() if isinstance(self.base, Scripted) else [self.base])]

    def _stages(self, io: ControllerIO, depth: int = 0) -> list[Stage]:
        below = self.base._stages(io, depth + 1)
        return [
            *below,
            controllers.Jitter(io.command, io.width, self.sigma, io.seeds, depth * SALT, not below),
        ]

    @built_in
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Any]:
        count, kind = self._sizes()
        batch = batch_of_inputs(agent_view, seed, t)
        seeds, shape = Seeds.given(seed, batch), (count, kind.width)
        inputs = policy_state, agent_view, seeds.salted(1), t
        dv, policy_state = call(self.base, batch, inputs, policy_check("JitteredPolicy.base", shape))
        rows = np.ascontiguousarray(np.moveaxis(dv.reshape(-1, *shape), 0, -1))
        controllers.Jitter(rows, kind.width, self.sigma, seeds.bits, 0).run_all(batch or 1)
        return kind(from_rows(rows, batch)), policy_state


@dataclass(frozen=True)
class LeadInterceptPursuer(_Playable):
    """Burn towards where opponent 0 will be if it keeps its velocity.

    Parameters
    ----------
    max_dv_mps : float
        The size of each burn.
    dt : float
        How many seconds ahead it aims.
    """

    max_dv_mps: float = number(0.05, low=0)
    dt: float = number(10.0, low=0)

    _control_law = controllers.LeadIntercept


@dataclass(frozen=True)
class OrthogonalEvader(_Playable):
    """Burn at right angles to opponent 0's relative velocity, as nearly along-track as that allows.

    Parameters
    ----------
    max_dv_mps : float
        The size of each burn.
    """

    max_dv_mps: float = number(0.05, low=0)

    _control_law = controllers.OrthogonalEvasion


@dataclass(frozen=True)
class SunTrackerBlocker(_Playable):
    """Burn towards the Sun while opponent 0 is on the sunward side of the vehicle, and otherwise away from it.

    Parameters
    ----------
    sun_dir_rtn : three floats
        The direction of the Sun in RTN, which the policy takes to be fixed.
    max_dv_mps : float
        The size of each burn.
    """

    sun_dir_rtn: tuple[float, float, float] = (1.0, 0.0, 0.0)
    max_dv_mps: float = number(0.05, low=0)

    _control_law = controllers.SunTracking

    def __post_init__(self) -> None:
        super().__post_init__()
        direction = shaped(self.sun_dir_rtn, self._name("sun_dir_rtn"), (3,), error=ConfigError)
        if not direction.any():
            raise ConfigError("SunTrackerBlocker.sun_dir_rtn must be a direction, but is zero")
        self._set("sun_dir_rtn", tuple(direction.astype(float).tolist()))


@dataclass(frozen=True, kw_only=True)
class _Controller(_Playable):
    max_dv_mps: float = number(low=0)
    dt: float = number(positive=True)
    n_opponents: int = number(low=1, integer=True)


@dataclass(frozen=True, kw_only=True)
class _Feedback(_Controller):
    to_origin: bool = False

    state_dim = 6
    _control_law = controllers.Feedback

    def __post_init__(self) -> None:
        super().__post_init__()
        Boolean().check(self.to_origin, self._name("to_origin"), ConfigError)


@dataclass(frozen=True, kw_only=True)
class PDFeedback(_Feedback):
    """Steer to the nearest opponent, or to the lady, by proportional-derivative control.

    The command is ``dt * (kp * position_error + kd * velocity_error)``, towards the target. It needs states with six
    components, so it does not work under ``hcw_rt``.

    Parameters
    ----------
    max_dv_mps : float
        The size of the largest burn.
    dt : float
        The scenario's step, in seconds.
    n_opponents : int
        The number of vehicles on the other side, which must match the scenario.
    to_origin : bool
        Whether the target is the lady, and not the nearest opponent.
    kp : float
        The gain on the error in position, per s².
    kd : float
        The gain on the error in velocity, per s.
    """

    kp: float = number(1e-4)
    kd: float = number(0.02)

    @property
    def gain(self) -> Array:
        """The (3, 6) gain matrix. The command is this times the target's state less the vehicle's."""
        return self.dt * np.hstack([self.kp * np.eye(3), self.kd * np.eye(3)])


@dataclass(frozen=True, kw_only=True)
class LQRFeedback(_Feedback):
    """Steer to the nearest opponent, or to the lady, with the linear-quadratic regulator of the HCW dynamics.

    The regulator minimizes the sum of the squares of the errors and the burns, each divided by its scale. It needs
    states with six components, so it does not work under ``hcw_rt``.

    Parameters
    ----------
    max_dv_mps : float
        The size of the largest burn.
    dt : float
        The scenario's step, in seconds. It must not be a multiple of half an orbit.
    n_opponents : int
        The number of vehicles on the other side, which must match the scenario.
    to_origin : bool
        Whether the target is the lady, and not the nearest opponent.
    mean_motion : float
        That of the reference orbit, such as ``config.mean_motion``.
    position_scale_m : float
        The error in position that costs 1.
    velocity_scale_mps : float
        The error in velocity that costs 1.
    impulse_scale_mps : float
        The burn that costs 1.
    """

    mean_motion: float = number(positive=True)
    position_scale_m: float = number(100.0, positive=True)
    velocity_scale_mps: float = number(1.0, positive=True)
    impulse_scale_mps: float = number(0.1, positive=True)

    def __hash__(self) -> int:
        """Without the scales, since one that was read from a file has only the gain, and is equal all the same."""
        return hash((self.max_dv_mps, self.n_opponents, self.to_origin))

    def _gain_and_settings(self) -> dict[str, object]:
        """All that decides its commands, and all that a file holds."""
        names = "n_vehicles", "command_cls", "max_dv_mps", "n_opponents", "to_origin"
        return {"gain": self.gain.tolist(), **{name: getattr(self, name) for name in names}}

    def _as_rule(self) -> object:
        return self._gain_and_settings() if type(self) is LQRFeedback else self  # a subclass may do anything

    @cached_property
    def gain(self) -> Array:
        """The (3, 6) gain matrix. The command is this times the target's state less the vehicle's."""
        transition = hcw_transition(self.mean_motion, self.dt)
        push, price = transition[:, 3:], np.eye(3) / np.square(self.impulse_scale_mps)
        cost = np.diag(1 / np.square(np.repeat([self.position_scale_m, self.velocity_scale_mps], 3)))
        # The Riccati equation by doubling: turn k gives the cost of a horizon of 2^k steps.
        a, reach = transition, product(push, solve(price, push.T))
        for _ in range(64):
            coupling = np.eye(6) + product(reach, cost)
            forward, spread = solve(coupling, a), solve(coupling, reach)
            previous, cost = cost, cost + product(a.T, product(cost, forward))
            a, reach = product(a, forward), reach + product(a, product(spread, a.T))
            if np.array_equal(cost, previous):
                weighted = product(push.T, cost)
                return solve(price + product(weighted, push), product(weighted, transition))
        raise ConfigError(f"no regulator exists for {self!r}; dt must not be a multiple of half an orbit")


@dataclass(frozen=True, kw_only=True)
class _Glideslope(_Controller):
    mean_motion: float = number(low=0)
    state_dim: int = number(integer=True)
    slope_s: float = number(100.0, positive=True)
    arrival_mps: float = number(0.3, low=0)
    brake_fraction: float = number(0.5, low=0)
    hcw_fraction: float = number(0.5, low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.state_dim not in (4, 6):
            raise ConfigError(f"{self._name('state_dim')} is {self.state_dim}, but must be 4 or 6")


@dataclass(frozen=True, kw_only=True)
class GlideslopeIntercept(_Glideslope):
    """Close on the nearest opponent within the orbital plane, no faster than the thruster can brake.

    At a distance d it aims for the least of three closing speeds: ``d / slope_s + arrival_mps``, the speed that it can
    shed within d, and the speed at which it can still counter the Coriolis force.

    Parameters
    ----------
    max_dv_mps, dt, n_opponents
        As for ``PDFeedback``.
    mean_motion : float
        That of the reference orbit, such as ``config.mean_motion``.
    state_dim : int
        6, or 4 under ``hcw_rt``.
    slope_s : float
        The time constant of the approach.
    arrival_mps : float
        The speed that is added to the glideslope, so that the vehicle arrives in a finite time.
    brake_fraction : float
        The share of the thrust that it plans to brake with.
    hcw_fraction : float
        The share of the thrust that the Coriolis force may take.
    """

    _control_law = controllers.GlideToOpponent


@dataclass(frozen=True, kw_only=True)
class GlideslopeToLady(_Glideslope):
    """Glide to the lady within the orbital plane, and optionally steer away from opponents.

    The other arguments are those of ``GlideslopeIntercept``.

    Parameters
    ----------
    avoidance_gain_mps : float
        The size of the burn away from an opponent that is very near. With 0, opponents are ignored.
    avoidance_sigma_m : float
        That burn falls off with the distance as a Gaussian of this width.
    """

    avoidance_gain_mps: float = number(0.0)
    avoidance_sigma_m: float = number(50.0, positive=True)

    _control_law = controllers.GlideToLady


@dataclass(frozen=True, eq=False)
class PhasedState(Record):
    """The policy state of ``PhasedBandit``.

    Attributes
    ----------
    phase : int64 array, shape (N,)
        Each vehicle's phase: 0 to coast, 1 to transfer, 2 to hold and 3 to glide to the lady.
    t_in_phase : float64 array, shape (N,)
        The seconds that it has spent in that phase.
    """

    phase: Array
    t_in_phase: Array


@dataclass(frozen=True, kw_only=True)
class PhasedBandit(GlideslopeToLady):
    """Coast, transfer to a standoff ellipse round the lady, wait there, and then glide to the lady.

    Each vehicle goes through the phases on its own, and the policy's state is a ``PhasedState``. The other arguments
    are those of ``GlideslopeToLady``.

    Parameters
    ----------
    t_coast_s : float
        How long it coasts at the start.
    standoff_m : float
        The radial size of the coasting ellipse to which it transfers.
    t_hold_s : float
        How long it coasts on that ellipse.
    settle_tol_m : float
        The transfer ends once the position is within this of the ellipse, and the velocity within ``settle_tol_mps``.
    settle_tol_mps : float
        The tolerance on the velocity.
    t_transfer_max_s : float
        The transfer ends after this long in any case.
    """

    t_coast_s: float = number(low=0, finite=False)
    standoff_m: float = number(low=0)
    t_hold_s: float = number(low=0, finite=False)
    settle_tol_m: float = number(20.0, low=0)
    settle_tol_mps: float = number(0.02, low=0)
    t_transfer_max_s: float = number(3000.0, low=0, finite=False)

    def init_state(self) -> PhasedState:
        """Return the state in which every vehicle begins to coast. It needs ``n_vehicles``."""
        if self.n_vehicles is None:
            raise ConfigError("PhasedBandit.init_state needs n_vehicles, but it is None")
        return PhasedState(np.zeros(self.n_vehicles, np.int64), np.zeros(self.n_vehicles))

    def _state_rows(self, policy_state: Any, batch: Batch) -> PhasedState:
        state = self.init_state() if policy_state is None else policy_state
        require(state, (PhasedState,), "the policy_state of PhasedBandit", ArgumentError)
        count = self._sizes()[0]

        def rows(name: str, rule: Rule, dtype: type) -> Array:
            values = shaped(
                getattr(state, name), f"policy_state.{name}", (*batch_shape(batch), count), (count,), rule=rule
            )
            return np.array(np.broadcast_to(values, (batch or 1, count)).T, dtype, order="C")

        return PhasedState(rows("phase", Rule(0, 3, integer=True), np.int64), rows("t_in_phase", Rule(), np.float64))

    def _stages(self, io: ControllerIO, depth: int = 0) -> list[Stage]:
        assert io.views is not None
        return [controllers.Phased(self, *io.views, io.opponents, io.command, io.state.phase, io.state.t_in_phase)]
