"""What a check can say. A check that says nothing does not apply to the kernel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias


class Fault(NamedTuple):
    problem: str
    remedy: str


class Tested(NamedTuple):
    """The check ran to its end. ``claim`` replaces its usual one."""

    claim: str = ""


class Untested(NamedTuple):
    """What the check could not cover or, if it tested nothing, why."""

    text: str


class Played(NamedTuple):
    """How far random play got."""

    text: str


class Timed(NamedTuple):
    shares: dict[str, float]


Outcome: TypeAlias = Fault | Tested | Untested | Played | Timed
Outcomes: TypeAlias = Iterator[Outcome]

DECLARE_IT = "Keep every value that changes in a `self.state(...)` field, and temporary values in local variables."
STOPPED = "an earlier fault stopped the checks"
REFUSED = "Correct what that message names. `operant.make` raises the same error."
