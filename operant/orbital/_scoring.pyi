from collections.abc import Mapping
from typing import final

from operant.orbital._checks import Array
from operant.orbital._stages import Fleet, Stage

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
