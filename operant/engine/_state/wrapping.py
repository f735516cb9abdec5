"""The record of the wrappers around a kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from operant.engine._runtime.wrappers import BatchWrapper, TileWrapper
from operant.engine._state.field import Field

# The kinds of the fields that wrappers declare. Snapshots hold the first, and the second is computed from it.
WRAPPER_STATE, WRAPPER_OUTPUT = "wrapper state", "wrapper output"


@dataclass(eq=False)
class Wrapping:
    """Empty for a bare kernel. Each list starts with the innermost wrapper.

    Attributes
    ----------
    kernel_blueprint : Blueprint
        What built the kernel itself.
    rules : list
        Each wrapper's name, and the settings that a snapshot must share.
    builders : list of functions
        Each gives a wrapper's compiled part. They are called once the kernel's observations are known, and may
        replace them.
    repeats : int
        The kernel's steps in one step of the batch.
    drawn : set of str
        The parameters that are drawn at each reset.
    parameters : set of str
        Those that are the wrappers' own, and which the kernel does not know.
    check_parameters : function or None
        Takes all parameters by name, and refuses what the wrappers cannot work with.
    batch_state : dict of Field by name
        State that all worlds share, each with one row.
    changes_observations : bool
    """

    kernel_blueprint: Any = None
    rules: list[tuple[str, object]] = field(default_factory=list)
    builders: list[Callable[[], TileWrapper]] = field(default_factory=list)
    parts: list[TileWrapper] = field(default_factory=list)
    repeats: int = 1
    drawn: set[str] = field(default_factory=set)
    parameters: set[str] = field(default_factory=set)
    check_parameters: Callable[[Mapping[str, NDArray[Any]]], None] | None = None
    batch_state: dict[str, Field] = field(default_factory=dict)
    changes_observations: bool = False

    def build(self) -> None:
        self.parts, self.builders = [build() for build in self.builders], []

    def add_batch_state(
        self, name: str, dtype: DTypeLike, shape: tuple[int, ...], value: float, low: Any, high: Any
    ) -> Field:
        state = Field(WRAPPER_STATE, name, np.dtype(dtype), shape, 1, world_major=True, low=low, high=high)
        state.allocate(stagger=0)
        state.view[...] = value
        self.batch_state[name] = state
        return state

    @property
    def batch_wrapper(self) -> BatchWrapper | None:
        return next((part for part in self.parts if isinstance(part, BatchWrapper)), None)

    @property
    def lacks_statistics(self) -> bool:
        """Whether freezing it now would leave the observations as the kernel gives them."""
        return self.batch_wrapper is not None and self.batch_wrapper.is_empty()

    def freeze(self) -> None:
        if self.batch_wrapper is not None:
            self.batch_wrapper.frozen = True

    def start_scoring(self) -> Callable[[], None]:
        """Freeze any statistics and give the kernel's own rewards, until the function that it returns is called."""
        wrapper = self.batch_wrapper
        if wrapper is None:
            return lambda: None
        before = wrapper.frozen, wrapper.raw_rewards
        wrapper.frozen = wrapper.raw_rewards = True

        def stop() -> None:
            wrapper.frozen, wrapper.raw_rewards = before

        return stop
