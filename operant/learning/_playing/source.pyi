from collections.abc import Sequence
from typing import final

from operant.engine.internal import ActionSource, Layout
from operant.learning._playing.slots import ActorSlot

@final
class PolicySource(ActionSource):
    def __init__(self, layout: Layout, slots: Sequence[ActorSlot]) -> None: ...
