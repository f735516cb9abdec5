from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.stages import Fleet, Stage

class Sampler:
    def __init__(self, fleet: Fleet, numbers: Array, tanks: Array, orbit: Array, mean_motion: float) -> None: ...

@final
class EllipseSampler(Sampler): ...

@final
class ElementSampler(Sampler): ...

@final
class InitialConditions(Stage):
    def __init__(self, guards: Sampler, bandits: Sampler, limits: Array, attempts: int, valid: Array) -> None: ...
    def can_pass(self, attempts: int) -> bool: ...
