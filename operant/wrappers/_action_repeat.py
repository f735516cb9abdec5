"""``ActionRepeat``. The engine does the repeating, since it must run a kernel's callbacks at each repeat."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from operant._utils.validation import Integer, check_fields
from operant.engine import ConfigError, Kernel
from operant.engine.internal import layout_of
from operant.wrappers._wrapper import Wrapper

MAX_REPEATS = 10_000  # Ctrl-C is not heard within a step


@dataclass(frozen=True, eq=False, repr=False)
class ActionRepeat(Wrapper):
    """Takes each action ``times`` times, or until the episode ends, and sums the rewards.

    Parameters
    ----------
    env : str, Kernel class or description
    times : int
    """

    times: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, {"times": Integer(1, MAX_REPEATS)}, ConfigError, prefix="ActionRepeat's ")

    def _wrap(self, kernel: Kernel, params: dict[str, Any]) -> None:
        layout = layout_of(kernel)
        if not layout.action_spaces:
            raise ConfigError(f"ActionRepeat needs an environment with actions, but {layout.name} has none")
        if layout.turns is not None and self.times > 1:
            raise ConfigError(
                f"ActionRepeat needs agents that act at every step, but those of {layout.name} take turns, "
                "so the next to play would move without having chosen"
            )
        repeats = layout.wrapping.repeats * self.times
        if repeats > MAX_REPEATS:
            raise ConfigError(f"an action may be repeated {MAX_REPEATS:,} times in all, but these make {repeats:,}")
        layout.wrapping.repeats = repeats
