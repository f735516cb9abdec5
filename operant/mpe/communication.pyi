from numpy.typing import ArrayLike

from operant.mpe._world import ParticleWorld

class SimpleCrypto(ParticleWorld):
    def __init__(
        self, num_worlds: int, *, max_cycles: int = 25, continuous_actions: bool = False, **others: object
    ) -> None: ...

class SimpleReference(ParticleWorld):
    def __init__(
        self,
        num_worlds: int,
        *,
        local_ratio: ArrayLike = 0.5,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        **others: object,
    ) -> None: ...

class SimpleSpeakerListener(ParticleWorld):
    def __init__(
        self, num_worlds: int, *, max_cycles: int = 25, continuous_actions: bool = False, **others: object
    ) -> None: ...
