from collections.abc import Mapping
from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.stages import Fleet, Stage

class ScoringStage(Stage):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array | None) -> None: ...

@final
class Pursuit(ScoringStage):
    def __init__(
        self, guards: Fleet, bandits: Fleet, ended: Array, numbers: Mapping[str, Array], captured: Array
    ) -> None: ...

@final
class Lawn(ScoringStage):
    def __init__(
        self, guards: Fleet, bandits: Fleet, ended: Array, numbers: Mapping[str, Array], caught: Array, pushed: Array
    ) -> None: ...

@final
class DistanceLimit(ScoringStage):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array, distance: float) -> None: ...
