"""What ``check`` found, as data and as text."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field

from operant._utils.modules import picklable
from operant.engine import BatchError
from operant.kit._compiling.remarks import Loop

CHECKS = {
    "gil": "no hook takes the GIL",
    "memory": "every index is in bounds",
    "values": "observations, rewards and state are finite and within bounds",
    "hooks": "each hook writes only its own world's declared fields",
    "seeds": "the same seeds give the same bits",
    "reset": "reset leaves nothing behind",
    "snapshots": "all state is in declared fields",
    "position": "a world's place in the batch changes nothing",
    "threads": "the thread count changes nothing",
    "render": "render, if there is one, returns a picture",
}


@picklable
@dataclass(frozen=True)
class Finding:
    check: str
    problem: str
    remedy: str


@dataclass
class CheckReport:
    """What ``check`` found. Print it to read it.

    Attributes
    ----------
    name : str
    findings : list
        Each has the ``check`` that failed, the ``problem`` and a ``remedy``.
    skipped : dict
        Why, by name, a check could not run.
    loops : list
        The loops of ``step`` and ``observe``, each with its ``file``, ``line``, whether it is
        ``vectorized``, a ``verdict`` and ``advice``. A scalar loop is no fault.
    """

    name: str
    findings: list[Finding] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [self.name]
        for name, claim in CHECKS.items():
            found = [finding for finding in self.findings if finding.check == name]
            if found:
                lines.append(f"  FAULT  {name}: {claim}")
            elif name in self.skipped:
                lines.append(f"  skip   {name}: {claim} ({self.skipped[name]})")
            else:
                lines.append(f"  ok     {name}: {claim}")
            for finding in found:
                lines += [_indented(finding.problem, 11), _indented(f"Fix: {finding.remedy}", 11)]
        if self.loops:
            lines.append("Loops")
        for loop in self.loops:
            lines.append(f"  {loop.file}:{loop.line} in {loop.function}: {loop.source}".rstrip(": "))
            lines += [_indented(text, 6) for text in (loop.verdict, loop.advice) if text]
        count = len(self.findings)
        lines.append("1 fault found." if count == 1 else f"{count or 'No'} faults found.")
        return "\n".join(lines)


def _indented(text: str, spaces: int) -> str:
    return textwrap.indent(
        textwrap.fill(text, 110 - spaces, break_long_words=False, break_on_hyphens=False), " " * spaces
    )


class CheckError(BatchError, AssertionError):
    """A kernel breaks the contract. ``report`` has the findings."""

    def __init__(self, report: CheckReport) -> None:
        super().__init__(report)
        self.report = report
