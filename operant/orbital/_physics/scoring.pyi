from collections.abc import Mapping
from typing import final

from operant.orbital._physics.stages import Fleet, Stage
from operant.orbital._scenario.checks import Array

class Referee(Stage):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array | None) -> None: ...

@final
class Pursuit(Referee):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array, numbers: Mapping[str, Array]) -> None: ...

@final
class Lawn(Referee):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array, numbers: Mapping[str, Array]) -> None: ...

@final
class TooFar(Referee):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array, distance: float) -> None: ...
