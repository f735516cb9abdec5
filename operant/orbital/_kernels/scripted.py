"""What a policy is: ``policy(policy_state, agent_view, seed, t) -> (command, policy_state)``."""

from __future__ import annotations

import copy
import dataclasses
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from operant.engine import ArgumentError, ConfigError
from operant.engine.arguments import real_array
from operant.orbital._kernels.calling import Seeds, call, checked_dv, is_native, native
from operant.orbital._physics import controllers as _pilots
from operant.orbital._physics.stages import Stage
from operant.orbital._scenario.checks import Array, Batch, Checked, lead, number, require_function
from operant.orbital._scenario.frames import Frame
from operant.orbital._scenario.records import Command, Side
from operant.orbital._scenario.tree import stack, tree_map

if TYPE_CHECKING:
    from operant.orbital._api.config import ScenarioConfig


@dataclass
class Cockpit:
    """The arrays, world axis last, that a compiled policy works on."""

    command: Array  # [vehicle, 3]
    width: int
    seeds: Array | None = None
    sights: tuple[_pilots.Sight, _pilots.Sight] | None = None  # of itself, and of the opponents
    opponents: int = 0
    memory: Any = None  # the policy's state, which it advances in place

    def look_through(self, view: Array, state_dim: int, name: str) -> None:
        """Read a flat view, [value, world], as (N, G + B, d)."""
        count = len(self.command)
        objects, rest = divmod(len(view), count * state_dim)
        if rest or objects <= count:
            raise ArgumentError(
                f"{name} reads its view as ({count}, {count} + opponents, {state_dim}), as FullObservation gives it, "
                f"but the view has {len(view)} values"
            )
        rows = view.reshape(count * objects, state_dim, -1)
        self.sights = _pilots.Sight(rows, 0, objects + 1), _pilots.Sight(rows, count, objects)
        self.opponents = objects - count


@dataclass(frozen=True, kw_only=True)
class Scripted(Checked):
    """A policy that runs inside the kernel. Called from Python, it takes one view or a batch of them.

    A scenario fills in ``n_vehicles`` and ``command_cls``, so they are needed only for such calls.
    """

    n_vehicles: int | None = number(None, low=1, high=4096, whole=True, optional=True)
    command_cls: type[Command] | None = None

    _pilot: ClassVar[type[_pilots.Pilot]]

    def __post_init__(self) -> None:
        super().__post_init__()
        kind = self.command_cls
        if kind is not None and not (isinstance(kind, type) and issubclass(kind, Command)):
            raise ConfigError(f"{self._name('command_cls')} must be an env's command class, but is {kind!r:.80}")

    @classmethod
    def build(cls, **settings: Any) -> Self:
        """The same as calling the class."""
        return cls(**settings)

    def _sizes(self) -> tuple[int, type[Command]]:
        if self.n_vehicles is None or self.command_cls is None:
            raise ConfigError(
                f"{type(self).__name__} needs n_vehicles and command_cls to be called, but they are "
                f"{self.n_vehicles} and {self.command_cls}. Pass them, or use SingleAgentView's opponent_policy."
            )
        return self.n_vehicles, self.command_cls

    def _chain(self) -> list[Any]:
        """This policy and those that it wraps, outermost first."""
        return [self]

    def _check_sizes(self, opponents: int, state_dim: int, error: type[Exception]) -> None:
        for name, found in ("n_opponents", opponents), ("state_dim", state_dim):
            if (wanted := getattr(self, name, found)) != found:
                raise error(f"{self._name(name)} is {wanted}, but the scenario's is {found}")

    def _stages(self, cockpit: Cockpit, depth: int = 0) -> list[Stage]:
        assert cockpit.sights is not None
        return [self._pilot(self, *cockpit.sights, cockpit.opponents, cockpit.command)]

    def _memory(self, policy_state: Any, batch: Batch) -> Any:
        """A checked copy of the state with the world axis last, or ``None`` if the policy keeps none."""
        return None

    @native
    def __call__(self, policy_state: Any, agent_view: Any, seed: Any = None, t: Any = None) -> tuple[Command, Any]:
        count, kind = self._sizes()
        view, batch = flat_view(agent_view)
        cockpit = Cockpit(np.empty((count, 3, batch or 1)), kind.width, memory=self._memory(policy_state, batch))
        state_dim = getattr(self, "state_dim", kind.state_dim)
        cockpit.look_through(
            np.ascontiguousarray(view.reshape(batch or 1, -1).T, float), state_dim, type(self).__name__
        )
        self._check_sizes(cockpit.opponents, state_dim, ArgumentError)
        for stage in self._stages(cockpit):
            stage._run_all(batch or 1)
        if cockpit.memory is not None:
            policy_state = tree_map(lambda rows: from_rows(rows, batch), cockpit.memory)
        return kind(from_rows(cockpit.command[:, : kind.width], batch)), policy_state


def from_rows(rows: Array, batch: Batch) -> Array:
    return np.ascontiguousarray(np.moveaxis(rows, -1, 0)).reshape(*lead(batch), *rows.shape[:-1])


def flat_view(agent_view: Any) -> tuple[Array, Batch]:
    """A flat observation, or a belief's mean made flat."""
    mean = getattr(agent_view, "mean", None)
    is_belief = mean is not None and not callable(mean)
    view = real_array(mean if is_belief else agent_view, "agent_view")
    axes = view.ndim - (3 if is_belief else 1)
    if axes not in (0, 1) or not view.size:
        raise ArgumentError(
            f"agent_view must be a flat observation or a belief, or a batch, but has shape {view.shape}"
        )
    return view.reshape(*view.shape[:axes], -1), len(view) if axes else None


def is_compiled(policy: Any) -> bool:
    return isinstance(policy, Scripted) and all(isinstance(p, Scripted) and is_native(p) for p in policy._chain())


def seated(policy: Any, config: ScenarioConfig, side: Side) -> Any:
    """The policy with its ``n_vehicles`` and ``command_cls`` filled in, if it is a dataclass that has them."""
    require_function(policy, f"the {side} policy")
    if not dataclasses.is_dataclass(policy):
        return policy
    values = {"n_vehicles": config.n_vehicles.get(side), "command_cls": config.command_cls}
    if isinstance(policy, Scripted):
        policy._check_sizes(config.n_vehicles.get(side.opposite()), config.layout.dynamics_state_dim, ConfigError)
        if hasattr(policy, "_pilot") and config.action_frame is Frame.ECI:
            raise ConfigError(f"{type(policy).__name__} commands in RTN, so action_frame must be 'rtn', but is 'eci'")
        if wrapped := policy._chain()[1:]:
            values["base"] = seated(wrapped[0], config, side)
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
    if start is None or batch is None:
        return start and start()
    if is_compiled(policy):
        return tree_map(lambda array: np.repeat(array[None], batch, axis=0), start())
    return stack([start() for _ in range(batch)])


def act(
    policy: Any, batch: Batch, inputs: tuple[Any, Any, Seeds, Any], shape: tuple[int, int], name: str, rows: Any = None
) -> tuple[Array, Any]:
    """Call a policy on its four ``inputs``, and return its checked velocity changes and its new state."""

    def tidy(result: Any, batch: Batch) -> tuple[Array, Any]:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError(f"{name} must return (command, policy_state), but returned {result!r:.120}")
        dv = checked_dv(result[0], shape, batch, f"the dv of {name}'s command")
        return dv, result[1] if batch is None else tree_map(lambda part: by_world(part, batch, name), result[1])

    return call(policy, batch, inputs, tidy, rows)


def by_world(value: Any, batch: int, name: str) -> Array:
    """A copy of one part of the state that a batched function returned. A bare number holds for every world."""
    array = np.array(value)
    if array.ndim and len(array) != batch:
        raise ArgumentError(
            f"{name} takes batches, so each array of its state must start with an axis of {batch} worlds, "
            f"but one has shape {array.shape}"
        )
    return array if array.ndim else np.full(batch, array)
