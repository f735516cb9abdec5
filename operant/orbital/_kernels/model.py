"""The kernel in which a planner tries its actions: one side's macro steps, against models of everyone else."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from operant.orbital._kernels.callbacks import PythonScoring
from operant.orbital._kernels.calling import call
from operant.orbital._kernels.commands import ObservedCommands
from operant.orbital._kernels.copying import copy_out
from operant.orbital._kernels.fields import Fields
from operant.orbital._kernels.observers import FlatObserver
from operant.orbital._kernels.opponent import PythonOpponent
from operant.orbital._kernels.scripted import is_compiled
from operant.orbital._kernels.stages import MotionStages, ScoringStages, reset_stages
from operant.orbital._physics.macro import GridBurns, JoinTeam, MacroStep
from operant.orbital._physics.stages import TILE_SIZE, Chain, Clock, Pipeline
from operant.orbital._scenario.channels import flatten_observations
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.flat import RESERVED
from operant.orbital._scenario.frames import Frame
from operant.orbital._scenario.records import SIDES, Actions, BySide, Side
from operant.orbital._scenario.scenario import Scenario, zero_actions


@dataclass(frozen=True, eq=False)
class Model:
    """The description of a ``ModelKernel``.

    Attributes
    ----------
    discount : float
        For each of the ``action_repeat`` steps within a macro step.
    policies : BySide
        The opponent's model. The planning side has its teammates' if one vehicle plans alone, and else ``None``.
    view_fn : callable
        From a side's channels to its model's view.
    grid : array or None
        The burns that a vehicle chooses from, or ``None`` for any.
    shows_state : bool
        Whether the observation is the whole flat state, for a value function, or only the time.
    """

    config: Scenario
    side: Side
    action_repeat: int
    discount: float
    policies: BySide[Any]
    view_fn: Any
    grid: Array | None
    shows_state: bool

    @property
    def plans_alone(self) -> bool:
        return self.policies.get(self.side) is not None

    @property
    def action_shape(self) -> tuple[int, int]:
        """The vehicles that an action commands, and the width of a burn."""
        return 1 if self.plans_alone else self.config.n_vehicles.get(self.side), self.config.command_cls.width

    def build_kernel(self, num_worlds: int, **params: Any) -> ModelKernel:
        return ModelKernel(num_worlds, self)


class _ModelObserver(FlatObserver):
    """A Python model's view is worked out when it is asked for, so it adds nothing to the state that is copied."""

    def __init__(self, view_fn: Any) -> None:
        super().__init__(lambda side: 0)
        self._view_fn = view_fn

    def is_compiled(self, side: Side) -> bool:
        return self._view_fn is flatten_observations and self.models(side) is not None

    def watch(self, side: Side) -> list[list[str]]:
        return super().watch(side) if self.is_compiled(side) else []

    def flat(self, side: Side) -> Any:
        fields = self.fields
        if self.is_compiled(side):
            for stage in self.stages:
                stage.run_all(fields.num_worlds)
            return super().flat(side)
        channels = self.call_function(side, fields.world, zero_actions(fields.config, fields.num_worlds))
        if self._view_fn is flatten_observations:
            return flatten_observations(channels)
        return call(self._view_fn, fields.num_worlds, (channels,), lambda view, batch: view)


class _ModelCommands(ObservedCommands):
    """The planner's action, and the models' commands for every other vehicle.

    Attributes
    ----------
    python_models : list of PythonOpponent
    acting : array or None
        Which vehicle plans in each world, if one plans alone.
    """

    observer: _ModelObserver

    def __init__(self, model: Model) -> None:
        super().__init__(_ModelObserver(model.view_fn))
        self._model = model
        self.python_models: list[PythonOpponent] = []
        self.acting: Array | None = None

    def declare(self, fields: Fields) -> None:
        self.observer.declare(fields)
        super().declare(fields)
        side = self._model.side
        theirs, ours = self._modelled(side.opposite()), self._planned()
        if self._model.plans_alone:
            team, count = self._modelled(side), fields.config.n_vehicles.get(side)
            self.acting = fields.kernel.state("acting_vehicle", np.int64, low=0, high=count - 1)
            own, ours = ours, fields.vectors(side, "command")
            self.deciding.append(JoinTeam(self.acting, own, team, ours))
        self.rows = SIDES.map(lambda each: ours if each is side else theirs)

    def _modelled(self, side: Side) -> Array:
        policy = self._model.policies.get(side)
        if is_compiled(policy) and self.observer.is_compiled(side):
            return self._compile(side, policy)
        name = "teammate_model" if side is self._model.side else "opponent_model"
        self.python_models.append(PythonOpponent(self.fields, self.observer, side, policy, name))
        return self.python_models[-1].command

    def _planned(self) -> Array:
        model, kernel = self._model, self.fields.kernel
        if model.grid is None:
            return kernel.actions(dtype=np.float64)
        burns = self.fields.scratch("chosen_burns", float, model.action_shape)
        self.deciding.append(GridBurns(kernel.actions(), model.grid, burns))
        return burns


class ModelKernel(Pipeline):
    """Every model decides once, at the start of a macro step. The time limit terminates, like any other ending.

    Attributes
    ----------
    fields : Fields
    motion : MotionStages
    acting : array or None
        Which vehicle plans in each world, if one plans alone.
    reads_reference : bool
        If nothing does, the reference orbit stands still, which spares the costliest stage.
    """

    def __init__(self, num_worlds: int, model: Model) -> None:
        config, shape = model.config, model.action_shape
        space = Box(-np.inf, np.inf, shape, np.float64) if model.grid is None else Discrete(len(model.grid) ** shape[0])
        super().__init__(num_worlds, space, tile_size=TILE_SIZE, name=f"{type(config.game).__name__}Model")
        self.declare_rules({"side": model.side, "action_repeat": model.action_repeat, "discount": model.discount})
        self._model, self._python_scoring, source = model, PythonScoring(config), _ModelCommands(model)
        self.fields = fields = Fields(self, config, {}, lambda name, chosen: None)
        source.declare(fields)
        self.acting, self._python_models = source.acting, source.python_models
        self.observes(*(self._flat_state() if model.shows_state else ["t"]), dtype=np.float64)

        self.motion = motion = MotionStages(fields, source.rows, source.applied)
        calls_python = bool(self._python_models) or self._python_scoring.is_needed
        self.reads_reference = calls_python or bool(motion.projections) or config.action_frame is Frame.ECI
        moving = [stage for stage in motion.stages if self.reads_reference or stage is not motion.reference]
        self._ended = fields.scratch("ended", np.short)
        scoring, clock = ScoringStages(fields, self._ended), Clock(fields.rows.t, fields.rows.step, config.dt)
        self._game_step = Chain([scoring.before, *moving, clock, scoring.after])
        self._reward, self._terminated = self.view("reward"), source.ended

        stepping = [*source.observer.stages, *source.deciding, *source.finishing]
        if self._python_scoring.is_needed:
            kind = config.command_cls
            self._actions = Actions(fields.batch_first(source.rows).map(lambda dv: kind(dv[..., : kind.width])))
        else:
            repeating = self._game_step, model.action_repeat, model.discount, fields.fleets.get(model.side)
            ending = self._ended, fields.rows.step, config.max_steps
            stepping.append(MacroStep(*repeating, *ending, self._reward, self._terminated))
            self.after_step = None  # type: ignore[assignment]
        if not self._python_models:
            self.before_step = self.after_reset = None  # type: ignore[assignment]
        self.assemble([*reset_stages(fields), motion.reference, self._game_step], stepping, [])

    def _flat_state(self) -> list[str]:
        """The fields that make a ``POMDPAdapter``'s state."""
        config, names = self._model.config, []
        for side, parts in zip(Side, config.layout._flat.parts, strict=True):
            self.fields.vectors(side, "reserved", RESERVED)
            names += [*(f"{side}_{part.name}" for part in parts), f"{side}_reserved"]
        return [*names, "t", "step", "dwell_catch", "dwell_breach"]

    def after_reset(self, restarted: Array) -> None:
        for model in self._python_models:
            if restarted.any():
                model.states.restart(restarted)

    def before_step(self, live: Array) -> None:
        for model in self._python_models:
            if live.any():
                model.decide(live)

    def after_step(self, live: Array) -> None:
        """What ``MacroStep`` does, with Python's rewards and endings after each step of the game."""
        model, fields, worlds = self._model, self.fields, self.num_worlds
        going, total, weight = live.copy(), np.zeros(worlds), 1.0
        for _ in range(model.action_repeat):
            if not going.any():
                break
            before = copy_out(fields.world)
            self._ended[:] = 0
            self._game_step.run_all(worlds)
            ended, rewards = self._python_scoring.score(before, self._actions, fields.world, going)
            paid = fields.batch_first(fields.rewards) if rewards is None else rewards
            total[going] += weight * paid.get(model.side).reshape(worlds, -1).sum(axis=1)[going]
            going &= ~ended & (self._ended[:worlds] == 0) & (fields.world.step < model.config.max_steps)
            weight *= model.discount
        self._reward[:], self._terminated[:] = total, ~going
