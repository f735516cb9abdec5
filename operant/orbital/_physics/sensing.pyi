from enum import IntEnum
from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.stages import Stage

class Reach(IntEnum):
    EVERYONE = 0
    ITSELF = 1
    OPPONENTS_IN_RANGE = 2

@final
class Sensor(Stage):
    def __init__(
        self,
        own: Array,
        other: Array,
        observer: int,
        reach: Reach,
        sigma: float,
        range_m: float,
        seeds: Array,
        salt: int,
        values: Array,
        visible: Array | None = None,
    ) -> None: ...
