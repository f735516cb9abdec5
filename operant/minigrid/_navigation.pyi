from operant.minigrid.kernel import MiniGrid

class Empty(MiniGrid):
    def __init__(
        self,
        num_worlds: int,
        size: int = 8,
        agent_start_pos: tuple[int, int] | None = (1, 1),
        agent_start_dir: int = 0,
        **options: object,
    ) -> None: ...

class DynamicObstacles(Empty):
    def __init__(self, num_worlds: int, size: int = 8, n_obstacles: int | None = None, **options: object) -> None: ...

class FourRooms(MiniGrid):
    def __init__(self, num_worlds: int, **options: object) -> None: ...

class LavaGap(MiniGrid):
    def __init__(self, num_worlds: int, size: int = 7, **options: object) -> None: ...

class LavaCrossing(MiniGrid):
    def __init__(self, num_worlds: int, size: int = 9, num_crossings: int = 1, **options: object) -> None: ...

class SimpleCrossing(LavaCrossing):
    def __init__(self, num_worlds: int, size: int = 9, num_crossings: int = 1, **options: object) -> None: ...

class DistShift(MiniGrid):
    def __init__(self, num_worlds: int, strip2_row: int = 2, **options: object) -> None: ...
