from typing import final

from operant.engine._state.layout import Layout

class ActionSource:
    layout: Layout
    def __init__(self, layout: Layout) -> None: ...

@final
class RandomActions(ActionSource): ...
