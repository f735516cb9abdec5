from typing import final

from operant.orbital._physics.stages import Bodies, Fleet, Stage
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.frames import ReferenceOrbitState

class Falling(Stage):
    def __init__(self, reference: Bodies, dt: float, oblate: bool) -> None: ...

@final
class ReferenceMotion(Falling):
    def __init__(self, reference: Bodies, dt: float, oblate: bool, orbit: ReferenceOrbitState) -> None: ...

@final
class Manoeuvre(Falling):
    def __init__(
        self,
        fleet: Fleet,
        reference: Bodies,
        dt: float,
        oblate: bool,
        mean_motion: float,
        command: Array,
        width: int,
        inertial_commands: bool,
        applied: Array | None,
    ) -> None: ...

@final
class Project(Stage):
    def __init__(self, fleet: Fleet, reference: Bodies, inertial: Array) -> None: ...
