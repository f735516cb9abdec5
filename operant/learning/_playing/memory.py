"""The recurrent states of the policies that play a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch, emulated_backend_of
from operant.engine.internal import layout_of, scheduler_of
from operant.learning._rollout import Arrays


def _marker(envs: Batch) -> Callable[[], NDArray[np.uint64]]:
    """A function that gives a number for each world, which a step or a reset changes."""
    if isinstance(envs, EmulatedVectorEnv):
        return emulated_backend_of(envs).count_calls
    scheduler = scheduler_of(envs.engine)
    stream = layout_of(envs.engine.kernel).internals["stream"].view[:, 0]
    return lambda: scheduler.ticks().astype(np.uint64) + stream


class Memories:
    """A state belongs to an episode. It is zero at the start, and again if anything else has moved the world.

    Attributes
    ----------
    arrays : dict of arrays
        All that a checkpoint needs. It is empty if no policy has memory.
    """

    def __init__(self, envs: Batch, sizes: Sequence[int]) -> None:
        """``sizes`` has each agent's, which is 0 without memory."""
        self._states = {k: np.zeros((envs.num_envs, size), np.float32) for k, size in enumerate(sizes) if size}
        self._marks = np.zeros(envs.num_envs, np.uint64)  # where each world stood after the policies' last step
        self.arrays: dict[str, NDArray[Any]] = {f"memory/{k}/state": state for k, state in self._states.items()}
        if self._states:
            self.arrays["memory/marks"] = self._marks
        self._present_marks = _marker(envs)

    def take_over(self, earlier: Memories, places: Sequence[int]) -> None:
        """Go on from the states that these agents had in the same batch. The others' stay zero."""
        self._marks[:] = earlier._marks
        for k in self._states.keys() & places:
            self._states[k][...] = earlier._states[k]

    @contextmanager
    def carried(self, arrays: Sequence[Arrays]) -> Iterator[list[Arrays]]:
        """Each agent's arrays with its ``state``, for some steps. A rollout's ``initial_state`` is filled in."""
        if not self._states:
            yield list(arrays)
            return
        moved = self._present_marks() != self._marks
        for k, state in self._states.items():
            state[moved] = 0
            if "initial_state" in arrays[k]:
                arrays[k]["initial_state"][...] = state
        yield [own | {"state": self._states[k][None]} if k in self._states else own for k, own in enumerate(arrays)]
        for k, state in self._states.items():
            if "terminated" in arrays[k]:  # the actors have already zeroed those that ended earlier
                state[arrays[k]["terminated"][-1] | arrays[k]["truncated"][-1]] = 0
        self._marks[:] = self._present_marks()
