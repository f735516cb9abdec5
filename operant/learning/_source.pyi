from collections.abc import Sequence
from typing import final

from operant.engine.internal import ActionSource, Layout
from operant.learning._seats import Seat

@final
class PolicySource(ActionSource):
    def __init__(self, layout: Layout, seats: Sequence[Seat]) -> None: ...
