from collections.abc import Mapping

from operant.orbital._checks import Array
from operant.orbital._stages import Fleet, Stage

class Referee(Stage): ...

class Pursuit(Referee):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array, numbers: Mapping[str, Array]) -> None: ...

class Lawn(Referee):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array, numbers: Mapping[str, Array]) -> None: ...

class TooFar(Referee):
    def __init__(self, guards: Fleet, bandits: Fleet, ended: Array, distance: float) -> None: ...
