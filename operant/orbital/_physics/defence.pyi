from collections.abc import Mapping
from typing import final

from operant.orbital._physics.scoring import Referee
from operant.orbital._physics.stages import Fleet, Stage
from operant.orbital._scenario.checks import Array

class Perimeter(Referee):
    def __init__(
        self, guards: Fleet, bandits: Fleet, ended: Array | None, numbers: Mapping[str, Array], dt: float
    ) -> None: ...

@final
class Sweep(Perimeter):
    def __init__(
        self, guards: Fleet, bandits: Fleet, numbers: Mapping[str, Array], dt: float, inside: Array
    ) -> None: ...

@final
class Dwell(Stage):
    def __init__(self, counters: Array, inside: Array | None = None) -> None: ...

@final
class Verdict(Perimeter):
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
        strands: bool,
        in_catch: Array,
        in_breach: Array,
        events: Array,
    ) -> None: ...

@final
class Defence(Referee):
    def __init__(
        self, guards: Fleet, bandits: Fleet, numbers: Mapping[str, Array], max_steps: int, step: Array, events: Array
    ) -> None: ...
