from collections.abc import Iterable
from typing import final

from operant.engine import Kernel
from operant.orbital._physics import Array

TILE_SIZE: int

class Stage:
    def run_all(self, num_worlds: int) -> None: ...

@final
class Chain(Stage):
    def __init__(self, stages: Iterable[Stage]) -> None: ...

class Pipeline(Kernel):
    def assemble(self, resetting: Iterable[Stage], stepping: Iterable[Stage], observing: Iterable[Stage]) -> None: ...
    def reward_stage(self, sources: Iterable[Fleet]) -> Stage: ...

@final
class Bodies:
    def __init__(self, rows: Array) -> None: ...

@final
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

@final
class SavePrevious(Stage):
    def __init__(self, fleet: Fleet, previous: Array) -> None: ...

@final
class Clock(Stage):
    def __init__(self, t: Array, step: Array, dt: float) -> None: ...

@final
class MarkDone(Stage):
    def __init__(self, ended: Array, step: Array, max_steps: int, done: Array) -> None: ...

@final
class Copy(Stage):
    def __init__(self, source: Array, target: Array) -> None: ...

@final
class DrawKey(Stage):
    def __init__(self, keys: Array) -> None: ...

@final
class DeriveSeeds(Stage):
    def __init__(self, keys: Array, step: Array, purpose: int, seeds: Array) -> None: ...

def key_of(seed: int) -> float: ...
def keys_of(seeds: Array) -> Array: ...
