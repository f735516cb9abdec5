from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from operant.engine._runtime.outputs import Mode, Outputs
from operant.engine._runtime.sources import ActionSource
from operant.engine._state.editor import Editor
from operant.engine._state.field import Field
from operant.engine._state.layout import Layout
from operant.engine._state.table import StateTable
from operant.engine._state.totals import EpisodeTotals
from operant.engine.commands import CommandQueue
from operant.engine.kernel import Kernel

_Flags = NDArray[np.bool_]

@final
class Scheduler:
    kernel: Kernel
    layout: Layout
    table: StateTable
    totals: EpisodeTotals
    editor: Editor
    limit: int | None
    commands: CommandQueue | None
    seconds: NDArray[np.float64] | None
    started: bool
    seeded: bool
    threads: int
    max_threads: int
    clock: int
    def __init__(self, kernel: Kernel, limit: int | None, threads: int | None, profile: bool) -> None: ...
    def tick(self, i: int) -> int: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...
    def check_idle(self) -> int: ...
    def step(self, actions: Any, outputs: Outputs, mode: Mode, batched: bool) -> int: ...
    def run_ahead(self, source: ActionSource, outputs: Outputs, mode: Mode) -> None: ...
    def halt(self, chosen: _Flags) -> None: ...
    def reset(
        self,
        chosen: _Flags | None,
        seeds: NDArray[np.uint64] | None,
        reseed: _Flags | None,
        outputs: Outputs | None = None,
        options: Sequence[tuple[Field, NDArray[Any]]] = (),
    ) -> int: ...
    def populate(self, seeds: NDArray[np.uint64]) -> None: ...
    def take_in(self, kinds: set[str]) -> int: ...
    def observe(self, outputs: Outputs) -> None: ...
    def refresh(self, settings_changed: bool = False) -> int: ...
    def note_restored(self) -> None: ...
    def take_failures(self) -> dict[int, str | BaseException]: ...
    def raise_failures(self, result: object) -> int: ...
    def call_hook(self, hook: str, i: int) -> None: ...
