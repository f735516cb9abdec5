"""Training's part in seen categories: it finds them in random play, and adds the values that turn up later."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Integer
from operant.adapters.internal import Batch, ObservationPacking
from operant.engine import ConfigError
from operant.learning._collect import uniform_player
from operant.learning._model.treatment import (
    BOTH,
    FEW_VALUES,
    MAX_VALUES,
    SEEN,
    Treatment,
    needs_sample,
    own_choices,
    seen_treatment,
    value_name,
)
from operant.learning._network.encoder import Encoder
from operant.learning._playing.player import Agent, spaces_of
from operant.learning._policy import Policy
from operant.learning._settings import Settings

_SAMPLE_ROWS, _SAMPLE_BYTES = 4096, 2**24
_MIN_STEPS, _MAX_STEPS = 64, 1024  # of each world: enough for a counter to show many values


def _sample_observations(envs: Batch, seed: int, horizon: int) -> dict[Agent, NDArray[Any]]:
    """Packed rows of what each agent sees in random play. The worlds are reseeded."""
    envs.reset(seed=seed)
    player, horizon = uniform_player(envs), min(horizon, _MIN_STEPS)
    rounds = -(-min(max(_SAMPLE_ROWS // envs.num_envs, _MIN_STEPS), _MAX_STEPS) // horizon)
    parts: dict[Agent, list[NDArray[Any]]] = {agent: [] for agent in player.policies}
    for _ in range(rounds):
        for agent, rollout in player.collect(horizon).items():
            steps, worlds = rollout.active.nonzero()
            wanted = max(min(_SAMPLE_ROWS, _SAMPLE_BYTES // rollout.observations[0, 0].nbytes), 256) // rounds
            chosen = slice(None, None, len(steps) // max(wanted, 1) | 1)  # odd, to pass through all the worlds
            parts[agent].append(rollout.observations[steps[chosen], worlds[chosen]])
    return {agent: np.concatenate(own) for agent, own in parts.items()}


def treatment_state(policy: Policy) -> dict[str, NDArray[Any]]:
    """What a checkpoint needs to build a policy with these inputs again."""
    inputs = policy._architecture.inputs
    if inputs.is_plain:
        return {}
    kinds, capacity = inputs.treatment
    return {"input_kinds": np.frombuffer(kinds, np.uint8).copy(), "vocabulary_capacity": np.array(capacity, np.int64)}


class InputFinder:
    """Makes a run's policies, with the categories that random play shows or that its ``saved`` state has."""

    def __init__(
        self,
        envs: Batch,
        groups: Sequence[Sequence[Agent]],
        settings: Settings,
        saved: Mapping[str, NDArray[Any]] | None,
    ) -> None:
        self._envs, self._groups, self._settings, self._saved = envs, groups, settings, saved
        self._packings = [ObservationPacking(spaces_of(envs, group[0])[0], "observation_space") for group in groups]

    @cached_property
    def _samples(self) -> dict[Agent, NDArray[Any]]:
        return _sample_observations(self._envs, self._settings.seed, self._settings.horizon)

    def policy(self, build: Callable[..., Policy], k: int) -> Policy:
        """That of group ``k``. ``build`` takes ``categorical``."""
        packing, prefix = self._packings[k], f"{k}/"
        if self._saved is not None:
            kinds, capacity = (self._saved.get(prefix + name) for name in ("input_kinds", "vocabulary_capacity"))
            if kinds is None or capacity is None:
                return build(categorical=None)
            size = Integer(0).check(capacity.tolist(), prefix + "vocabulary_capacity", ConfigError)
            return build(categorical=Treatment(kinds.tobytes(), size))
        categorical = own_choices(packing, self._packings, self._settings.categorical)
        if needs_sample(packing, categorical):
            sample = np.concatenate([self._samples[agent] for agent in self._groups[k]])
            if len(sample):
                policy = build(categorical=seen_treatment(packing, categorical, sample))
                _start_vocabulary(policy, sample)
                return policy
        return build(categorical=categorical)


def _start_vocabulary(policy: Policy, sample: NDArray[Any]) -> None:
    """Give a new policy the values in these rows."""
    inputs, statistics, free = policy._architecture.inputs, policy.statistics, 0
    parts = zip(inputs.packing.split(sample), inputs.cells, strict=True)
    columns = (column for part, cells in parts for column in part.reshape(len(sample), -1).T[cells.is_seen])
    for cell, column in enumerate(columns):
        values, counts = np.unique(column, return_counts=True)
        statistics["usual_values"][cell] = values[counts.argmax()]
        others = np.delete(values, counts.argmax())[: inputs.treatment.capacity - free]
        statistics["category_cells"][free : free + len(others)] = cell
        statistics["category_values"][free : free + len(others)] = others
        free += len(others)


class VocabularyGrower:
    """A new value's embedding starts as that of the value that it was taken for, so no output changes."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._inputs = policy, policy._architecture.inputs
        self._encoder, self._has_warned = Encoder(self._inputs), False
        kinds = np.frombuffer(self._inputs.treatment.kinds, np.uint8)
        (self._places,) = (kinds >= SEEN).nonzero()
        self._is_number = kinds[self._places] == BOTH

    def add_observations(self, observations: NDArray[Any], rows: NDArray[np.intp]) -> None:
        """Add one new value at most for each cell."""
        statistics, embedding = self._policy.statistics, self._policy.parameters.get("embedding")
        lookup = self._inputs.lookup(statistics.vector)
        found = self._encoder.new_values(statistics.vector, observations, rows)
        (cells,) = (np.abs(found) < 2**52).nonzero()
        if not len(cells):
            return
        (free,) = (statistics["category_cells"] < 0).nonzero()
        limits = np.where(self._is_number[cells], FEW_VALUES, MAX_VALUES)
        added = cells[np.isfinite(lookup.values[cells]).sum(axis=1) < limits][: len(free)]
        if len(added):
            assert embedding is not None
            free, nearest = free[: len(added)], lookup.find(added, found[added])
            statistics["category_cells"][free], statistics["category_values"][free] = added, found[added]
            own_rows = embedding[len(embedding) - self._inputs.treatment.capacity :]
            own_rows[free] = np.where(nearest[:, None] >= 0, own_rows[nearest], 0)
        lost = np.setdiff1d(cells[~self._is_number[cells]], added)
        if len(lost) and not self._has_warned:
            self._has_warned, name = True, value_name(self._inputs.packing, self._places[lost[0]])
            warnings.warn(
                f"the observations take far more values than in random play, so there is no embedding for {name} = "
                f"{found[lost[0]]:g}, which counts as the nearest known value. Pass categorical= to make numbers of "
                "the inputs that are not categories.",
                stacklevel=2,
            )
