from collections.abc import Mapping
from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.scoring import ScoringStage
from operant.orbital._physics.stages import Fleet, Stage

@final
class Sweep(ScoringStage):
    def __init__(
        self, guards: Fleet, bandits: Fleet, numbers: Mapping[str, Array], dt: float, inside: Array
    ) -> None: ...

@final
class Dwell(Stage):
    def __init__(self, counters: Array, inside: Array | None = None) -> None: ...

@final
class DetectEvents(ScoringStage):
    def __init__(
        self,
        guards: Fleet,
        bandits: Fleet,
        ended: Array,
        numbers: Mapping[str, Array],
        dt: float,
        mean_motion: float,
        max_steps: int,
        step: Array,
        repel_on_empty_tank: bool,
        in_catch: Array,
        in_breach: Array,
        events: Array,
    ) -> None: ...

@final
class DefenceReward(ScoringStage):
    def __init__(
        self, guards: Fleet, bandits: Fleet, numbers: Mapping[str, Array], max_steps: int, step: Array, events: Array
    ) -> None: ...
