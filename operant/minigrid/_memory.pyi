from operant.minigrid.kernel import MiniGrid

class Memory(MiniGrid):
    def __init__(self, num_worlds: int, size: int = 7, random_length: bool = False, **options: object) -> None: ...

class RedBlueDoors(MiniGrid):
    def __init__(self, num_worlds: int, size: int = 8, **options: object) -> None: ...
