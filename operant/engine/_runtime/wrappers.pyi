class TileWrapper:
    period: int
    def __init__(self, period: int) -> None: ...

class BatchWrapper(TileWrapper):
    frozen: bool
    raw_rewards: bool
    def is_empty(self) -> bool: ...
