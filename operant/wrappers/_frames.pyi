from collections.abc import Sequence
from typing import final

from operant.engine.internal import Field, Plan, TileWrapper

@final
class Frames(TileWrapper):
    def __init__(self, stacks: Sequence[tuple[Field, Plan]], starting: Field, period: int) -> None: ...
