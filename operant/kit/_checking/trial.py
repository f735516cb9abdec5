"""Plays a batch under test, so that each world's actions depend on its seed alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.hashing import splitmix
from operant._utils.spaces import action_bounds, flat_bounds
from operant._utils.trees import subscripts
from operant.engine import BatchedEngine
from operant.engine.internal import Entry, Layout, ObservationTree, Outputs, differing_rows, scheduler_of

SEEDS = range(100, 137)  # more than two vectors' worth, and a multiple of no vector's length
_BLOCK = 4096  # numbers that are drawn at once, for steps to come

# Arrays by a name that a person can read, each with the batch axis first.
Record = dict[str, NDArray[Any]]


def _hashed(*keys: ArrayLike) -> NDArray[np.float64]:
    """Numbers in (0, 1) that are a function of the keys, which broadcast."""
    bits = np.zeros(1, np.uint64)
    for key in keys:
        bits = splitmix(bits + np.asarray(key, np.uint64), 0)
    return ((bits >> np.uint64(12)) + 0.5) / 2**52


def _units(seeds: NDArray[np.int64], agent: int, size: int, step: ArrayLike) -> NDArray[np.float64]:
    """The numbers behind an agent's actions, [..., world, component]."""
    # Worlds keep an action for 1, 4, 16 or 64 steps. Those that keep it long reach the edges.
    return _hashed(seeds, agent, np.right_shift(step, 2 * (seeds % 4)), np.arange(size))


@functools.lru_cache(maxsize=256)
def _block_of_units(seeds: tuple[int, ...], agent: int, size: int, steps: range) -> NDArray[np.float64]:
    return _units(np.array(seeds)[:, None], agent, size, np.array(steps)[:, None, None])


def _units_at(seeds: NDArray[np.int64], agent: int, size: int, step: int) -> NDArray[np.float64]:
    """A small batch's time goes into NumPy's calls, so its steps are drawn in blocks, which the trials share."""
    span = _BLOCK // max(1, seeds.size * size)
    if span < 2:
        return _units(seeds, agent, size, step)
    first = step - step % span
    return _block_of_units(tuple(seeds.ravel().tolist()), agent, size, range(first, first + span))[step - first]


def random_actions(layout: Layout, seeds: NDArray[np.int64], step: int, rough: bool = False) -> Any:
    """The actions of one step, as the engine takes them."""
    chosen = {agent: _draw(layout, agent, seeds[:, None], step, rough) for agent in layout.action_spaces}
    return chosen if layout.multi_agent else next(iter(chosen.values()), None)


def _draw(layout: Layout, agent: str, seeds: NDArray[np.int64], step: int, rough: bool) -> NDArray[Any]:
    space = layout.action_spaces[agent]
    shape = space.shape or ()
    unit = _units_at(seeds, layout.agents.index(agent), math.prod(shape), step)
    mask = None if rough else layout.action_mask(agent)
    if mask is not None:
        allowed = np.cumsum(mask != 0, axis=1)
        drawn = (allowed > unit * allowed[:, -1:]).argmax(axis=1) + space.start
    elif bounds := action_bounds(space):
        drawn = bounds[0] + (unit * (bounds[1] - bounds[0] + 1)).astype(np.int64)
    else:
        low, high = (bound.astype(float) for bound in flat_bounds(space))
        low = np.where(low > -1e30, low, np.minimum(high, 1) - 2)
        high = np.where(high < 1e30, high, np.maximum(low, -1) + 2)
        # Rough play goes two widths beyond each bound. Otherwise one draw in six lies on a bound.
        share = 5 * unit - 2 if rough else np.clip(1.2 * unit - 0.1, 0, 1)
        drawn = low + (high - low) * share
    return drawn.reshape(len(seeds), *shape)


def observed_trees(layout: Layout) -> dict[str, ObservationTree]:
    """Each agent's observation by name, and the global state unless that is only the state fields again."""
    trees = {
        f"{agent}'s observation" if layout.multi_agent else "the observation": tree
        for agent, tree in layout.observations.items()
    }
    if (state := layout.global_state) is not None:
        names = [part.field.name for part in state.parts(layout.fields)]
        if not state.is_box or names != [field.name for field in layout.of_kind("state")]:
            trees["state()"] = state
    return trees


def leaf_names(name: str, tree: ObservationTree) -> list[str]:
    return [name + subscripts(path) for path, _ in tree.leaves()]


class Trial:
    """One engine under random play. A ``rough`` one ignores action masks and overshoots each Box."""

    def __init__(self, env: Entry, seeds: Sequence[int], threads: int = 1, rough: bool = False) -> None:
        self.engine = BatchedEngine.from_env(env, len(seeds), seed=seeds, threads=threads)
        self.scheduler = scheduler_of(self.engine)
        self.layout = self.scheduler.layout
        self.layout.wrapping.freeze()  # running statistics depend on the batch and its past, as they should
        self.seeds, self.rough, self.steps = np.array(seeds), rough, 0
        self.episodes = self.terminations = 0  # that have ended
        self._plans = {
            leaf: plan
            for name, tree in observed_trees(self.layout).items()
            for leaf, plan in zip(leaf_names(name, tree), tree.plans(self.layout.fields), strict=True)
        }
        self._outputs = Outputs(self.layout, self._plans, copy=False, by_agent=self.layout.multi_agent)

    def actions(self) -> Any:
        return random_actions(self.layout, self.seeds, self.steps, self.rough)

    def record(self) -> Record:
        """Everything that a caller can see now. It holds until the next call."""
        record = {field.name: field.view for field in self.layout.of_kind("state", "info")}
        if self._plans:
            with self.scheduler:
                self.scheduler.observe(self._outputs)
                record |= {name: self._outputs[name].array for name in self._plans}
        return record

    def step(self) -> Record:
        """The record after one step, with no world restarted."""
        actions = self.actions()
        self.steps += 1
        result = self.engine.step_all(actions)
        return self.record() | {"the reward": result.rewards, "terminated": result.terminated}

    def restart_ended(self) -> None:
        """Reset the worlds that have ended, as autoreset does."""
        ended = self.layout.internals["ended"].view != 0
        self.episodes += int(np.count_nonzero(ended))
        self.terminations += int(np.count_nonzero(self.layout.internals["terminated"].view[ended]))
        with self.scheduler:
            self.scheduler.reset(ended, None, None)
            self.scheduler.raise_failures(None)

    def play(self, steps: int) -> Iterator[Record]:
        """The present record, then two for each step: before the restarts and after."""
        yield self.record()
        for _ in range(steps):
            yield self.step()
            self.restart_ended()
            yield self.record()

    def skip(self, steps: int) -> Trial:
        for _ in range(steps):
            self.step()
            self.restart_ended()
        return self


def when_and_where(steps: int, seed: int) -> str:
    when = {0: "at the start", 1: "after 1 step"}.get(steps, f"after {steps} steps")
    return f"{when} in the world seeded {seed}"


@dataclass(frozen=True)
class Difference:
    name: str
    seed: int
    steps: int

    def __str__(self) -> str:
        return f"{self.name} differs {when_and_where(self.steps, self.seed)}"


def first_difference(a: Trial, b: Trial, steps: int) -> Difference | None:
    """Play both in turn, and compare each world of ``b`` with the world of ``a`` that has its seed."""
    rows = [a.seeds.tolist().index(seed) for seed in b.seeds]
    for ours, theirs in zip(a.play(steps), b.play(steps), strict=True):
        for name, values in theirs.items():
            if (differing := differing_rows(ours[name][rows], values)).any():
                return Difference(name, int(b.seeds[differing][0]), b.steps)
    return None
