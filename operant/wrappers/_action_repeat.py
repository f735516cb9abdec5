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
    """Take each action ``times`` times, or until the episode ends, and sum the rewards.

    The observation and the infos are those of the last repeat. A kernel's Python callbacks run at every repeat.

    Parameters
    ----------
    env : str, Kernel class or description
        The environment to wrap, which may be another wrapper. A game in which agents take turns is refused, because
        the next agent would move without having chosen an action.
    times : int
        How often to take each action. Nested wrappers multiply, and may reach 10,000 in all.

    Notes
    -----
    - The wrapped environment's time limit still counts single repeats, as do ``tick`` and ``ticks()`` in its kernel.
      With three repeats, Pendulum's limit of 200 becomes 67 steps, the last of which has only two repeats.
    - Everything outside counts calls of ``step``: ``episode_stats``, ``world_tick``, the steps of ``operant.train``
      and ``operant.run``, and a ``max_episode_steps`` that you give to ``operant.make`` or ``operant.register``
      together with the wrapper, which replaces the environment's limit.
    - The order of wrappers matters. ``FrameStack(ActionRepeat(env, 4), 2)`` has frames that are four repeats apart,
      while ``ActionRepeat(FrameStack(env, 2), 4)`` has consecutive ones.
    - A world that fails keeps the repeats that it had finished, and gets no reward for that step.

    Examples
    --------
    >>> import operant
    >>> from operant.wrappers import ActionRepeat
    >>> envs = operant.make(ActionRepeat("CartPole-v1", 4), 2, seed=0)
    >>> obs, info = envs.reset()
    >>> obs, reward, terminated, truncated, info = envs.step([0, 1])
    >>> reward.tolist()
    [4.0, 4.0]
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
