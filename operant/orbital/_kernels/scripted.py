"""The base of the scripted policies, and how any policy is fitted to a scenario.

A policy is ``policy(policy_state, agent_view, seed, t) -> (command, policy_state)``.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from operant._utils.validation import must_be, real_array
from operant.engine import ArgumentError, ConfigError
from operant.engine.errors import refuse_too_large
from operant.orbital._kernels.calling import batch_of
from operant.orbital._physics.controllers import Controller, ViewRows
from operant.orbital._physics.stages import Stage
from operant.orbital._scenario.checks import FINITE, Array, Batch, Checked, batch_shape, number, require_function
from operant.orbital._scenario.frames import Frame
from operant.orbital._scenario.marks import built_in, is_built_in
from operant.orbital._scenario.records import Command, Side
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.tree import stack, tree_map


@dataclass
class ControllerIO:
    """The arrays, world axis last, that a compiled policy works on."""

    command: Array  # [vehicle, 3]
    width: int
    seeds: Array | None = None
    views: tuple[ViewRows, ViewRows] | None = None  # of itself, and of the opponents
    opponents: int = 0
    state: Any = None  # the policy's state, which it advances in place

    def read_flat_view(self, view: Array, state_dim: int, name: str) -> None:
        """Read a flat view, [value, world], as (N, G + B, d)."""
        count = len(self.command)
        objects, rest = divmod(len(view), count * state_dim)
        if rest or objects <= count:
            raise ArgumentError(
                f"{name} needs a flat observation of shape ({count}, {count} + opponents, {state_dim}), "
                f"as FullObservation gives, but agent_view has {len(view)} values"
            )
        rows = view.reshape(count * objects, state_dim, -1)
        self.views = ViewRows(rows, 0, objects + 1), ViewRows(rows, count, objects)
        self.opponents = objects - count


def vehicle_count() -> Any:
    """The field ``n_vehicles`` of a policy."""
    return number(None, low=1, high=4096, integer=True, optional=True)


class BuiltInPolicy(Checked):
    """A policy of ours. It is a frozen dataclass with the fields below, which it shares with the policies it holds.

    A scenario fills in ``n_vehicles`` and ``command_cls``, so they are needed only to call the policy directly.
    """

    n_vehicles: int | None
    command_cls: type[Command] | None

    _inner_names: ClassVar[tuple[str, ...]] = ()  # of the fields that hold other policies
    _fills_in_state: ClassVar[bool] = False  # whether it takes None for `init_state()`, and returns a state

    def __post_init__(self) -> None:
        for name in self._inner_names:
            require_function(getattr(self, name), self._name(name))
        for size in "n_vehicles", "command_cls":
            if getattr(self, size) is None:
                self._set(size, next(filter(None, (getattr(inner, size, None) for inner in self._inner())), None))
        super().__post_init__()
        kind = self.command_cls
        if kind is not None and not (isinstance(kind, type) and issubclass(kind, Command)):
            raise ConfigError(must_be(self._name("command_cls"), "an env's command class", kind))
        for name in self._inner_names:
            self._share_sizes(name)

    def _share_sizes(self, name: str) -> None:
        inner: Any = getattr(self, name)
        if isinstance(inner, BuiltInPolicy):
            sizes = {"n_vehicles": self.n_vehicles, "command_cls": self.command_cls}
            if missing := {size: value for size, value in sizes.items() if value and getattr(inner, size) is None}:
                self._set(name, dataclasses.replace(getattr(self, name), **missing))

    def _inner(self) -> list[Any]:
        return [getattr(self, name) for name in self._inner_names]

    def _as_rule(self) -> object:
        """What snapshots know it by, which is the same for policies that are equal."""
        rule = copy.copy(self)
        for name in self._inner_names:
            rule._set(name, as_rule(getattr(self, name)))
        return rule

    def _check_scenario(self, config: Scenario, side: Side) -> None:
        """Refuse a side or a scenario that it cannot play."""

    @classmethod
    def build(cls, **settings: Any) -> Self:
        """Make a policy. It is the same as calling the class with these keywords."""
        return cls(**settings)

    def _sizes(self) -> tuple[int, type[Command]]:
        if self.n_vehicles is None or self.command_cls is None:
            raise ConfigError(
                f"{type(self).__name__} needs n_vehicles and command_cls to be called, but they are "
                f"{self.n_vehicles} and {self.command_cls}. Pass them, or use SingleAgentView's opponent_policy."
            )
        return self.n_vehicles, self.command_cls


@dataclass(frozen=True, kw_only=True)
class Scripted(BuiltInPolicy):
    """A policy that runs inside the kernel. Called from Python, it takes one view or a batch of them."""

    n_vehicles: int | None = vehicle_count()
    command_cls: type[Command] | None = None

    _control_law: ClassVar[type[Controller] | None] = None  # None if it does not read the view
    _is_random: ClassVar[bool] = False  # whether its stages read seeds

    def _chain(self) -> list[Any]:
        """This policy and those that it wraps, outermost first."""
        return [self]

    def _check_sizes(self, opponents: int, state_dim: int, error: type[Exception]) -> None:
        for name, found in ("n_opponents", opponents), ("state_dim", state_dim):
            if (wanted := getattr(self, name, found)) != found:
                raise error(f"{self._name(name)} is {wanted}, but the scenario's is {found}")

    def _stages(self, io: ControllerIO, depth: int = 0) -> list[Stage]:
        assert self._control_law is not None and io.views is not None
        return [self._control_law(self, *io.views, io.opponents, io.command)]

    def _state_rows(self, policy_state: Any, batch: Batch) -> Any:
        """A checked copy of the state with the world axis last, or ``None`` if the policy keeps none."""
        return None

    @built_in
    @refuse_too_large("a policy's commands")
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Any]:
        count, kind = self._sizes()
        view, batch = flat_view(agent_view)
        io = ControllerIO(np.empty((count, 3, batch or 1)), kind.width, state=self._state_rows(policy_state, batch))
        state_dim = getattr(self, "state_dim", kind.state_dim)
        io.read_flat_view(np.ascontiguousarray(view.reshape(batch or 1, -1).T, float), state_dim, type(self).__name__)
        self._check_sizes(io.opponents, state_dim, ArgumentError)
        for stage in self._stages(io):
            stage.run_all(batch or 1)
        if io.state is not None:
            policy_state = tree_map(lambda rows: from_rows(rows, batch), io.state)
        return kind(from_rows(io.command[:, : kind.width], batch)), policy_state


def from_rows(rows: Array, batch: Batch) -> Array:
    return np.ascontiguousarray(np.moveaxis(rows, -1, 0)).reshape(*batch_shape(batch), *rows.shape[:-1])


def flat_view(agent_view: Any) -> tuple[Array, Batch]:
    """A flat observation, or a belief's mean made flat."""
    mean = getattr(agent_view, "mean", None)
    is_belief = mean is not None and not callable(mean)
    view = real_array(mean if is_belief else agent_view, "agent_view", ArgumentError)
    axes = view.ndim - (3 if is_belief else 1)
    if axes not in (0, 1) or not view.size:
        raise ArgumentError(
            f"agent_view must be a flat observation or a belief, or a batch, but has shape {view.shape}"
        )
    return view.reshape(*view.shape[:axes], -1), len(view) if axes else None


def batch_of_inputs(agent_view: Any, seed: Any, t: Any) -> Batch:
    """For policies that do not read the view, which may then be anything."""
    if np.ndim(t):
        return len(t)
    if hasattr(agent_view, "mean"):
        with contextlib.suppress(ArgumentError):
            return flat_view(agent_view)[1]
    return batch_of(seed)


def checked_grid(given: Any, name: str) -> Array:
    """A float64 copy of a table with a burn in each row."""
    grid = real_array(given, name, ConfigError)
    if grid.ndim != 2 or not grid.size:
        raise ConfigError(f"{name} must have a row for each of one or more burns, but has shape {grid.shape}")
    FINITE.check_array(grid, name, ConfigError)
    return grid.astype(float)


def fitted_grid(grid: Any, width: int) -> Array:
    """Its rows cut, or padded with zeros, to this width."""
    given, burns = np.array(grid)[:, :width], np.zeros((len(grid), width))
    burns[:, : given.shape[1]] = given
    return burns


def all_policies(policy: Any) -> list[Any]:
    """A policy and every one inside it, however deeply nested."""
    inner = policy._inner() if isinstance(policy, BuiltInPolicy) else []
    return [policy, *(each for part in inner for each in all_policies(part))]


def fills_in_state(policy: Any) -> bool:
    return any(isinstance(each, BuiltInPolicy) and each._fills_in_state for each in all_policies(policy))


def as_rule(policy: object) -> object:
    return policy._as_rule() if isinstance(policy, BuiltInPolicy) else policy


def is_compiled(policy: Any) -> bool:
    return isinstance(policy, Scripted) and all(isinstance(p, Scripted) and is_built_in(p) for p in policy._chain())


def bind_policy(policy: Any, config: Scenario, side: Side) -> Any:
    """The policy with its ``n_vehicles`` and ``command_cls`` filled in, if it is a dataclass that has them."""
    require_function(policy, f"the {side} policy")
    if not dataclasses.is_dataclass(policy):
        return policy
    values = {"n_vehicles": config.n_vehicles.get(side), "command_cls": config.command_cls}
    if isinstance(policy, Scripted):
        policy._check_sizes(config.n_vehicles.get(side.opposite()), config.layout.dynamics_state_dim, ConfigError)
        if policy._control_law is not None and config.action_frame is Frame.ECI:
            raise ConfigError(f"{type(policy).__name__} commands in RTN, so action_frame must be 'rtn', but is 'eci'")
    if isinstance(policy, BuiltInPolicy):
        policy._check_scenario(config, side)
        values |= {name: bind_policy(getattr(policy, name), config, side) for name in policy._inner_names}
    names = {field.name for field in dataclasses.fields(policy)}
    changes = {name: value for name, value in values.items() if name in names and getattr(policy, name) is not value}
    policy = copy.copy(policy) if changes else policy
    for name, value in changes.items():
        object.__setattr__(policy, name, value)
    return policy


def first_state(policy: Any, batch: Batch = None) -> Any:
    """What the policy's ``init_state`` gives each world, or ``None`` if it has no such method."""
    owner = policy.func if isinstance(policy, functools.partial) else policy  # `operant.batched` may have wrapped it
    start = getattr(owner, "init_state", None)
    if start is None:
        return None
    if batch is None:
        return start()
    if is_compiled(policy):
        return tree_map(lambda array: np.repeat(array[None], batch, axis=0), start())
    return stack([start() for _ in range(batch)])
