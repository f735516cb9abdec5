from collections.abc import Iterable

from operant.engine import Kernel
from operant.orbital._checks import Array

TILE_SIZE: int

class Stage:
    def run_all(self, num_worlds: int) -> None: ...

class Chain(Stage):
    def __init__(self, stages: Iterable[Stage]) -> None: ...

class Pipeline(Kernel):
    def assemble(self, resetting: Iterable[Stage], stepping: Iterable[Stage], observing: Iterable[Stage]) -> None: ...
    def payout(self, sources: Iterable[Fleet]) -> Stage: ...

class Bodies:
    def __init__(self, rows: Array) -> None: ...

class Fleet:
    def __init__(
        self,
        relative: Array,
        inertial: Array | None,
        propellant: Array | None,
        dry_mass_kg: Array,
        isp_s: Array,
        max_thrust_n: Array,
        reward: Array,
    ) -> None: ...

class Remember(Stage):
    def __init__(self, fleet: Fleet, previous: Array) -> None: ...

class Clock(Stage):
    def __init__(self, t: Array, step: Array, dt: float) -> None: ...

class Payout(Stage):
    def __init__(self, fleet: Fleet, target: Array) -> None: ...

class Finish(Stage):
    def __init__(self, ended: Array, step: Array, max_steps: int, done: Array) -> None: ...

class Copy(Stage):
    def __init__(self, source: Array, target: Array) -> None: ...

class DrawKey(Stage):
    def __init__(self, keys: Array) -> None: ...

class DeriveSeeds(Stage):
    def __init__(self, keys: Array, step: Array, purpose: int, seeds: Array) -> None: ...

def key_of(seed: int) -> float: ...
def keys_of(seeds: Array) -> Array: ...
