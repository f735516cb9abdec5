from collections.abc import Mapping, Sequence
from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.scoring import ScoringStage
from operant.orbital._physics.stages import Fleet

@final
class Blocking(ScoringStage):
    def __init__(
        self, guards: Fleet, bandits: Fleet, numbers: Mapping[str, Array], t: Array, orbit: Array, epoch_mjd: float
    ) -> None: ...

def blocked_point(epoch_mjd: float, t: float, site: Sequence[float] | None = None) -> tuple[float, float, float]: ...
