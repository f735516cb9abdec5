"""Where the time of a step goes."""

from __future__ import annotations

from collections.abc import Callable

from operant.engine import BatchedEngine
from operant.engine.internal import scheduler_of

# The kernel's hooks and callbacks, and then the engine's own work. "other" is actions, bookkeeping and Python.
PARTS = ("step", "observe", "reset", "derive", "callbacks", "wrappers", "outputs", "other")


def time_shares(engine: BatchedEngine, play: Callable[[], float]) -> dict[str, float]:
    """The fraction that each of ``PARTS`` takes of the seconds that ``play`` says it spent stepping the engine.

    The engine must have one thread, or its parts would overlap.
    """
    scheduler = scheduler_of(engine)
    with scheduler:
        scheduler.time_hooks(True)
    try:
        total = play()
        with scheduler:
            seconds = scheduler.hook_seconds()
    finally:
        with scheduler:
            scheduler.time_hooks(False)
    seconds["other"] = max(0.0, total - sum(seconds.values()))
    total = sum(seconds.values())
    return {part: seconds[part] / total for part in PARTS}


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
