from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, DTypeLike, NDArray

from operant.engine._exposed import Exposed
from operant.engine._state.layout import Layout

_Shape = int | tuple[int, ...]

class Kernel:
    render_fps: int
    geometry: Any
    commands: Any
    single_threaded: bool
    tags: Any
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
        name: str | None = None,
        calls_python: bool = False,
        owns_time_limit: bool = False,
        metadata: Mapping[str, Any] | None = None,
        step_reads_outputs: bool = True,
        sum_size: int | None = None,
    ) -> None: ...
    def state(
        self,
        name: str,
        dtype: DTypeLike = np.float32,
        shape: _Shape = (),
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        finite: bool = True,
        world_major: bool = False,
        on_set: Callable[[NDArray[np.bool_]], object] | None = None,
        noise_key: bool = False,
    ) -> NDArray[Any]: ...
    def parameter(
        self,
        name: str,
        value: ArrayLike,
        dtype: DTypeLike = np.float32,
        shape: _Shape = (),
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        positive: bool = False,
        finite: bool = True,
        world_major: bool = False,
        formerly: ArrayLike | None = None,
    ) -> NDArray[Any]: ...
    def actions(self, agent: str | None = None, dtype: DTypeLike | None = None) -> NDArray[Any]: ...
    def observes(
        self,
        *entries: Any,
        agent: str | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        shape: tuple[int, ...] | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None: ...
    def output(
        self,
        name: str,
        dtype: DTypeLike = np.float32,
        shape: _Shape = (),
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        by_agent: bool = False,
        world_major: bool = False,
    ) -> NDArray[Any]: ...
    def derived(
        self, name: str, dtype: DTypeLike = np.float32, shape: _Shape = (), *, world_major: bool = False
    ) -> NDArray[Any]: ...
    def info(
        self,
        name: str,
        dtype: DTypeLike = np.float32,
        shape: _Shape = (),
        *,
        at_reset: bool = True,
        by_agent: bool = False,
        world_major: bool = False,
        formerly: ArrayLike | None = None,
    ) -> NDArray[Any]: ...
    def option(
        self,
        name: str,
        default: ArrayLike,
        dtype: DTypeLike = np.float32,
        shape: _Shape = (),
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        not_below: str | None = None,
    ) -> NDArray[Any]: ...
    def table(self, name: str, values: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]: ...
    def constant(self, name: str, values: ArrayLike) -> NDArray[Any]: ...
    def action_mask(self, *, pettingzoo_info: bool = True, world_major: bool = False) -> NDArray[Any]: ...
    def truncations(self) -> NDArray[Any]: ...
    def step_limit(self) -> NDArray[Any]: ...
    def turns(self) -> NDArray[Any]: ...
    def departures(self) -> NDArray[Any]: ...
    def global_state(self, *entries: Any) -> None: ...
    def reserve_workspace(self, size: int) -> None: ...
    def objects(self, name: str, initial: Callable[[], object]) -> NDArray[np.object_]: ...
    def expose(self, /, *names: str, **attributes: Exposed) -> None: ...
    def report_obs_mask(self) -> None: ...
    def declare_rules(
        self,
        rules: Mapping[str, object],
        *,
        former_class: str | None = None,
        former_rules: Mapping[str, object] | None = None,
    ) -> None: ...
    def pin_arguments(self, **arguments: Any) -> None: ...
    def render(self, i: int) -> NDArray[np.uint8]: ...
    def before_step(self, live: NDArray[np.bool_]) -> None: ...
    def after_step(self, live: NDArray[np.bool_]) -> None: ...
    def after_reset(self, restarted: NDArray[np.bool_]) -> None: ...
    def check_params(self, **params: NDArray[Any]) -> None: ...
    def view(self, name: str) -> NDArray[Any]: ...
    def ticks(self) -> NDArray[Any]: ...
    def fail_with(self, i: int, cause: BaseException) -> None: ...
    def is_interrupted(self) -> bool: ...

def layout_of(kernel: Kernel) -> Layout: ...
def member_of(kernel: Kernel, name: str) -> object: ...
def has_hook(kernel: Kernel, name: str) -> bool: ...
