"""What a model is told about the episodes that it plans for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant.evaluation._inference.batches import Rows
from operant.evaluation._workflow import WorkflowRules


@dataclass(frozen=True, slots=True)
class PredictContext:
    """One row's context. ``context["state"]`` is the same as ``context.state``.

    Attributes
    ----------
    episode_id : int
        The episode's index in the run.
    episode_seed : int
    predict_index : int
        How many plans this episode has asked for before.
    predict_seed : int
        A non-negative hash of the episode's seed, ``predict_index`` and the agent's place.
        A model that draws from it alone gives the same result on any number of worlds.
    state : dict
        The model's to fill. It lives as long as the episode.
    agent : str or None
    action_space : Space
    """

    episode_id: int
    episode_seed: int
    predict_index: int
    predict_seed: int
    state: dict[Any, Any]
    agent: str | None
    action_space: Space[Any]

    def __getitem__(self, name: str) -> Any:
        if name not in self.__slots__:
            raise KeyError(name)
        return getattr(self, name)


@picklable
@dataclass(frozen=True)
class AgentSlot:
    """What all of one agent's contexts share."""

    agent: str | None
    index: int  # among the environment's agents
    action_space: Space[Any]
    rules: WorkflowRules

    def __setstate__(self, state: dict[str, object]) -> None:
        old_names = {"place": "index", "edition": "rules"}  # in the first release's pickles
        vars(self).update({old_names.get(name, name): value for name, value in state.items()})


class PredictContexts(Sequence[PredictContext]):
    """A ``PredictContext`` for each row of a batch, made when it is asked for.

    ``episode_id``, ``episode_seed``, ``predict_index`` and ``predict_seed`` are also here as int64 arrays,
    which is far faster than visiting the rows, beside the ``agent`` and ``action_space`` that all rows share.
    In a game of turns that has masks, ``action_mask`` has a row of booleans for each.
    """

    action_mask: NDArray[np.bool_] | None = None

    def __init__(
        self,
        seat: AgentSlot,
        episode_id: NDArray[np.int64],
        episode_seed: NDArray[np.int64],
        predict_index: NDArray[np.int64],
        states: NDArray[np.object_],
    ) -> None:
        self.episode_id, self.episode_seed, self.predict_index = episode_id, episode_seed, predict_index
        self.agent, self.action_space = seat.agent, seat.action_space
        self._seat, self._states = seat, states

    @cached_property
    def predict_seed(self) -> NDArray[np.int64]:
        return self._seat.rules.predict_seeds(self.episode_seed, self.predict_index, self._seat.index)

    def __len__(self) -> int:
        return len(self.episode_id)

    def _rows(self, rows: slice | list[int]) -> Iterator[PredictContext]:
        columns = self.episode_id, self.episode_seed, self.predict_index, self.predict_seed, self._states
        for episode, seed, index, predict_seed, state in zip(*(c[rows].tolist() for c in columns), strict=True):
            yield PredictContext(episode, seed, index, predict_seed, state, self.agent, self.action_space)

    def __iter__(self) -> Iterator[PredictContext]:
        return self._rows(slice(None))

    @overload
    def __getitem__(self, row: int) -> PredictContext: ...
    @overload
    def __getitem__(self, row: slice) -> list[PredictContext]: ...
    def __getitem__(self, row: int | slice) -> PredictContext | list[PredictContext]:
        return list(self._rows(row)) if isinstance(row, slice) else next(self._rows([row]))


class ContextSource:
    """Keeps each world's count of predictions and its ``state``, unless the model takes no context."""

    def __init__(
        self,
        slot: AgentSlot,
        episode: NDArray[np.int64],
        seed: NDArray[np.int64],
        enabled: bool,
        masks: Callable[[Rows], NDArray[np.bool_]] | None = None,
    ) -> None:
        """``episode`` and ``seed`` are the loop's own arrays of what each world is playing."""
        self.slot, self.num_worlds = slot, len(episode)
        self._episode, self._seed, self._enabled, self._masks = episode, seed, enabled, masks
        self._predict_index = np.zeros(self.num_worlds, np.int64)
        self._states = np.empty(self.num_worlds, object)

    def begin(self, rows: Rows) -> None:
        if self._enabled:
            self._predict_index[rows] = 0
            self._states[rows] = np.fromiter([{} for _ in range(len(rows))], object, len(rows))

    def end(self, rows: Rows) -> None:
        if self._enabled:
            self._states[rows] = None

    def next(self, rows: Rows) -> PredictContexts | None:
        if not self._enabled:
            return None
        index = self._predict_index[rows]
        self._predict_index[rows] = index + 1
        contexts = PredictContexts(self.slot, self._episode[rows], self._seed[rows], index, self._states[rows])
        if self._masks is not None:
            contexts.action_mask = self._masks(rows)
        return contexts
