"""Steps a batch of a kernel and one reference for each of its worlds, and stops at the first difference."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from operant._utils.validation import unknown
from operant.engine import ConfigError
from operant.testing._actions import MASK, Chooser, as_sampled, same_actions
from operant.testing._differences import Comparator, Difference, mismatch, shown
from operant.testing._references import Outcome, Reference
from operant.testing._worlds import World, Worlds

Copier: TypeAlias = Callable[[World, Any], Any]
StateReader: TypeAlias = Callable[[Any], Mapping[str, Any]]


def _without_mask(value: Any) -> Any:
    return {key: part for key, part in value.items() if key != MASK} if isinstance(value, Mapping) else value


class Lockstep:
    def __init__(
        self,
        worlds: Worlds,
        references: list[Reference],
        chooser: Chooser,
        comparator: Comparator,
        sync: Copier | None,
        sync_each_step: bool,
        draws: Copier | None,
        state: StateReader | None,
    ) -> None:
        self.worlds, self.references, self.chooser, self.comparator = worlds, references, chooser, comparator
        self.sync, self.sync_each_step, self.draws, self.read_state = sync, sync_each_step, draws, state
        self.steps = self.terminated = self.truncated = 0
        self.played: list[list[Any]] = [[] for _ in references]  # each world's actions since its reset

    def run(self, steps: int, seed: int) -> None:
        self._check_spaces()
        ended = list(range(len(self.references)))
        while self.steps < steps:
            if ended:
                self._reset(ended, None if self.steps else seed)
            if self.sync_each_step:
                self._sync([index for index, actions in enumerate(self.played) if actions])
            ended = self._step()

    def _check_spaces(self) -> None:
        ours, theirs = self.worlds.action_spaces, self.references[0].action_spaces()
        if set(ours) != set(theirs):
            raise mismatch([Difference("agents", None, list(ours), list(theirs))], 0, 0, [], {})
        for agent in ours:
            if not self.comparator.ignores("action_space") and not same_actions(ours[agent], theirs[agent]):
                raise mismatch(
                    [Difference("action_space", self._named(agent), ours[agent], theirs[agent])], 0, 0, [], {}
                )

    def _named(self, agent: Any) -> Any:
        return agent if self.worlds.by_agent else None

    @contextlib.contextmanager
    def _noting(self, doing: str, index: int) -> Iterator[None]:
        """Say where the user's own code was when it raised."""
        try:
            yield
        except Exception as error:
            last = f", whose last action was {shown(self.played[index][-1])}" if self.played[index] else ""
            error.add_note(f"compare was {doing} at step {self.steps}, in world {index}{last}")
            raise

    def _reset(self, chosen: list[int], seed: int | None) -> None:
        self.worlds.reset(chosen)
        for index in chosen:
            self.played[index] = []
            with self._noting("resetting the reference", index):
                self.references[index].reset(None if seed is None else seed + index)
        self._sync(chosen)
        for index in chosen:
            if found := list(self._differences(index, synced=self.sync is not None)):
                error = mismatch(found, self.steps, index, [], self.worlds.state(index))
                if self.sync is None:
                    error.add_note("If episodes start at random, pass sync= to copy one side's state to the other.")
                raise error

    def _sync(self, chosen: list[int]) -> None:
        if self.sync is None:
            return
        changed = []
        for index in chosen:
            world, reference = self.worlds.each[index], self.references[index]
            writes = world._writes
            with self._noting("calling sync", index):
                observation = self.sync(world, reference.env)
            if world._writes > writes:
                changed.append(index)
            if world._writes == writes or observation is not None:
                reference.note_change(observation)
        if changed:
            self.worlds.observe_again(changed)

    def _step(self) -> list[int]:
        """Returns the worlds whose episodes have ended."""
        self.steps += 1
        actions, states, ended = [], [], []
        for index, reference in enumerate(self.references):
            with self._noting("choosing an action", index):
                actions.append(self.chooser.choose(self.steps, self.worlds.outcomes[index], reference.outcome))
            self.played[index].append(self.chooser.plain(actions[index]))
            states.append(self.worlds.state(index))
        self.worlds.step(actions)
        for index, reference in enumerate(self.references):
            with self._noting("stepping the reference", index):
                if self.draws is not None:
                    self.draws(self.worlds.each[index], reference.env)
                spaces = reference.action_spaces()
                reference.step({agent: as_sampled(action, spaces[agent]) for agent, action in actions[index].items()})
            found = list(self._differences(index, synced=False))
            if not self.worlds.takes_turns and set(actions[index]) != set(reference.outcome.observations):
                found.insert(0, Difference("agents", None, list(actions[index]), list(reference.outcome.observations)))
            if found:
                raise mismatch(found, self.steps, index, self.played[index], states[index])
            ours = self.worlds.outcomes[index]
            if ours.ended or reference.outcome.ended:  # only one side has, if a flag is ignored
                ended.append(index)
                outcome = ours if ours.ended else reference.outcome
                if all(outcome.terminated.values()):
                    self.terminated += 1
                else:
                    self.truncated += 1
        return ended

    def _differences(self, index: int, synced: bool) -> Iterator[Difference]:
        """State comes first, since all else follows from it."""
        ours, theirs, between = self.worlds.outcomes[index], self.references[index].outcome, self.comparator.differences
        if self.read_state is not None:
            yield from between("state", *self._states(index))
        if theirs.to_play is not None and not ours.ended:
            yield from between("to_play", ours.to_play, theirs.to_play)
        for agent in ours.observations:
            if agent in theirs.observations:
                pair = [self._seen(outcome.observations[agent], agent, theirs) for outcome in (ours, theirs)]
                yield from between("observation", pair[0], pair[1], self._named(agent))
        for name, our_values, their_values in (
            ("reward", ours.rewards, theirs.rewards),
            ("terminated", ours.terminated, theirs.terminated),
            ("truncated", ours.truncated, theirs.truncated),
        ):
            for agent in theirs.terminated:
                yield from between(name, our_values[agent], their_values.get(agent), self._named(agent))
        for agent, info in ours.infos.items():
            other = self._seen(theirs.infos.get(agent, {}), agent, theirs)
            # What `reset` put in an info describes the state from before the sync.
            keys = [key for key in info if key in other and (key == MASK or not synced)]
            shared = [{key: each[key] for key in keys} for each in (info, other)]
            yield from between("info", shared[0], shared[1], self._named(agent))

    def _seen(self, value: Any, agent: Any, theirs: Outcome) -> Any:
        """In a game of turns, the mask of an agent that has finished depends on the order in which they are asked."""
        return _without_mask(value) if self.worlds.takes_turns and theirs.has_finished(agent) else value

    def _states(self, index: int) -> tuple[dict[str, Any], Mapping[str, Any]]:
        assert self.read_state is not None
        world = self.worlds.each[index]
        with self._noting("calling state", index):
            theirs = self.read_state(self.references[index].env)
        if not isinstance(theirs, Mapping):
            raise ConfigError(f"state must return a dict of values by field name, but returned {theirs!r:.200}")
        for name in theirs:
            if name not in world:
                raise ConfigError(f"state returned an {unknown('field', name, world)}")
        # A tuple would count as nested, and a field never is.
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in theirs.items()}
        return {name: world[name] for name in theirs}, values
