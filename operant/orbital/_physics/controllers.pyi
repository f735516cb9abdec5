from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.stages import Stage

@final
class ViewRows:
    def __init__(self, rows: Array, first: int, stride: int) -> None: ...

class Controller(Stage):
    def __init__(self, policy: object, own: ViewRows, others: ViewRows, opponents: int, command: Array) -> None: ...
    def configure(self, policy: object) -> None: ...

@final
class LeadIntercept(Controller): ...

@final
class OrthogonalEvasion(Controller): ...

@final
class SunTracking(Controller): ...

@final
class Feedback(Controller): ...

class Glideslope(Controller): ...

@final
class GlideToOpponent(Glideslope): ...

class GlideToLady(Glideslope): ...

@final
class Phased(GlideToLady):
    def __init__(
        self,
        policy: object,
        own: ViewRows,
        others: ViewRows,
        opponents: int,
        command: Array,
        phase: Array,
        timer: Array,
    ) -> None: ...

@final
class Jitter(Stage):
    def __init__(
        self, command: Array, width: int, sigma: float, seeds: Array | None, salt: int, fresh: bool = False
    ) -> None: ...

@final
class DrawRow(Stage):
    def __init__(self, command: Array, burns: Array, seeds: Array | None, salt: int) -> None: ...
