"""Where a kernel's commands come from, and who is given its rewards."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from operant._utils.validation import Boolean
from operant.engine import ConfigError
from operant.orbital._kernels.calling import Purpose
from operant.orbital._kernels.copying import Recording
from operant.orbital._kernels.fields import Fields
from operant.orbital._kernels.observers import FlatObserver
from operant.orbital._kernels.opponent import PythonOpponent
from operant.orbital._kernels.scripted import ControllerIO, Scripted, as_rule, bind_policy, is_compiled
from operant.orbital._physics.controllers import ViewRows
from operant.orbital._physics.stages import Copy, MarkDone, Stage
from operant.orbital._scenario.checks import Array, Checked, number
from operant.orbital._scenario.records import SIDES, BySide, Side
from operant.orbital._scenario.scenario import Scenario


class CommandSource:
    """The part of a kernel that differs between the interfaces, apart from its observer.

    Attributes
    ----------
    action_space, former_class, rules, former_rules
        What the kernel tells the engine.
    rows, applied : BySide
        Each side's commands, [vehicle, component, world], and where its velocity changes go, if anywhere.
    ended : array
        The flags that an ending raises.
    deciding, finishing : lists of stages
        They run after the observer's, and at the end of a step.
    opponent : PythonOpponent or None
    agent_sides : list of Side
        One for each agent, if there are any.
    """

    rows: BySide[Array]
    action_space: Box | dict[str, Box] | None = None
    rules: Mapping[str, Any] | None = None  # its own, if anyone can take a snapshot
    former_rules: Mapping[str, Any] | None = None
    former_class: str | None = None  # what the first release's snapshots call the kernel
    is_stateless = False  # the caller holds the state, so the engine must neither end episodes nor call Python

    def __init__(self) -> None:
        self.deciding: list[Stage] = []
        self.finishing: list[Stage] = []
        self.applied: BySide[Any] = BySide(None, None)
        self.opponent: PythonOpponent | None = None
        self.agent_sides: list[Side] = []
        self.options = AgentOptions()

    def declare(self, fields: Fields) -> None:
        """Declare the fields that it needs. A subclass also sets ``rows``."""
        self.fields = fields
        self.ended = fields.kernel.view("terminated")

    def pay(self, rewards: BySide[Array]) -> None:
        """Deliver the rewards of a Python function, each (worlds,) or (worlds, vehicles)."""
        raise NotImplementedError


class CallerCommands(CommandSource):
    """The functional interface writes both sides' commands, and reads ``done``."""

    is_stateless = True

    def declare(self, fields: Fields) -> None:
        super().declare(fields)
        self.rows = SIDES.map(lambda side: fields.vectors(side, "command", fields.config.command_cls.width))
        self.applied = SIDES.map(lambda side: fields.vectors(side, "applied_dv"))
        self.ended, self.done = fields.scratch("ended", np.short), fields.scratch("done", np.uint8)
        self.finishing.append(MarkDone(self.ended, fields.rows.step, fields.config.max_steps, self.done))


class ObservedCommands(CommandSource):
    """Commands from agents and policies that read flat observations."""

    def __init__(self, observer: FlatObserver) -> None:
        super().__init__()
        self.observer = observer
        self.policy_states: dict[Side, Any] = {}  # the fields of the compiled policies that keep a state

    def _compile(self, side: Side, policy: Scripted) -> Array:
        """Have a compiled policy command a side. It decides in ``observe``, so its next command can be read."""
        fields = self.fields
        io = ControllerIO(fields.vectors(side, "command"), fields.config.command_cls.width)
        core = policy._chain()[-1]
        if core._control_law is not None:
            self._show_view(io, side, type(core).__name__)
        if any(each._is_random for each in policy._chain()):
            seeding, io.seeds = fields.seed_stage(Purpose.POLICY, side)
            self.deciding.append(seeding)
        if (start := core._state_rows(None, None)) is not None:
            kept = {
                name: fields.kernel.state(f"{side}_{name}", rows.dtype, len(rows)) for name, rows in vars(start).items()
            }
            coming = {
                name: fields.scratch(f"{side}_next_{name}", rows.dtype, (len(rows),)) for name, rows in kept.items()
            }
            self.deciding += map(Copy, kept.values(), coming.values())
            self.finishing += map(Copy, coming.values(), kept.values())
            self.policy_states[side], io.state = type(start)(**kept), type(start)(**coming)
        self.deciding += policy._stages(io)
        return io.command

    def _show_view(self, io: ControllerIO, side: Side, policy_name: str) -> None:
        own, other = self.fields.own_and_other(side)
        if side not in self.observer.sides:
            self.observer.watch(side)
        if self.observer.sees_everything(side):
            io.views, io.opponents = (ViewRows(own, 0, 1), ViewRows(other, 0, 0)), len(other)
            return
        self.observer.check_full_length(side, policy_name)
        (view,) = self.observer.views[side]
        io.read_flat_view(view, own.shape[1], policy_name)


class PolicyCommands(ObservedCommands):
    """A rollout's. Each side has a compiled policy or, where that is ``None``, the recorder writes its commands."""

    def __init__(self, observer: FlatObserver, policies: BySide[Scripted | None]) -> None:
        super().__init__(observer)
        self._policies = policies

    def declare(self, fields: Fields) -> None:
        super().declare(fields)
        SIDES.map(self.observer.watch)
        self.rows = SIDES.map(self._command_rows)
        self.applied = SIDES.map(lambda side: fields.vectors(side, "applied_dv"))
        self.rewards = fields.rewards  # of the last step, with the world axis last
        self.recording = Recording(fields.rows.step)
        self.deciding.append(self.recording)

    def _command_rows(self, side: Side) -> Array:
        policy = self._policies.get(side)
        return self.fields.vectors(side, "command") if policy is None else self._compile(side, policy)

    def pay(self, rewards: BySide[Array]) -> None:
        self.rewards = rewards.map(np.transpose)


@dataclass(frozen=True)
class AgentOptions(Checked):
    """The arguments of ``operant.make`` that shape what agents are told, and not the game."""

    applied_dv: bool = False  # whether info reports it
    action_bound: float = number(math.inf, positive=True, finite=False)  # of the space, for learners that need one

    def __post_init__(self) -> None:
        super().__post_init__()
        Boolean().check(self.applied_dv, "applied_dv", ConfigError)

    def _name(self, field: str) -> str:
        return field

    def space(self, length: int) -> Box:
        return Box(-self.action_bound, self.action_bound, (length,), np.float32)


class SideAgent(ObservedCommands):
    """One agent commands every vehicle of the controlled side, against a policy. Rewards by vehicle are added up."""

    former_class = "OrbitalSide"

    def __init__(self, observer: FlatObserver, config: Scenario, options: AgentOptions) -> None:
        super().__init__(observer)
        self.options, self._side, other = options, config.controlled_side, config.controlled_side.opposite()
        self.agent_sides = [self._side]
        self._shape = config.n_vehicles.get(self._side), config.command_cls.width
        self._policy = bind_policy(config._policy(other), config, other)
        self.action_space = options.space(math.prod(self._shape))
        self.rules = {"agents": "one side", "controlled_side": self._side, f"{other}_policy": as_rule(self._policy)}
        self.former_rules = {f"{other}_policy": self._policy}  # older snapshots know a regulator by its scales

    def declare(self, fields: Fields) -> None:
        super().declare(fields)
        kernel, side, other = fields.kernel, self._side, self._side.opposite()
        kernel.observes(*self.observer.watch(side)[0])
        if is_compiled(self._policy):
            theirs = self._compile(other, self._policy)
        else:
            self.opponent = PythonOpponent(fields, self.observer, other, self._policy, f"{other}_policy")
            theirs = self.opponent.command
        ours = kernel.actions(dtype=np.float64).reshape(*self._shape, -1)
        self.rows = SIDES.map(lambda each: ours if each is side else theirs)
        if self.options.applied_dv:
            applied = kernel.info("applied_dv", float, (self._shape[0], 3), at_reset=False)
            self.applied = SIDES.map(lambda each: applied if each is side else None)
        self.finishing.append(kernel.reward_stage([fields.fleets.get(side)]))

    def pay(self, rewards: BySide[Array]) -> None:
        self.fields.kernel.view("reward")[:] = rewards.get(self._side).reshape(self.fields.num_worlds, -1).sum(axis=1)


class VehicleAgents(ObservedCommands):
    """Each vehicle is an agent. It gets its side's whole reward, or its own if rewards are by vehicle."""

    former_class = "OrbitalVehicles"

    def __init__(self, observer: FlatObserver, config: Scenario, options: AgentOptions) -> None:
        super().__init__(observer)
        self.options, self._guards = options, config.n_guards
        self._sides = {f"{side}_{v}": side for side, count in config.n_vehicles.items() for v in range(count)}
        self.agent_sides = list(self._sides.values())
        self.action_space = {agent: options.space(config.command_cls.width) for agent in self._sides}
        self.rules = {"agents": "every vehicle"}

    def declare(self, fields: Fields) -> None:
        super().declare(fields)
        kernel = fields.kernel
        views = [names for side in Side for names in self.observer.watch(side)]
        for agent, names in zip(self._sides, views, strict=True):
            kernel.observes(*names, agent=agent)
        if self.options.applied_dv:
            self.applied = self._by_side(kernel.info("applied_dv", float, 3, at_reset=False, by_agent=True))
        self.rows = self._by_side(kernel.actions(dtype=np.float64))
        self.finishing.append(kernel.reward_stage([fields.fleets.get(side) for side in self._sides.values()]))

    def _by_side(self, rows: Array) -> BySide[Array]:
        return BySide(rows[: self._guards], rows[self._guards :])

    def pay(self, rewards: BySide[Array]) -> None:
        for side, rows in self._by_side(self.fields.kernel.view("reward").T).items():
            rows[...] = rewards.get(side).T
