"""The outputs of a ``BatchedEngine``, whose observations go to the caller's own buffers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._observe.compile import Part, compile_parts, make_plan
from operant.engine._observe.plan import Plan
from operant.engine._runtime.outputs import Outputs
from operant.engine._state.layout import Layout
from operant.engine.arguments import first, real_array, subscript, writable_buffer
from operant.engine.errors import ArgumentError
from operant.engine.observation import ObsSpec
from operant.engine.records import ObsMetadata, PerWorld


class BufferObserver:
    """One row for each world, or for each centre that a call gives. Use it with the engine's lock held."""

    def __init__(self, layout: Layout, spec: ObsSpec | None) -> None:
        self._layout = layout
        self._parts: list[Part] = []
        # One agent's observation follows another's, except where all would be the same.
        for number, agent in enumerate(layout.agents):
            if spec is None and agent in layout.observations:
                self._parts += layout.observations[agent].parts(layout.fields)
            elif spec is not None and (number == 0 or any(part.centred or part.own_row for part in self._parts)):
                self._parts += compile_parts(spec, layout.fields, number)
        self.length = sum(part.length for part in self._parts)
        self._plan = None
        if self._parts and not any(part.lacks_centre for part in self._parts):
            self._plan = make_plan(self._parts, np.float32, (self.length,))
        self._centred: tuple[NDArray[np.int32], Outputs] | None = None

    @cached_property
    def _own_outputs(self) -> Outputs | None:
        return None if self._plan is None else self._outputs(self._plan)

    def _outputs(self, plan: Plan) -> Outputs:
        return Outputs(self._layout, {"observation": plan}, by_agent=self._layout.multi_agent)

    def checked(self, output: Any, mask: Any, centres: Any) -> tuple[Outputs, NDArray[Any], NDArray[Any]]:
        """The outputs with the right "observation", and the two buffers for it as flat arrays."""
        if not self._parts:
            raise ArgumentError(f"{self._layout.name} has no observation of its own, so the engine needs an obs_spec")
        ranks = None if centres is None else self._ranks(centres)
        length = self._layout.num_worlds * self.length * (1 if ranks is None else ranks.shape[1])
        output = writable_buffer(output, "output", np.float32, length)
        mask = writable_buffer(mask, "mask", np.uint8, length)
        if np.may_share_memory(output, mask):
            raise ArgumentError("output and mask must be separate memory, but they overlap")
        outputs = self._own_outputs if ranks is None else self._outputs_around(ranks)
        if outputs is None:
            raise ArgumentError("the obs_spec has agent regions, so pass centres, shaped (worlds, agents, coordinates)")
        return outputs, output, mask

    def _ranks(self, centres: Any) -> NDArray[np.int64]:
        if self._layout.geometry is None:
            raise ArgumentError(f"{self._layout.name} has no grid, so it takes no centres")
        if self._layout.wrapping.changes_observations:
            raise ArgumentError(
                f"FrameStack and Normalize centre regions on the agents of {self._layout.name}, so they take no centres"
            )
        space, given = self._layout.geometry.space, real_array(centres, "centres")
        worlds, width = self._layout.num_worlds, len(space.sizes)
        fits = given.ndim in (2, 3) and given.size and (given.shape[0], given.shape[-1]) == (worlds, width)
        if not fits or given.dtype.kind not in "iu":
            raise ArgumentError(
                f"centres must be integers with shape ({worlds}, agents, {width}), "
                f"but are {given.dtype} with shape {given.shape}"
            )
        ranks = space.ranks(given)
        if ranks.min() < 0:
            place = first(ranks < 0)
            raise ArgumentError(f"centres{subscript(place)} is {given[place].tolist()}, which is no cell of {space}")
        return ranks.reshape(worlds, -1)

    def _outputs_around(self, ranks: NDArray[np.int64]) -> Outputs:
        if self._centred is None or self._centred[0].shape != ranks.shape:
            centres = np.zeros(ranks.shape, np.int32)
            plan = make_plan(self._parts, np.float32, (ranks.shape[1], self.length), centres)
            self._centred = centres, self._outputs(plan)
        centres, outputs = self._centred
        centres[...] = ranks
        return outputs

    def metadata(self, mask: NDArray[Any], ticks: NDArray[Any]) -> Sequence[ObsMetadata]:
        rows = mask.reshape(-1, self.length)
        count, each = len(rows), len(rows) // len(ticks)
        masked = any(part.table is not None for part in self._parts)
        coverage = rows.sum(axis=1, dtype=np.int64) / self.length if masked else None

        def record(row: int) -> ObsMetadata:
            tick = int(ticks[row // each])
            return ObsMetadata(tick, 0, 1.0 if coverage is None else float(coverage[row]), tick, 0)

        return PerWorld(count, record)
