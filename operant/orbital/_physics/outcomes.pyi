from collections.abc import Sequence
from typing import final

from operant.orbital._physics import Array
from operant.orbital._physics.stages import Fleet, Stage

@final
class Judge(Stage):
    def __init__(
        self,
        guards: Fleet,
        bandits: Fleet,
        ended: Array,
        step: Array,
        ic_valid: Array,
        *,
        limit: Array,
        max_steps: int,
        events: Array | None,
        by_events: Sequence[int],
        wins: Sequence[Sequence[bool]],
        is_guard: Sequence[bool],
        least_reward: float,
        outcome: Array,
        success: Array,
    ) -> None: ...
