"""What a model is told about the episodes that it chooses actions for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant.adapters.internal import batch_infos
from operant.evaluation._inference.batches import Rows
from operant.evaluation._inference.feedback import Feedback, Info
from operant.evaluation._inference.masks import padded
from operant.evaluation._workflow import WorkflowRules


@dataclass(frozen=True, slots=True)
class PredictContext:
    """What a model is told about the episode that one observation belongs to.

    A predict method receives it if it has a parameter named ``context``. Attributes can also be read as keys, so
    ``context["state"]`` is ``context.state``.

    Attributes
    ----------
    episode_id : int
        The episode's index in the whole run, also on Ray.
    episode_seed : int
        The episode's seed.
    predict_index : int
        How many times the model has been called for this episode and agent before.
    predict_seed : int
        A non-negative hash of the episode's seed, ``predict_index`` and the agent. A model that takes all its
        randomness from it scores the same on any number of worlds.
    state : dict
        The model's own memory for this episode and agent. It starts empty, and lives as long as the episode.
    agent : str or None
        The agent that is to act, or ``None`` if the run's ``agents`` is empty, as in a single-agent environment.
    action_space : Space
        That agent's action space.
    action_mask : bool array or None
        Which actions are allowed now, or ``None`` if the environment does not say.
    info : dict
        The info of the reset or step that gave this observation. With several agents, it is this agent's share.
    """

    episode_id: int
    episode_seed: int
    predict_index: int
    predict_seed: int
    state: dict[Any, Any]
    agent: str | None
    action_space: Space[Any]
    _feedback: Feedback | None = field(default=None, compare=False, repr=False)
    _row: int = field(default=0, compare=False, repr=False)

    @property
    def action_mask(self) -> NDArray[Any] | None:
        return None if self._feedback is None else self._feedback.mask(self._row)

    @property
    def info(self) -> Info:
        return {} if self._feedback is None else self._feedback.infos[self._row]

    def __getitem__(self, name: str) -> Any:
        if name not in (*self.__slots__, "action_mask", "info"):
            raise KeyError(name)
        return getattr(self, name)

    def __setstate__(self, state: list[object]) -> None:
        for name, value in zip(self.__slots__, (*state, None, 0), strict=False):  # older pickles lack the last two
            object.__setattr__(self, name, value)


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
    """The context of a batched predict method: a sequence with a ``PredictContext`` for each row.

    It also has the rows' values as arrays, which are far faster to read than the rows one by one. Only ``state`` has to
    be read from a row, as ``context[i].state``.

    Attributes
    ----------
    episode_id : int64 array, shape (N,)
        Each row's episode index.
    episode_seed : int64 array, shape (N,)
        Each row's episode seed.
    predict_index : int64 array, shape (N,)
        The number of earlier calls for each row's episode.
    predict_seed : int64 array, shape (N,)
        A seed for each row's random choices.
    agent : str or None
        The agent that all the rows belong to.
    action_space : Space
        The action space of one row.
    action_mask : bool array of shape (N, choices), or None
        The allowed actions, or ``None`` if no row has a mask. A row without a mask allows everything.
    info : dict
        The infos, batched as in Gymnasium's vector environments: an array for each key, with a mask ``_key``.

    Examples
    --------
    A model that explores with ``predict_seed`` scores the same on any batch:

    >>> import operant
    >>> def explore(observations, context):
    ...     greedy = observations[:, 2] + observations[:, 3] > 0
    ...     return greedy ^ (context.predict_seed % 5 == 0)
    >>> options = operant.RunOptions(episodes=6)
    >>> small = operant.run(explore, "CartPole-v1", options, num_envs=3)
    >>> small == operant.run(explore, "CartPole-v1", options)
    True
    """

    _feedback: Feedback | None = None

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

    @cached_property
    def action_mask(self) -> NDArray[Any] | None:
        return None if self._feedback is None else self._feedback.masks

    @property
    def info(self) -> Info:
        return {} if self._feedback is None else self._feedback.info

    def __len__(self) -> int:
        return len(self.episode_id)

    def _rows(self, rows: slice | list[int]) -> Iterator[PredictContext]:
        columns = self.episode_id, self.episode_seed, self.predict_index, self.predict_seed, self._states
        shared = self.agent, self.action_space, self._feedback
        for row, *own in zip(*(c[rows].tolist() for c in (np.arange(len(self)), *columns)), strict=True):
            yield PredictContext(*own, *shared, row)  # type: ignore[call-arg]

    def __iter__(self) -> Iterator[PredictContext]:
        return self._rows(slice(None))

    @overload
    def __getitem__(self, row: int) -> PredictContext: ...
    @overload
    def __getitem__(self, row: slice) -> list[PredictContext]: ...
    def __getitem__(self, row: int | slice) -> PredictContext | list[PredictContext]:
        return list(self._rows(row)) if isinstance(row, slice) else next(self._rows([row]))


def masks_of(contexts: Sequence[PredictContext] | None) -> NDArray[Any] | None:
    """The ``action_mask`` of a batch, whose contexts a model may also have put in a list."""
    if isinstance(contexts, PredictContexts):
        return contexts.action_mask
    masks = [row.action_mask for row in contexts or ()]
    given = np.array([mask is not None for mask in masks])
    if not contexts or not given.any():
        return None
    return padded(np.array([mask for mask in masks if mask is not None]), given, contexts[0].action_space)


def infos_of(contexts: Sequence[PredictContext] | None) -> list[Info] | None:
    if isinstance(contexts, PredictContexts) and contexts._feedback is not None:
        return contexts._feedback.infos
    return None if contexts is None else [row.info for row in contexts]


def info_of(contexts: Sequence[PredictContext] | None) -> Info | None:
    if isinstance(contexts, PredictContexts):
        return contexts.info
    return None if contexts is None else batch_infos(enumerate(row.info for row in contexts), len(contexts))


class ContextSource:
    """Keeps each world's count of predictions and its ``state``, unless the model asks for nothing of the kind."""

    def __init__(
        self,
        slot: AgentSlot,
        episode: NDArray[np.int64],
        seed: NDArray[np.int64],
        feedback: Callable[[Rows], Feedback] | None,
        keeps_states: bool,
    ) -> None:
        """``episode`` and ``seed`` are the loop's own arrays of what each world is playing."""
        self.slot, self.num_worlds = slot, len(episode)
        self._episode, self._seed, self._feedback, self._keeps_states = episode, seed, feedback, keeps_states
        self._predict_index = np.zeros(self.num_worlds, np.int64)
        self._states = np.empty(self.num_worlds, object)

    def begin(self, rows: Rows) -> None:
        if self._keeps_states:
            self._predict_index[rows] = 0
            self._states[rows] = np.fromiter([{} for _ in range(len(rows))], object, len(rows))

    def end(self, rows: Rows) -> None:
        if self._keeps_states:
            self._states[rows] = None

    def next(self, rows: Rows) -> PredictContexts | None:
        if self._feedback is None:
            return None
        index = self._predict_index[rows]
        self._predict_index[rows] = index + 1
        contexts = PredictContexts(self.slot, self._episode[rows], self._seed[rows], index, self._states[rows])
        contexts._feedback = self._feedback(rows)
        return contexts
