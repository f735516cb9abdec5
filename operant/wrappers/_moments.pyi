from typing import final

from operant.engine.internal import Field, Layout

@final
class Moments:
    name: str
    fields: dict[str, Field]
    def __init__(
        self, layout: Layout, name: str, shape: tuple[int, ...], epsilon: float, clip: float | None
    ) -> None: ...
