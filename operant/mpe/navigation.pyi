from numpy.typing import ArrayLike

from operant.mpe._world import ParticleWorld

class Simple(ParticleWorld):
    def __init__(
        self, num_worlds: int, *, max_cycles: int = 25, continuous_actions: bool = False, **others: object
    ) -> None: ...

class SimpleAdversary(ParticleWorld):
    def __init__(
        self, num_worlds: int, *, N: int = 2, max_cycles: int = 25, continuous_actions: bool = False, **others: object
    ) -> None: ...

class SimplePush(ParticleWorld):
    def __init__(
        self, num_worlds: int, *, max_cycles: int = 25, continuous_actions: bool = False, **others: object
    ) -> None: ...

class SimpleSpread(ParticleWorld):
    def __init__(
        self,
        num_worlds: int,
        *,
        N: int = 3,
        local_ratio: ArrayLike = 0.5,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        **others: object,
    ) -> None: ...
