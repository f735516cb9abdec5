"""What a game takes and gives. Shapes are for one world; a batch adds a leading axis to each array."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from operant._utils.modules import picklable
from operant._utils.validation import Choice, real_array
from operant.engine import ArgumentError, ConfigError
from operant.orbital._scenario.checks import Array, Batch, require
from operant.orbital._scenario.fleet import FleetState
from operant.orbital._scenario.frames import ReferenceOrbitState
from operant.orbital._scenario.tree import Record

T = TypeVar("T")
U = TypeVar("U")


class Side(StrEnum):
    """The two sides, as a string enum: ``GUARD`` (``"guard"``) and ``BANDIT`` (``"bandit"``)."""

    GUARD = "guard"
    BANDIT = "bandit"

    def opposite(self) -> Side:
        """Return the other side."""
        return Side.BANDIT if self is Side.GUARD else Side.GUARD


_SIDE = Choice(Side)


def side_of(value: Side | str, name: str = "side") -> Side:
    return value if isinstance(value, Side) else _SIDE.check(value, name, ConfigError)


@dataclass(frozen=True, eq=False)
class BySide(Record, Generic[T]):
    """A pair of values, ``guard`` and ``bandit``, one for each side."""

    guard: T
    bandit: T

    def get(self, side: Side | str) -> T:
        """Return the value of ``side``."""
        return self.guard if side_of(side) is Side.GUARD else self.bandit

    def map(self, fn: Callable[[T], U]) -> BySide[U]:
        """Return a ``BySide`` with ``fn`` applied to each value."""
        return BySide(fn(self.guard), fn(self.bandit))

    def items(self) -> tuple[tuple[Side, T], tuple[Side, T]]:
        """Return the two pairs ``(side, value)``, the guards' first."""
        return (Side.GUARD, self.guard), (Side.BANDIT, self.bandit)


SIDES = BySide(Side.GUARD, Side.BANDIT)


@picklable
@dataclass(frozen=True, eq=False)
class Command(Record):
    """The velocity change (m/s) that each vehicle of a side asks for: ``dv`` is (N, width), in the action frame."""

    dv: Array

    width: ClassVar[int] = 3
    state_dim: ClassVar[int] = 6  # of the vehicles that take it, by which a policy reads a flat view

    @classmethod
    def zeros(cls, n: int) -> Self:
        return cls(np.zeros((n, cls.width)))


@picklable
class InPlaneCommand(Command):
    """A command without a normal component, for vehicles that move in space."""

    width = 2


@picklable
class PlanarCommand(InPlaneCommand):
    """A command for vehicles that stay in the orbital plane."""

    state_dim = 4


@dataclass(frozen=True, eq=False)
class Actions(Record):
    """The commands of both sides for one step.

    Parameters
    ----------
    sides : BySide
        Each side's command, made with ``env.guard_command_cls(dv=...)`` or ``env.bandit_command_cls(dv=...)``. ``dv``
        is the velocity change (m/s) that each vehicle asks for, in the config's ``action_frame``. Its shape is (N, 3),
        or (N, 2) in the ``"rt"`` frame.
    """

    sides: BySide[Command]


@dataclass(frozen=True, eq=False)
class EnvState(Record):
    """The whole state of one world, or of a batch if every array has a leading axis.

    Attributes
    ----------
    t : float64
        The seconds since the reset.
    step : int64
        The steps since the reset.
    guards, bandits : FleetState
        Each side's vehicles. A fleet has only those of these float64 arrays that its components and the dynamics give
        it:

        - ``rtn``, (N, 6), or ``rt``, (N, 4): the position (m) and then the velocity (m/s) relative to the lady.
          ``relative`` is whichever of the two it has.
        - ``eci``, (N, 6): the inertial position and velocity.
        - ``propellant_mass``, (N,): in kilograms.
    reference_orbit : ReferenceOrbitState
        Where the lady is now.
    ic_valid : bool
        Whether the start passed the validators of the ``ICSpec``.
    dwell_catch, dwell_breach : int64 array, shape (B,)
        Each bandit's consecutive steps in a guard's zone and in the lady's. Only lady-bandit-guard counts them.
    """

    t: Any
    step: Any
    guards: FleetState
    bandits: FleetState
    reference_orbit: ReferenceOrbitState
    ic_valid: Any
    dwell_catch: Array
    dwell_breach: Array

    def fleet(self, side: Side | str) -> FleetState:
        """Return ``guards`` or ``bandits``, according to ``side``."""
        return BySide(self.guards, self.bandits).get(side)


def batch_of_state(state: Any, name: str = "state") -> Batch:
    require(state, (EnvState,), name, ArgumentError)
    shape = real_array(state.t, f"{name}.t", ArgumentError).shape
    if len(shape) > 1 or 0 in shape:
        raise ArgumentError(f"{name} must be one world or a batch of them, but its t has shape {shape}")
    return shape[0] if shape else None


@dataclass(frozen=True, eq=False)
class Observation(Record):
    """One channel of what a side's vehicles see. A sensor returns a tuple of these.

    Row i is what vehicle i sees of **its own side in order, and then of the opponents**. The built-in sensors give
    values relative to the lady, not to the observer, and observe neither propellant nor time. Only a filter reads the
    fields after ``visible``. In a batch whose worlds have different functions, ``obs_fn`` and ``visibility_score_fn``
    are arrays with one for each world.

    Parameters
    ----------
    obs : array, shape (N, G + B, k)
        The readings. k is d, or d / 2 for ``RangeLimitedObservation``.
    visible : bool array, shape (N, G + B)
        Which readings were made. Ignore ``obs`` where this is false.
    obs_matrix : array, shape (k, d)
        The matrix H that gives a reading from a state.
    obs_noise : array, shape (k, k) or (N, G + B, k, k)
        The covariance R of a reading's error, or one for each observer and object.
    obs_fn : callable
        For a nonlinear sensor, ``h(x)`` in place of ``obs_matrix``. It gives the (k,) reading of one state, or (M, k)
        for M rows of states if it is marked with ``operant.batched``.
    visibility_score_fn : callable
        For a particle filter's ``negative_info``. It maps particles, (N, G + B, K, d), to scores, (N, G + B, K), that
        are positive where the sensor would see them. If it is marked with ``operant.batched``, both have a leading axis
        of worlds.
    """

    obs: Array
    visible: Array
    obs_matrix: Any = None
    obs_noise: Any = None
    obs_fn: Any = None
    visibility_score_fn: Any = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles lack the functions."""
        vars(self).update(state)
        for name in "obs_fn", "visibility_score_fn":
            vars(self).setdefault(name, None)


Channels = tuple[Observation, ...]


@dataclass(frozen=True, eq=False)
class SideOutput(Record):
    """What one side gets from a reset or a step of ``OrbitalGymEnv``.

    Attributes
    ----------
    obs : tuple of Observation
        The channels of its sensor.
    reward : float64, or array of shape (N,)
        The side's reward, or each vehicle's if ``reward_fn`` gives those. It is 0 at a reset.
    done : bool
        Whether the episode has ended, by the time limit or otherwise.
    """

    obs: tuple[Observation, ...]
    reward: Any
    done: Any


@dataclass(frozen=True, eq=False)
class StepOutput(Record):
    """The result of a step of ``OrbitalGymEnv``.

    Attributes
    ----------
    state : EnvState
        The state after the step.
    outputs : BySide of SideOutput
        Each side's observation and reward.
    episode_done : bool
        Whether the episode has ended, by the time limit or otherwise.
    info : dict
        ``info["applied_dv"]`` is a ``BySide`` of the burns that were really made. Each is (N, 3), in m/s and in the
        frame of the dynamics.
    """

    state: EnvState
    outputs: BySide[SideOutput]
    episode_done: Any
    info: dict[str, Any]


@dataclass(frozen=True, eq=False)
class SideTrajectory(Record):
    """One side's part of a ``operant.orbital.Trajectory``, with a row for each of its T steps.

    Attributes
    ----------
    obs : array, shape (T, length)
        The side's flat observation before each step. It is frozen after the episode's end.
    action : command
        ``action.dv``, (T, N, 2 or 3), is what the policy asked for, before the thruster's limit. After the end it is
        the policy's answer to the frozen inputs.
    reward : array, shape (T,) or (T, N)
        The reward of each step. It is 0 after the end.
    done : bool array, shape (T,)
        The same as the trajectory's ``episode_done``.
    policy_state : any
        The policy's state before each step, with a time axis on each of its arrays. It is frozen after the end.
    """

    obs: Array
    action: Command
    reward: Array
    done: Array
    policy_state: Any


@dataclass(frozen=True, eq=False)
class Trajectory(Record):
    """The record of a rollout. Its arrays have the axes batch (if any), time, vehicle and feature.

    It has exactly T = ``n_steps`` rows, even if the episode ends sooner. ``operant.orbital.episode_mask`` marks the
    rows that belong to the episode.

    Attributes
    ----------
    env_state : EnvState
        Row t is the state **before** step t, so row 0 is the reset. The rows after the episode's last step all hold the
        state in which it ended.
    sides : BySide of SideTrajectory
        Each side's observations, commands and rewards.
    applied_dv : BySide of arrays, shape (T, N, 3)
        The burns that were really made, in m/s and in the frame of the dynamics. They are 0 after the end.
    episode_done : bool array, shape (T,)
        True on the step that ends the episode, and on every later row.
    final_state : EnvState
        The state after the episode's last step, or after the last row. It has no time axis.
    controlled_side : Side
        That of the config.

    Notes
    -----
    In memory a batch has its worlds side by side, which makes recording fast. If a library needs C order, use
    ``tree_map(np.ascontiguousarray, traj)``. No two arrays share memory, so keeping one does not keep the others.

    Examples
    --------
    >>> import numpy as np
    >>> from operant import orbital
    >>> env = orbital.OrbitalGymEnv(orbital.make_lady_bandit_guard(n_guards=2))
    >>> players = orbital.BySide(orbital.LeadInterceptPursuer(), orbital.ZeroControl())
    >>> traj = orbital.rollout(env, players, None, seed=range(50), n_steps=200)
    >>> mask = orbital.episode_mask(traj)
    >>> lengths = mask.sum(axis=1)
    >>> returns = traj.sides.map(lambda side: side.reward.sum(axis=1))
    >>> last_rewards = traj.sides.guard.reward[np.arange(50), lengths - 1]
    >>> path = traj.env_state.guards.rtn[7, mask[7], 1, :3]  # seed 7, guard 1's positions
    >>> episode = orbital.tree_map(lambda array: array[7], traj)  # the rollout of seed 7 alone
    >>> transitions = orbital.tree_map(lambda array: array[mask], traj.sides.guard)  # in one axis
    >>> seen = traj.sides.guard.obs.reshape(50, 200, 2, 3, 6)  # batch, time, observer, object, state
    >>> itself, opponents = seen[:, :, [0, 1], [0, 1]], seen[:, :, :, 2:]
    """

    env_state: EnvState
    sides: BySide[SideTrajectory]
    applied_dv: BySide[Array]
    episode_done: Array
    final_state: EnvState
    controlled_side: Side


def episode_mask(traj: Trajectory) -> Array:
    """Mark the rows of a trajectory that belong to its episode.

    Parameters
    ----------
    traj : Trajectory
        One episode, or a batch.

    Returns
    -------
    bool array, shape (T,) or (batch, T)
        True up to and **including** the step that ends the episode, and false after it.
    """
    require(traj, (Trajectory,), "traj", ArgumentError)
    done = np.asarray(traj.episode_done, bool)
    mask = np.ones_like(done)
    mask[..., 1:] = ~np.logical_or.accumulate(done[..., :-1], axis=-1)
    return mask
