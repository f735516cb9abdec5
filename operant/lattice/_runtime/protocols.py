"""What the runtime reads from a ``Lattice`` and a ``LatticeTask``. They import it, so it cannot name them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant.lattice.agents import Agent
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator
from operant.lattice.spaces import Space

Callback = Callable[[Mapping[str, NDArray[np.float32]], NDArray[np.int32]], ArrayLike]


@dataclass(frozen=True, match_args=False)
class LatticeLike(Protocol):
    space: Space
    fields: Sequence[Field]
    propagators: Sequence[Propagator]
    dt: float
    queue_capacity: int


@dataclass(frozen=True, match_args=False)
class TaskLike(Protocol):
    agents: Sequence[Agent]
    warmup: int
    max_episode_steps: int | None
    meeting_ends: bool
    report_mask: bool
    reward_fn: Callback | None
    terminated_fn: Callback | None
