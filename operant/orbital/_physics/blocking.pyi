from collections.abc import Mapping, Sequence
from typing import final

from operant.orbital._physics.scoring import Referee
from operant.orbital._physics.stages import Fleet
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.frames import ReferenceOrbitState

@final
class Blocking(Referee):
    def __init__(
        self,
        guards: Fleet,
        bandits: Fleet,
        numbers: Mapping[str, Array],
        t: Array,
        orbit: ReferenceOrbitState,
        epoch_mjd: float,
    ) -> None: ...

def blocked_point(epoch_mjd: float, t: float, site: Sequence[float] | None = None) -> tuple[float, float, float]: ...
