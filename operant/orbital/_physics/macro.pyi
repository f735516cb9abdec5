from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.stages import Fleet, Stage

def repeat(stage: Stage, times: int) -> None: ...

@final
class Bounds:
    def __init__(self, low: Array, high: Array, first_count: int) -> None: ...
    def first_outside(self, values: Array) -> int | None: ...

@final
class MacroStep(Stage):
    def __init__(
        self,
        step: Stage,
        times: int,
        discount: float,
        fleet: Fleet,
        ended: Array,
        clock: Array,
        max_steps: int,
        reward: Array,
        terminated: Array,
    ) -> None: ...

@final
class GridBurns(Stage):
    def __init__(self, actions: Array, grid: Array, burns: Array) -> None: ...

@final
class JoinTeam(Stage):
    def __init__(self, acting: Array, own: Array, team: Array, command: Array) -> None: ...
