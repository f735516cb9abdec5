"""What every environment interface to an engine shares: spaces, resets, rendering and pickling."""

from __future__ import annotations

import copyreg
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant.engine import ArgumentError, BatchedEngine, ConfigError
from operant.engine._field import Field
from operant.engine._results import Results
from operant.engine.arguments import Seeds, first, world_seeds
from operant.vector._base import options_by_world


class Face:
    """Mixed in beside a compiled stepping class, whose ``_results`` it sets."""

    engine: BatchedEngine
    metadata: dict[str, Any]
    render_mode: str | None
    _results: Results
    _by_agent = False  # whether actions and results are dicts by agent

    def _attach(
        self, engine: BatchedEngine, seed: Seeds, render_mode: str | None, *, copy: bool, batched: bool
    ) -> None:
        layout = engine._layout
        if not layout.action_spaces or set(engine._observations) != set(layout.agents):
            lacks = "observation for some agent" if layout.action_spaces else "actions"
            raise ConfigError(f"{layout.name} has no {lacks}, so only BatchedEngine can step it")
        if layout.multi_agent and not self._by_agent:
            raise ConfigError(
                f"{layout.name} has the agents {list(layout.agents)}, but this interface is for one. "
                "Use operant.make_multi or operant.parallel_env."
            )
        modes = ["rgb_array"] if hasattr(engine.kernel, "render") else []
        if render_mode not in (None, *modes):
            window = ' For a window, use gym.make(id, render_mode="human") or a HumanRendering wrapper.'
            raise ConfigError(
                f"render_mode must be one of {[None, *modes]} for {layout.name}, but is {render_mode!r}."
                + (window if modes else "")
            )
        self.engine, self.render_mode, self._copy, self._batched = engine, render_mode, bool(copy), batched
        self.metadata = {"render_modes": modes, "render_fps": engine.kernel.render_fps}
        self._first_seeds = None if seed is None else world_seeds(seed, engine.num_worlds)[0]
        self._agents: tuple[str, ...] = layout.agents
        self._connect()

    def _connect(self) -> None:
        layout = self.engine._layout
        plans = [self.engine._observations[agent].plan(layout.fields) for agent in layout.agents]
        self._results = Results(self.engine._core, plans, self._copy, self._batched, self._by_agent)

    def _spaces(self, agent: str) -> tuple[Space[Any], Space[Any]]:
        """One agent's observation and action spaces."""
        layout = self.engine._layout
        return self.engine._observations[agent].space(layout.fields), layout.action_spaces[agent]

    def _reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, dict[str, Any]]:
        """Reset the ``chosen`` worlds, or all. A world without a seed continues its random stream."""
        seeds = reseed = None
        if seed is not None:
            seeds, reseed = world_seeds(seed, self.engine.num_worlds)
        if self._first_seeds is not None and not self.engine._core.started:
            # The engine has already played one reset from the constructor's seeds. Start them again.
            seeds = self._first_seeds if seeds is None else np.where(reseed, seeds, self._first_seeds)  # type: ignore[arg-type]
            reseed = np.ones(len(seeds), bool)
        given = () if options is None else self._checked_options(options, chosen)
        result = self._results.reset(chosen, seeds, reseed, given, self._batched)
        self._first_seeds = None
        return result

    def _checked_options(self, options: Any, chosen: NDArray[np.bool_] | None) -> list[tuple[Field, Any]]:
        """The options that the kernel knows. As in Gymnasium, the others are ignored."""
        fields = self.engine._layout.of_kind("option")
        if self._batched and isinstance(options, list | tuple):
            each = [one or {} for one in options_by_world(options, self.engine.num_worlds)]
            options = {
                f.name: [one.get(f.name, row) for one, row in zip(each, f.view, strict=True)]  # the view has defaults
                for f in fields
                if any(f.name in one for one in each)
            }
        if not isinstance(options, Mapping):
            raise ArgumentError(f"options must be a dict or None, but is {options!r:.80}")
        given = [(f, f.merged(f.checked(options[f.name], chosen), chosen)) for f in fields if f.name in options]
        values = {field.name: field.view for field in fields} | {field.name: value for field, value in given}
        for field in fields:
            if field.not_below and (swapped := values[field.name] < values[field.not_below]).any():
                place = first(swapped)
                raise ArgumentError(
                    f"the option {field.not_below} must not exceed {field.name}, but they are "
                    f"{values[field.not_below][place]!s} and {values[field.name][place]!s} for world {place[0]}"
                )
        return given

    def _frames(self) -> tuple[NDArray[np.uint8], ...] | None:
        if self.render_mode is None:
            return None
        self._results.check_open(needs_reset=True)
        with self.engine._core:
            return tuple(map(self.engine.kernel.render, range(self.engine.num_worlds)))  # type: ignore[attr-defined]

    def _frame(self) -> NDArray[np.uint8] | None:
        return (self._frames() or [None])[0]

    def __getstate__(self) -> dict[str, Any]:
        self._results.check_open()
        return vars(self).copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]
