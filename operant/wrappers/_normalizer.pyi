from collections.abc import Sequence
from typing import final

from operant.engine.internal import BatchWrapper, Field, Layout, Plan
from operant.wrappers._moments import Moments

@final
class Normalizer(BatchWrapper):
    moments: tuple[Moments, ...]
    def __init__(
        self,
        layout: Layout,
        leaves: Sequence[tuple[Moments, Field, Plan]],
        returns: Sequence[tuple[Moments, Field]],
        gamma: float,
        period: int,
    ) -> None: ...
