from typing import final

class TileWrapper:
    period: int
    def __init__(self, period: int) -> None: ...

class BatchWrapper(TileWrapper):
    frozen: bool
    raw_rewards: bool
    def is_empty(self) -> bool: ...

@final
class WrapperChain:
    def __init__(self, layout: object) -> None: ...
