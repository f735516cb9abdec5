"""Finds the values in which a kernel and its reference differ, and words them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from operant._utils.trees import paths, subscripts
from operant._utils.validation import first, subscript, unknown
from operant.engine import BatchError, ConfigError


class MismatchError(BatchError, AssertionError):
    """``operant.testing.compare`` found a value that differs. It is also an ``AssertionError``.

    Attributes
    ----------
    name : str
        The name of the value, such as ``"observation['image'][2, 3]"``.
    agent : str or None
        The agent that the value belongs to, if there are several.
    kernel_value, reference_value : object
        The value on each side.
    step : int
        The number of the step, counted from 1 through all episodes. A difference after a reset has the number of the
        step before that reset.
    world : int
        The world's index in the batch.
    actions : list
        That world's actions since its reset. The last one led to the difference.
    state : dict
        The kernel's state fields before that action.
    """

    name: str
    agent: Hashable | None
    kernel_value: Any
    reference_value: Any
    step: int
    world: int
    actions: list[Any]
    state: dict[str, Any]


@dataclass(frozen=True)
class Difference:
    name: str
    agent: Hashable | None
    kernel_value: Any
    reference_value: Any
    remark: str = ""

    @property
    def subject(self) -> str:
        return self.name if self.agent is None else f"{self.name} of {self.agent!r}"


def shown(value: Any) -> str:
    """A value in a few lines at most, with enough digits to tell it from any other of its dtype."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {shown(part)}" for key, part in value.items()) + "}"
    if isinstance(value, np.ndarray):
        return np.array2string(value, separator=", ", threshold=100, floatmode="unique")
    return str(value) if isinstance(value, np.generic) else f"{value!r:.300}"


def mismatch(
    differences: list[Difference], step: int, world: int, actions: list[Any], state: dict[str, Any]
) -> MismatchError:
    found, *others = differences
    if actions:
        when = f"at step {step}, in world {world}, which is step {len(actions)} of its episode"
    else:
        when = f"after a reset of world {world}, before step {step + 1}"
    rows = {"kernel": shown(found.kernel_value), "reference": shown(found.reference_value)}
    if actions:
        rows["action"] = shown(actions[-1])
    rows["state before" if actions else "state"] = "\n".join(f"{name} = {shown(state[name])}" for name in state)
    rows["also differing"] = ", ".join(other.subject for other in others)
    lines = [f"{found.subject} differs {when}. {found.remark}".rstrip()]
    lines += [f"  {label:<16}" + text.replace("\n", "\n" + 18 * " ") for label, text in rows.items() if text]
    error = MismatchError("\n".join(lines))
    error.name, error.agent = found.name, found.agent
    error.kernel_value, error.reference_value = found.kernel_value, found.reference_value
    error.step, error.world, error.actions, error.state = step, world, actions, state
    return error


class Comparator:
    """Compares nested values, and remembers the names of those that it has met."""

    def __init__(self, rtol: float, atol: float, ignore: Iterable[str]) -> None:
        self.rtol, self.atol = rtol, atol
        self.ignore = {name.replace('"', "'") for name in ignore}
        self.met: set[str] = set()
        self.compared: set[str] = set()

    def ignores(self, name: str, path: tuple[Any, ...] = ()) -> bool:
        names = {name + subscripts(path[:depth]) for depth in range(len(path) + 1)}
        self.met |= names
        return not self.ignore.isdisjoint(names)

    def refuse_unused_names(self) -> None:
        if unused := self.ignore - self.met:
            raise ConfigError(f"ignore has an {unknown('name', min(unused), sorted(self.met))}")

    def differences(self, name: str, ours: Any, theirs: Any, agent: Hashable | None = None) -> Iterator[Difference]:
        our_leaves, their_leaves = dict(paths(ours)), dict(paths(theirs))
        for path in our_leaves | their_leaves:
            if self.ignores(name, path):
                continue
            leaf = name + subscripts(path)
            self.compared.add(leaf)
            if path not in our_leaves or path not in their_leaves:
                remark = f"Only the {'kernel' if path in our_leaves else 'reference'} has it."
                yield Difference(leaf, agent, our_leaves.get(path), their_leaves.get(path), remark)
            elif found := self._between(leaf, agent, our_leaves[path], their_leaves[path]):
                yield found

    def _between(self, name: str, agent: Hashable | None, ours: Any, theirs: Any) -> Difference | None:
        try:
            a, b = np.asarray(ours), np.asarray(theirs)
        except ValueError:  # a ragged list
            return Difference(name, agent, ours, theirs)
        if a.shape != b.shape:
            return Difference(name, agent, ours, theirs, f"The shapes are {a.shape} and {b.shape}.")
        kinds = {a.dtype.kind, b.dtype.kind}
        inexact = "f" in kinds and kinds <= set("biuf")
        if inexact:
            same = np.isclose(a.astype(float), b.astype(float), self.rtol, self.atol, equal_nan=True)
        else:
            same = np.asarray(a == b)
        if same.all():
            return None
        place, remarks = first(~same), []
        if inexact and np.isfinite(a[place]) and np.isfinite(b[place]):
            gap, allowed = abs(float(a[place]) - float(b[place])), self.atol + self.rtol * abs(float(b[place]))
            remarks.append(f"The gap is {gap:.2g}, and {allowed:.2g} is allowed.")
        if (count := np.count_nonzero(~same)) > 1:
            remarks.append(f"It is the first of {count} that differ, among {same.size}.")
        return Difference(name + subscript(place), agent, a[place], b[place], " ".join(remarks))
