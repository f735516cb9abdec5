import numpy as np
from numpy.typing import NDArray

from operant.engine import Kernel

MAX_SIZE: int

class MiniGrid(Kernel):
    missions: tuple[str, ...]
    num_actions: int
    has_border: bool
    see_through_walls: bool
    can_pick_up: bool
    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def agent_view_size(self) -> int: ...
    @property
    def max_steps(self) -> int: ...
    def __init__(
        self,
        num_worlds: int,
        width: int,
        height: int,
        default_steps: int,
        /,
        max_steps: int | None = None,
        agent_view_size: int = 7,
        fully_observed: bool = False,
        mission_text: bool = False,
    ) -> None: ...
    def success_from_returns(self, returns: NDArray[np.float64]) -> NDArray[np.bool_]: ...
