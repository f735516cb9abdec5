from collections.abc import Mapping
from typing import Any

from gymnasium import Space
from numpy.typing import ArrayLike, DTypeLike, NDArray

from operant.engine._layout import Layout

_Shape = int | tuple[int, ...]

class Kernel:
    render_fps: int
    @property
    def num_worlds(self) -> int: ...
    def __init__(
        self,
        num_worlds: int,
        action_space: Space[Any] | Mapping[str, Space[Any]] | None = None,
        *,
        max_episode_steps: int | None = None,
        tile_size: int = 512,
        live_only: bool = False,
        flush_subnormals: bool = False,
    ) -> None: ...
    def state(
        self,
        name: str,
        dtype: DTypeLike = ...,
        shape: _Shape = ...,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        finite: bool = True,
        world_major: bool = False,
    ) -> NDArray[Any]: ...
    def parameter(
        self,
        name: str,
        value: ArrayLike,
        dtype: DTypeLike = ...,
        shape: _Shape = ...,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        positive: bool = False,
        finite: bool = True,
        world_major: bool = False,
    ) -> NDArray[Any]: ...
    def derived(
        self, name: str, dtype: DTypeLike = ..., shape: _Shape = ..., *, world_major: bool = False
    ) -> NDArray[Any]: ...
    def output(
        self,
        name: str,
        dtype: DTypeLike = ...,
        shape: _Shape = ...,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        by_agent: bool = False,
        world_major: bool = False,
    ) -> NDArray[Any]: ...
    def info(
        self,
        name: str,
        dtype: DTypeLike = ...,
        shape: _Shape = ...,
        *,
        at_reset: bool = True,
        by_agent: bool = False,
        world_major: bool = False,
    ) -> NDArray[Any]: ...
    def option(
        self,
        name: str,
        default: ArrayLike,
        dtype: DTypeLike = ...,
        shape: _Shape = ...,
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        not_below: str | None = None,
    ) -> NDArray[Any]: ...
    def table(self, name: str, values: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]: ...
    def reserve_workspace(self, size: int) -> None: ...
    def actions(self, agent: str | None = None, dtype: DTypeLike | None = None) -> NDArray[Any]: ...
    def action_mask(self) -> NDArray[Any]: ...
    def departures(self) -> NDArray[Any]: ...
    def observes(
        self,
        *entries: Any,
        agent: str | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        shape: tuple[int, ...] | None = None,
        dtype: DTypeLike = ...,
    ) -> None: ...
    def report_obs_mask(self) -> None: ...
    def view(self, name: str) -> NDArray[Any]: ...
    def ticks(self) -> NDArray[Any]: ...
    def fail_with(self, i: int, cause: BaseException) -> None: ...
    def check_params(self, **params: NDArray[Any]) -> None: ...

def layout_of(kernel: Kernel) -> Layout: ...
