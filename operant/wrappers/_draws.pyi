from collections.abc import Sequence
from typing import final

from operant.engine.internal import Field, TileWrapper

@final
class ParameterDraws(TileWrapper):
    def __init__(self, draws: Sequence[tuple[Field, Field, bool]], streams: Field, depth: int, period: int) -> None: ...
