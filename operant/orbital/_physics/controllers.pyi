from typing import final

from operant.orbital._physics.stages import Stage
from operant.orbital._scenario.checks import Array

@final
class Sight:
    def __init__(self, rows: Array, first: int, stride: int) -> None: ...

class Pilot(Stage):
    def __init__(self, policy: object, own: Sight, others: Sight, opponents: int, command: Array) -> None: ...
    def configure(self, policy: object) -> None: ...

@final
class Lead(Pilot): ...

@final
class Sidestep(Pilot): ...

@final
class Shade(Pilot): ...

@final
class Feedback(Pilot): ...

class Glider(Pilot): ...

@final
class Intercept(Glider): ...

class Approach(Glider): ...

@final
class Phased(Approach):
    def __init__(
        self, policy: object, own: Sight, others: Sight, opponents: int, command: Array, phase: Array, timer: Array
    ) -> None: ...

@final
class Jitter(Stage):
    def __init__(
        self, command: Array, width: int, sigma: float, seeds: Array | None, salt: int, fresh: bool = False
    ) -> None: ...
