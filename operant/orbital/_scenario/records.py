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
    """The guards defend the lady, and the bandits intrude."""

    GUARD = "guard"
    BANDIT = "bandit"

    def opposite(self) -> Side:
        return Side.BANDIT if self is Side.GUARD else Side.GUARD


_SIDE = Choice(Side)


def side_of(value: Side | str, name: str = "side") -> Side:
    return value if isinstance(value, Side) else _SIDE.check(value, name, ConfigError)


@dataclass(frozen=True, eq=False)
class BySide(Record, Generic[T]):
    """One value for each side."""

    guard: T
    bandit: T

    def get(self, side: Side | str) -> T:
        return self.guard if side_of(side) is Side.GUARD else self.bandit

    def map(self, fn: Callable[[T], U]) -> BySide[U]:
        return BySide(fn(self.guard), fn(self.bandit))

    def items(self) -> tuple[tuple[Side, T], tuple[Side, T]]:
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
    """Both sides' commands."""

    sides: BySide[Command]


@dataclass(frozen=True, eq=False)
class EnvState(Record):
    """A whole world.

    Attributes
    ----------
    t, step
        Seconds and steps since the reset.
    ic_valid
        Whether the start passed the validators.
    dwell_catch, dwell_breach : (B,)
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
        return BySide(self.guards, self.bandits).get(side)


def batch_of_state(state: Any, name: str = "state") -> Batch:
    require(state, (EnvState,), name, ArgumentError)
    shape = real_array(state.t, f"{name}.t", ArgumentError).shape
    if len(shape) > 1 or 0 in shape:
        raise ArgumentError(f"{name} must be one world or a batch of them, but its t has shape {shape}")
    return shape[0] if shape else None


@dataclass(frozen=True, eq=False)
class Observation(Record):
    """One channel of what a side's N vehicles see: their own side in order, then the opponents.

    Attributes
    ----------
    obs : (N, G + B, k)
    visible : bool, (N, G + B)
    obs_matrix, obs_noise : (k, d) and (k, k)
        How a reading follows from a state, and the covariance of its error, which may also be (N, G + B, k, k).
        Only a filter reads these and the rest.
    obs_fn : callable, optional
        A nonlinear ``h(x) -> (k,)``, in place of ``obs_matrix``.
    visibility_score_fn : callable, optional
        Maps particles, (N, G + B, K, d), to scores, (N, G + B, K), that are positive where the sensor would see them.

    In a batch, either function may be an array with one for each world.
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
    """A side's channels, its reward (a scalar, or one for each vehicle) and whether the episode is over."""

    obs: tuple[Observation, ...]
    reward: Any
    done: Any


@dataclass(frozen=True, eq=False)
class StepOutput(Record):
    """The result of a step. ``info["applied_dv"]`` has each side's velocity changes, (N, 3), in the truth frame."""

    state: EnvState
    outputs: BySide[SideOutput]
    episode_done: Any
    info: dict[str, Any]


@dataclass(frozen=True, eq=False)
class SideTrajectory(Record):
    """One side's rows: ``obs`` (flat) and ``policy_state`` before each step, and the rest of that step."""

    obs: Array
    action: Command
    reward: Array
    done: Array
    policy_state: Any


@dataclass(frozen=True, eq=False)
class Trajectory(Record):
    """A rollout, with axes batch (if any), time, vehicle, feature.

    Row t of ``env_state`` is the state before step t. After the episode's last step the states are frozen,
    rewards and ``applied_dv`` are zero and ``episode_done`` stays true. ``final_state`` has no time axis.
    """

    env_state: EnvState
    sides: BySide[SideTrajectory]
    applied_dv: BySide[Array]
    episode_done: Array
    final_state: EnvState
    controlled_side: Side


def episode_mask(traj: Trajectory) -> Array:
    """Which rows belong to the episode: true up to and including its last step, and false ever after."""
    require(traj, (Trajectory,), "traj", ArgumentError)
    done = np.asarray(traj.episode_done, bool)
    mask = np.ones_like(done)
    mask[..., 1:] = ~np.logical_or.accumulate(done[..., :-1], axis=-1)
    return mask
