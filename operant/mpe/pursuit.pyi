from operant.mpe._world import ParticleWorld

class _Pursuit(ParticleWorld): ...

class SimpleTag(_Pursuit):
    def __init__(
        self,
        num_worlds: int,
        *,
        num_good: int = 1,
        num_adversaries: int = 3,
        num_obstacles: int = 2,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        **others: object,
    ) -> None: ...

class SimpleWorldComm(_Pursuit):
    def __init__(
        self,
        num_worlds: int,
        *,
        num_good: int = 2,
        num_adversaries: int = 4,
        num_obstacles: int = 1,
        num_food: int = 2,
        num_forests: int = 2,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        **others: object,
    ) -> None: ...
