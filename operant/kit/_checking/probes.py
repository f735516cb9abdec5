"""The checks that run a kernel, in their order, and those of them that are short."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

import numpy as np
from gymnasium.vector import AutoresetMode

from operant.engine import StepError
from operant.engine.internal import Entry, Layout, has_hook, layout_of
from operant.kit._checking.comparisons import position, reset, seeds, snapshots, threads
from operant.kit._checking.outcomes import Fault, Outcomes, Tested, Timed, Untested
from operant.kit._checking.shares import time_shares
from operant.kit._checking.trial import SEEDS, Trial, random_actions
from operant.kit._checking.turns import turns
from operant.kit._checking.values import values
from operant.kit._checking.writes import hooks, outputs
from operant.vector.internal import make_either

_TIMED_SECONDS = 0.2  # at most, unless a single step takes longer
_TIMED_BYTES = 2**25


def memory(env: Entry, steps: int) -> Outcomes:
    """Play so as to reach as many indices as possible. The bounds-checked build reports the bad ones."""
    for some, rough in (SEEDS, True), (SEEDS[:1], True), (SEEDS, False):
        trial = Trial(env, some, rough=rough)
        for _ in range(steps):
            with contextlib.suppress(StepError):  # no fault of memory; `values` reports it for allowed actions
                trial.step()
            trial.restart_ended()
    if has_hook(trial.engine.kernel, "render"):
        try:
            trial.engine.kernel.render(len(SEEDS) - 1)
        except IndexError:
            raise
        except Exception:  # `render` reports it
            pass
    yield from ()


def _why_only_batched(layout: Layout) -> str | None:
    if not layout.action_spaces:
        return "it has no actions"
    return None if set(layout.observations) == set(layout.agents) else "some agent has no observation"


def make(env: Entry, steps: int) -> Outcomes:
    """Make, reset and step the kernel, as a batch and as one world. `values` reports the worlds that fail."""
    trial = Trial(env, SEEDS[:1])
    if why := _why_only_batched(trial.layout):
        with contextlib.suppress(StepError):
            trial.step()
        yield Untested(f"`operant.make`, which refuses this kernel because {why}")
        yield Tested("BatchedEngine builds and steps it")
        return
    for some, mode in (SEEDS, AutoresetMode.SAME_STEP), (SEEDS[:1], AutoresetMode.NEXT_STEP):
        envs = make_either(env, len(some), seed=some, autoreset_mode=mode, threads=1)
        envs.reset()
        for step in range(min(steps, 20)):
            with contextlib.suppress(StepError):
                envs.step(random_actions(layout_of(envs.engine.kernel), np.array(some), step))
    yield Tested()


def render(env: Entry, steps: int) -> Outcomes:
    trial = Trial(env, SEEDS[:2])
    if not has_hook(trial.engine.kernel, "render"):
        return
    shapes = set()
    for world in 0, 1:
        frame = trial.skip(world).engine.kernel.render(world)
        is_array = isinstance(frame, np.ndarray)
        shapes.add(frame.shape if is_array else ())
        if not is_array or frame.dtype != np.uint8 or frame.shape[2:] != (3,) or len(shapes) > 1:
            got = f"{frame.dtype} with shape {frame.shape}" if is_array else f"a {type(frame).__name__}"
            remedy = "Return a uint8 array with the same shape (height, width, 3) every time, as `Canvas.frame` does."
            yield Fault(f"`render` returns {got}.", remedy)
            return
    yield Tested()


def timing(env: Entry, steps: int) -> Outcomes:
    """Not a check. It measures where the time goes in a large batch, with allowed actions and restarts."""
    layout = Trial(env, SEEDS[:1]).layout
    if _why_only_batched(layout):
        return
    some = np.arange(np.clip(_TIMED_BYTES // layout.bytes_per_world, 1, 8 * layout.tile_size))
    envs = make_either(env, len(some), seed=some, threads=1)
    layout = layout_of(envs.engine.kernel)
    envs.reset()

    def play() -> float:
        seconds, deadline = 0.0, time.perf_counter() + _TIMED_SECONDS
        for step in range(steps):
            actions, began = random_actions(layout, some, step), time.perf_counter()
            with contextlib.suppress(StepError):
                envs.step(actions)
            seconds += (ended := time.perf_counter()) - began
            if ended > deadline:
                break
        return seconds

    yield Timed(time_shares(envs.engine, play))


PROBES: dict[str, Callable[[Entry, int], Outcomes]] = {
    probe.__name__: probe
    for probe in (
        *(memory, make, values, outputs, turns, hooks),
        *(seeds, reset, snapshots, position, threads, render, timing),
    )
}
