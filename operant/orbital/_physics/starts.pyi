from typing import final

from operant.orbital._physics.stages import Fleet, Stage
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.frames import ReferenceOrbitState

class Sampler:
    def __init__(
        self, fleet: Fleet, numbers: Array, tanks: Array, orbit: ReferenceOrbitState, mean_motion: float
    ) -> None: ...

@final
class EllipseSampler(Sampler): ...

@final
class ElementSampler(Sampler): ...

@final
class Start(Stage):
    def __init__(self, guards: Sampler, bandits: Sampler, limits: Array, attempts: int, valid: Array) -> None: ...
