"""The kernels that agents act in: one side against a policy, or every vehicle for itself."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box

from operant.orbital._kernels.kernel import PlayedKernel
from operant.orbital._kernels.opponent import PythonOpponent
from operant.orbital._kernels.scripted import is_compiled, seated
from operant.orbital._scenario.checks import Array, Checked, number, require
from operant.orbital._scenario.records import SIDES, BySide

if TYPE_CHECKING:
    from operant.orbital._api.config import ScenarioConfig


@dataclass(frozen=True)
class Interface(Checked):
    """The arguments of ``operant.make`` that shape what agents are told, and not the game."""

    applied_dv: bool = False  # whether info reports it
    action_bound: float = number(math.inf, positive=True, finite=False)  # of the space, for learners that need one

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.applied_dv, (bool, np.bool_), "applied_dv")

    def _name(self, field: str) -> str:
        return field

    def space(self, length: int) -> Box:
        return Box(-self.action_bound, self.action_bound, (length,), np.float32)


class OrbitalSide(PlayedKernel):
    """One agent commands every vehicle of the controlled side. Rewards by vehicle are added up."""

    def __init__(self, num_worlds: int, config: ScenarioConfig, numbers: Mapping[str, Any], face: Interface) -> None:
        side, other = config.controlled_side, config.controlled_side.opposite()
        count, width = config.n_vehicles.get(side), config.command_cls.width
        super().__init__(num_worlds, config, face.space(count * width), numbers)
        self.observes(*self._watch(side)[0])
        policy = seated(config._of(other, "policy"), config, other)
        self.opponent = None if is_compiled(policy) else PythonOpponent(self, other, policy)
        commands = {
            side: self.actions(dtype=np.float64).reshape(count, width, -1),
            other: self.opponent.command if self.opponent else self._seat(other, policy),
        }
        applied = {side: self.info("applied_dv", float, (count, 3), at_reset=False)} if face.applied_dv else {}
        self._start(SIDES.map(commands.__getitem__), SIDES.map(applied.get), [self._payout([self.fleets.get(side)])])
        if self.opponent:
            self.before_step, self.after_reset = self._before_step, self._after_reset

    def _before_step(self, live: Array) -> None:
        if self.opponent:
            self.opponent.decide(live)
        if hasattr(self, "after_step"):
            super()._before_step(live)

    def _after_reset(self, restarted: Array) -> None:
        if self.opponent:
            self.opponent.restart(restarted)
        super()._after_reset(restarted)

    def _pay(self, rewards: BySide[Array]) -> None:
        self.view("reward")[:] = rewards.get(self.config.controlled_side).reshape(self.num_worlds, -1).sum(axis=1)


class OrbitalVehicles(PlayedKernel):
    """Each vehicle is an agent. It gets its side's whole reward, or its own if rewards are by vehicle."""

    def __init__(self, num_worlds: int, config: ScenarioConfig, numbers: Mapping[str, Any], face: Interface) -> None:
        agents = {f"{side}_{v}": side for side, count in config.n_vehicles.items() for v in range(count)}
        super().__init__(num_worlds, config, {agent: face.space(config.command_cls.width) for agent in agents}, numbers)
        views = [names for side, _ in SIDES.items() for names in self._watch(side, by_vehicle=True)]
        for agent, names in zip(agents, views, strict=True):
            self.observes(*names, agent=agent)
        applied: BySide[Any] = BySide(None, None)
        if face.applied_dv:
            applied = self._by_side(self.info("applied_dv", float, 3, at_reset=False, by_agent=True))
        paying = self._payout([self.fleets.get(side) for side in agents.values()])
        self._start(self._by_side(self.actions(dtype=np.float64)), applied, [paying])

    def _by_side(self, rows: Array) -> BySide[Array]:
        return BySide(rows[: self.config.n_guards], rows[self.config.n_guards :])

    def _pay(self, rewards: BySide[Array]) -> None:
        for side, rows in self._by_side(self.view("reward").T).items():
            rows[...] = rewards.get(side).T
