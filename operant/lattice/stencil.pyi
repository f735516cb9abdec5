from collections.abc import Sequence
from typing import final

from operant.lattice.fields import Field
from operant.lattice.spaces import Space

@final
class Stencil: ...

@final
class Grid:
    def __new__(cls, space: Space, fields: Sequence[Field]) -> Grid: ...
    @property
    def space(self) -> Space: ...
    @property
    def margin(self) -> int: ...
