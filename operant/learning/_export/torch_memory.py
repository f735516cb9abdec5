"""The MinGRU of a ``TorchPolicy``. Importing this file imports PyTorch."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from operant.learning._export.plan import GATE_LIMIT


def _gates_and_candidates(both: Tensor) -> tuple[Tensor, Tensor]:
    gates, candidates = both.chunk(2, -1)
    return gates.clamp(-GATE_LIMIT, GATE_LIMIT).sigmoid(), candidates


class OneStep(NamedTuple):
    """Rows that each have a state of their own, ``[row, size]``."""

    state: Tensor

    def advance(self, both: Tensor) -> Tensor:
        """Each row's next state. ``both`` is the memory layer's output."""
        gates, candidates = _gates_and_candidates(both)
        return self.state + gates * (candidates - self.state)


class Sequences(NamedTuple):
    """Rows that are the active places of ``[time, world]``, in order. ``state`` is ``[world, size]``."""

    state: Tensor
    ended: Tensor
    active: Tensor

    def advance(self, both: Tensor) -> Tensor:
        """Each row's next state. ``both`` is the memory layer's output."""
        all_gates, all_candidates = map(self.scatter, _gates_and_candidates(both))  # a gate of 0 keeps the state
        state, states = self.state, []
        for gates, candidates, ended in zip(all_gates, all_candidates, self.ended, strict=True):
            states.append(state + gates * (candidates - state))
            state = states[-1].masked_fill(ended[:, None], 0)
        return torch.stack(states)[self.active]

    def scatter(self, rows: Tensor) -> Tensor:
        """As ``[time, world, ...]``, with zeros where there is no row."""
        return rows.new_zeros((*self.active.shape, *rows.shape[1:])).index_put((self.active,), rows)
