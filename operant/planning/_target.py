"""Which environment a planner is for, and whether a batch is of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium

from operant.engine import ArgumentError, BatchedEngine, ConfigError, Description
from operant.engine.internal import (
    UNKNOWN,
    Entry,
    Layout,
    blueprint_of,
    engine_like,
    given_arguments,
    is_registered,
    look_up,
    same_value,
    scheduler_of,
    whole_game,
)
from operant.vector.internal import engine_of, not_native


class Target:
    """``env`` is an id, a kernel class, a description, or a batch that has been made."""

    def __init__(self, env: object, params: Mapping[str, Any], planner: str) -> None:
        self._planner = planner
        if isinstance(env, str) and not is_registered(env) and env in gymnasium.registry:
            raise ConfigError(not_native(env, planner))
        if isinstance(env, str | Entry | Description) or (isinstance(env, type) and not issubclass(env, gymnasium.Env)):
            entry = look_up(env)
            self._engine = BatchedEngine.from_env(entry, 1, seed=0, **params)
            self._arguments = {**entry.params, **params}
        elif callable(env):
            raise ConfigError(not_native(getattr(env, "__name__", repr(env)), planner))
        elif params:
            raise ConfigError(
                f"{planner} was given a batch that is already built, so it cannot be given {', '.join(params)} as "
                "well. Pass the environment's arguments to operant.make."
            )
        else:
            self._engine = engine_like(engine_of(env, planner, ConfigError, needs_reset=False), 1, None)
            self._arguments = {}

    @property
    def layout(self) -> Layout:
        return scheduler_of(self._engine).layout

    def check(self, engine: BatchedEngine) -> None:
        """Refuse another environment, and this one with other values for the arguments that the planner was given."""
        ours, theirs = blueprint_of(self._engine).source, blueprint_of(engine).source
        remedy = f"To plan for these worlds, make the planner from them: {self._planner}(envs)."
        if not (same_value(ours, theirs) or same_value(whole_game(ours).source, theirs)):
            raise ArgumentError(
                f"this {self._planner} is for {_name(ours)}, but the worlds are of {_name(theirs)}. {remedy}"
            )
        layout = scheduler_of(engine).layout
        given = {**given_arguments(engine), **blueprint_of(engine).params}
        for name, value in self._arguments.items():
            if name in layout.fields and layout.fields[name].kind == "parameter":
                agrees = bool((layout.fields[name].view == self.layout.fields[name].view).all())
            elif name == "max_episode_steps":
                agrees = engine.max_episode_steps == self._engine.max_episode_steps
            else:
                agrees = given.get(name, UNKNOWN) is UNKNOWN or same_value(given[name], value)
            if not agrees:
                raise ArgumentError(
                    f"this {self._planner} is for {self.layout.name} with {name}={value!r:.80}, but the worlds have "
                    f"another value. {remedy}"
                )


def _name(source: object) -> str:
    return source.__name__ if isinstance(source, type) else f"{source!r:.200}"
