from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.stages import Bodies, Fleet, Stage

@final
class ReferenceMotion(Stage):
    def __init__(self, reference: Bodies, dt: float, oblate: bool, orbit: Array) -> None: ...
    def first_inside_earth(self, num_worlds: int, skipped: Array) -> int | None: ...

@final
class Manoeuvre(Stage):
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
    def forward(self, worlds: Array) -> None: ...
    def backward(self, worlds: Array) -> bool: ...
