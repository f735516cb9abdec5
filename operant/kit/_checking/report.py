"""What ``check`` found, as data and as text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from operant._utils.modules import picklable
from operant.engine import BatchError, ConfigError
from operant.kit._checking.outcomes import STOPPED
from operant.kit._checking.shares import percent
from operant.kit._compiling.remarks import Loop

# What each check looks for, in the order of the report. Keep each claim to what its check tests.
CHECKS = {
    "make": "it can be made, reset and stepped",
    "arithmetic": "`/`, `//`, `%` and `**` give Python's answers, except on lines marked as C arithmetic",
    "attributes": "no attribute of the class hides Kernel's `reward` or `terminated`",
    "rewards": "with several agents, rewards go to `self.rewards` and not only to `self.reward`",
    "gil": "no compiled hook takes the GIL",
    "memory": "no memoryview or C array is indexed out of bounds",
    "values": "observations and rewards stay finite, and observations and state within bounds",
    "outputs": "something computes each output that is observed",
    "turns": "only the action of the agent whose turn it is has an effect",
    "hooks": "no hook writes to another world, to a read-only field or to a C attribute",
    "seeds": "the same seeds and actions give identical results",
    "reset": "no state carries over from one episode to the next",
    "snapshots": "a batch restored from a snapshot continues exactly as the original",
    "position": "results do not depend on a world's position in the batch",
    "threads": "results do not depend on the number of threads",
    "render": "`render` returns an RGB image",
}

# Reports of Operant 0.3 and before did not store their claims.
_FORMER_CLAIMS = {
    "seeds": "the same seeds give the same bits",
    "reset": "reset leaves nothing behind",
    "position": "a world's place in the batch changes nothing",
    "threads": "the thread count changes nothing",
    "gil": "no hook takes the GIL",
    "memory": "every index is in bounds",
    "values": "observations, rewards and state are finite and within bounds",
    "hooks": "each hook writes only its own world's declared fields",
    "snapshots": "all state is in declared fields",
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
    """What ``operant.check`` found. Print it to get the report that ``operant check`` shows.

    The printed report has a line for each check, which starts with one of these marks:

    | Mark | Meaning | Attribute |
    |---|---|---|
    | `ok` | The check ran, and the statement on its line held. | `passed` |
    | `part` | The statement held where it was tested. The next lines say what was not. | `passed` and `untested` |
    | `skip` | The check could not run, and the line says why. | `skipped` |
    | `WARN` | The code is legal but probably a mistake. This does not raise, or change the exit status. | `warnings` |
    | `FAULT` | The statement does not hold. The next lines give each problem and its fix. | `findings` |

    If a fault stopped the checks, one line names those that did not run. Otherwise there follow each hook's share of
    the time, and the loops that were and were not vectorized, which docs/guides/making-it-fast.md explains. The last
    line counts faults and warnings. If there is no fault, it also names the checks that were skipped or ran in part.

    Attributes
    ----------
    name : str
        The name of the environment.
    findings : list
        The faults. Each has the name of the ``check`` that failed, the ``problem`` and a ``remedy``.
    skipped : dict
        For each check that could not run, the reason.
    loops : list
        The loops of ``step`` and ``observe``, starting with the hook that takes more time. Each has its ``file``,
        ``line`` and ``hook``, whether it is ``vectorized``, a ``verdict`` and ``advice``. A loop that is not vectorized
        is not a fault.
    warnings : list
        Like ``findings``, for code that is legal but probably a mistake.
    passed : dict
        For each check that ran and found nothing, the statement that held.
    untested : dict
        For each check that passed only in part, a list of what it could not cover.
    shares : dict
        The fraction of a step's time that each hook and each part of the engine takes, by the names that
        ``operant bench`` uses. They are rough, since they come from at most a fifth of a second of the ordinary build
        on one thread.
    play : str
        A sentence that says how many steps were played, and how many episodes ended.
    """

    name: str
    findings: list[Finding] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    passed: dict[str, str] = field(default_factory=dict)
    untested: dict[str, list[str]] = field(default_factory=dict)
    shares: dict[str, float] = field(default_factory=dict)
    play: str = ""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(CheckReport(state["name"])) | state)
        if "passed" not in state:
            others = {*self.skipped, *(finding.check for finding in self.findings)}
            self.passed = {name: claim for name, claim in _FORMER_CLAIMS.items() if name not in others}

    def __str__(self) -> str:
        lines = [self.name, *(line for name in CHECKS for line in self._check_lines(name))]
        stopped = [name for name in CHECKS if self.skipped.get(name) == STOPPED]
        if stopped:
            lines.append("  skip   " + _indented(f"{', '.join(stopped)}: {STOPPED}", 9).lstrip())
        if self.play:
            lines.append(self.play)
        if not stopped:
            lines += self._speed_lines()
        return "\n".join([*lines, self._summary()])

    def _check_lines(self, name: str) -> Iterator[str]:
        faults, warnings = ([f for f in found if f.check == name] for found in (self.findings, self.warnings))
        if faults or warnings:
            yield f"  {'FAULT' if faults else 'WARN':<6} {name}: {CHECKS[name]}"
        elif name in self.skipped and self.skipped[name] != STOPPED:
            yield f"  skip   {name}: {CHECKS[name]} ({self.skipped[name]})"
        elif name in self.passed:
            yield f"  {'part' if name in self.untested else 'ok':<6} {name}: {self.passed[name]}"
        for finding in faults + warnings:
            yield _indented(finding.problem, 11)
            yield _indented(f"Fix: {finding.remedy}", 11)
        for gap in self.untested.get(name, ()):
            yield _indented(f"Not tested: {gap}.", 11)

    def _speed_lines(self) -> Iterator[str]:
        if self.shares:
            ranked = sorted(self.shares.items(), key=lambda item: -item[1])
            yield "Time on one thread: " + ", ".join(f"{part} {percent(share)}" for part, share in ranked if share)
            if not all(loop.vectorized for loop in self.loops):
                yield "A loop that is not vectorized handles one value at a time. That is slower, but is not a fault."
        heading = None
        for loop in self.loops:
            share = self.shares.get(loop.hook)
            wanted = "Loops" if share is None else f"Loops of {loop.hook}, which takes {percent(share)} of the time"
            if heading != wanted:
                yield (heading := wanted)
            yield f"  {loop.file}:{loop.line} in {loop.function}: {loop.source}".rstrip(": ")
            yield from (_indented(text, 6) for text in (loop.verdict, loop.advice) if text)

    def _summary(self) -> str:
        text = f"{_counted(len(self.findings), 'fault')} found"
        if self.warnings:
            text += f", {'and' if self.findings else 'but'} {_counted(len(self.warnings), 'warning')}"
        for label, names in ("Not tested", self.skipped), ("Tested in part", self.untested):
            if names and not self.findings:
                text += f". {label}: {', '.join(name for name in CHECKS if name in names)}"
        return f"{text}."


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count or 'No'} {noun}s"


def _indented(text: str, spaces: int) -> str:
    return textwrap.indent(
        textwrap.fill(text, 110 - spaces, break_long_words=False, break_on_hyphens=False), " " * spaces
    )


class CheckError(BatchError, AssertionError):
    """``operant.check`` found a fault. It is also an ``AssertionError``, and its message is the printed report.

    Parameters
    ----------
    report : CheckReport
        The whole report, which the error keeps as ``report``.
    """

    def __init__(self, report: CheckReport) -> None:
        super().__init__(report)
        self.report = report


@picklable
class KernelRefusedError(CheckError, ConfigError):
    """The kernel cannot even be built, which is a fault and also what ``make`` would raise."""
