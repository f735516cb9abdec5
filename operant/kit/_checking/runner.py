"""Tests any kernel against the contract, and reports on its loops."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from operant._utils.validation import Integer, Real
from operant.engine import ConfigError, Kernel
from operant.engine.config import Blueprint
from operant.engine.internal import Entry, EnvLike, OneSide, layout_of, look_up, whole_game
from operant.kit._checking.builds import Builds
from operant.kit._checking.child import ChildRun, pickled, run_child
from operant.kit._checking.outcomes import REFUSED, STOPPED, Fault, Outcome, Played, Tested, Timed, Untested
from operant.kit._checking.probes import PROBES
from operant.kit._checking.report import CHECKS, CheckError, CheckReport, Finding, KernelRefusedError
from operant.kit._checking.sanitizer_report import sanitizer_fault
from operant.kit._checking.worker import Task
from operant.kit._compiling.arithmetic import ArithmeticWarning
from operant.kit._compiling.loader import load_kernel, names_a_file
from operant.kit._compiling.remarks import Loop
from operant.kit._compiling.sanitizer import sanitizer_environment

_OUTCOMES: dict[str, type[Outcome]] = {cls.__name__: cls for cls in (Fault, Tested, Untested, Played, Timed)}
_WARNING_ONLY = ("arithmetic", "attributes", "rewards", "outputs")  # what these find may be intended


def check(env: EnvLike | os.PathLike[str], *, steps: int = 500, timeout: float = 300, **params: Any) -> CheckReport:
    """Test a kernel for common mistakes by playing it with random actions.

    An ordinary build does not check array indices, so run this, or ``operant check FILE.pyx``, after each change. The
    kernel runs in child processes, where a crash or a hang is reported like any other fault. A fault raises an
    ``AssertionError``, so one call makes a whole pytest test.

    Parameters
    ----------
    env : str, path, Kernel class or description
        What to check: an id, a kernel class, a description, ``"file.pyx"`` or ``"file.pyx:Class"``.
    steps : int
        How many steps each of 37 worlds plays. Most checks that compare two batches play a fifth as many.
    timeout : float
        The seconds after which a child process counts as hanging. Compiling is not included.
    **params
        The environment's arguments, each with one value for all worlds.

    Returns
    -------
    CheckReport
        What passed, any warnings, what could not be tested, and which loops were vectorized.

    Raises
    ------
    CheckError
        If there is a fault. Its message is the printed report.

    Notes
    -----
    | Check | What it finds |
    |---|---|
    | `make` | A kernel that `make` refuses, or `make_multi` if it has several agents |
    | `arithmetic` | The lines that get an ``ArithmeticWarning``. This check only warns. |
    | `attributes` | A `reward` or `terminated` that the class declares, which hides Kernel's. This check only warns. |
    | `rewards` | With several agents, a use of `self.reward` and none of `self.rewards`. This check only warns. |
    | `gil` | A compiled hook that takes the GIL |
    | `memory` | An index out of bounds, or a stray pointer |
    | `values` | An observation, global state or state field outside its bounds, or a value that is not finite |
    | `values` | An action mask that allows nothing, or a turn for an agent that has left |
    | `outputs` | An observed output that starts at zero, and that `observe` does not write. This check only warns. |
    | `turns` | A `step` that depends on the action of an agent whose turn it is not |
    | `hooks` | A write to another world, to a field that the hook may only read, or to a C attribute |
    | `seeds` | Results that depend on anything but the seed and the actions |
    | `reset` | State that `reset` leaves as it was in the previous episode |
    | `snapshots` | State outside the declared fields, or an output read by `step` despite `step_reads_outputs=False` |
    | `position` | Results that depend on a world's position in the batch |
    | `threads` | Results that depend on the number of threads |
    | `render` | A frame of the wrong type or shape |

    A check that does not apply is left out of the report, such as `render` for a kernel without that method. Where
    agents take turns, only the mask of the agent to play must allow something. A ``Normalize`` wrapper is checked with
    its statistics frozen. A kernel without actions or without an observation works only in a ``BatchedEngine``, so
    `make` is marked `part` for it, and the other checks run as usual.

    **Random play can miss code.** A check covers only the steps that were played, so the report says how many episodes
    terminated and how many reached the time limit. If none terminated, the code for a win or a loss may never have run.
    If none ended at all, `values` and `reset` are marked `part`. Raise ``steps``, or make the task easier with its
    arguments.

    **The memory check** compiles the kernel and its base classes again with bounds checks, whatever their
    ``boundscheck`` directives say. It adds AddressSanitizer if the compiler has it, as GCC on Linux does. Some of its
    play ignores action masks and goes beyond the bounds of a Box, because a caller may do so too.

    | Code | How it is tested |
    |---|---|
    | Memoryviews, and C arrays of fixed size | By bounds checks |
    | Pointers, `memcpy`, and C in headers or source files | By AddressSanitizer. Without it the mark is `part`. |
    | Other compiled modules that it cimports, or that subclass its helper classes | Not at all, so the mark is `part` |
    | Libraries that it links to | Not at all, so the mark is `part` |
    | A class that was installed without its .pyx file | Not at all, so the mark is `part` or `skip` |

    AddressSanitizer notices a pointer that leaves its allocation, but not one that moves from one row of a field into
    the next. A field's axis of worlds may be longer than the batch, so an index of the wrong world is left to the
    `hooks` and `position` checks.
    """
    steps = Integer(1, 10**9).check(steps, "steps", ConfigError)
    timeout = Real(high=1e6, positive=True).check(timeout, "timeout", ConfigError)
    with warnings.catch_warnings(action="ignore", category=ArithmeticWarning):  # the report has them
        entry = look_up(load_kernel(env) if names_a_file(env) else env)  # type: ignore[arg-type]
    kernel = _built(entry, params)
    if isinstance(kernel, Kernel):
        report = CheckReport(layout_of(kernel).name)
        arguments = {**entry.params, **params, **layout_of(kernel).pinned}
        _check_kernel(replace(entry, params=arguments), kernel, steps, timeout, report)
    else:
        name = getattr(entry.source, "__name__", type(entry.source).__name__)
        report = CheckReport(name, [Finding("make", f"The kernel cannot be made: {kernel}", REFUSED)])
        report.skipped = {name: STOPPED for name in CHECKS if name != "make"}
    if isinstance(env, str):
        report.name = env
    if report.findings:
        raise (CheckError if isinstance(kernel, Kernel) else KernelRefusedError)(report)
    return report


def _built(entry: Entry, params: Mapping[str, Any]) -> Kernel | ConfigError:
    """One world's kernel, or why it is refused. An error in the caller's own ``params`` is raised."""
    try:
        return Blueprint.of(entry, 1, params, None).build()
    except ConfigError as error:
        if params:
            try:
                without_them = str(_built(entry, {}))
            except TypeError:  # some are required
                without_them = ""
            if without_them != str(error):
                raise
        return error


def _check_kernel(entry: Entry, kernel: Kernel, steps: int, timeout: float, report: CheckReport) -> None:
    forms = [(entry, type(kernel))]
    if isinstance(entry.source, OneSide):
        whole = Blueprint.of(whole_game(entry), 1, {}, None).build()
        if layout_of(whole).agents != layout_of(kernel).agents:
            forms.append((whole_game(entry), type(whole)))
    builds, envs = Builds(kind for _, kind in forms), [pickled(*form) for form in forms]
    _record(report, "arithmetic", builds.arithmetic())
    _record(report, "attributes", builds.attributes(len(layout_of(kernel).agents) > 1))
    if len(layout_of(kernel).agents) > 1:
        _record(report, "rewards", builds.rewards())
    _record(report, "gil", builds.gil())

    # Bounds first: once memory has been overwritten, nothing else can be believed.
    task = Task(envs=envs, steps=steps, probes=["memory"], bounds_checks=True, sanitize=False, replacements={})
    others = [name for name in PROBES if name != "memory"]
    if _check_memory(task, builds, timeout, report):
        task |= {"probes": others, "bounds_checks": False}
        _read(run_child(task, timeout, {}), others, timeout, report)
    else:
        _skip(others, report)
    report.loops = _ranked(builds.loops(), report.shares)


def _check_memory(task: Task, builds: Builds, timeout: float, report: CheckReport) -> bool:
    """Play the rebuilt modules, and say whether that went well."""
    run: ChildRun | None = None
    no_sanitizer: str | None = "AddressSanitizer is not available here"
    if builds.sources and (variables := sanitizer_environment()):
        run = run_child(task | {"sanitize": True, "replacements": builds.rebuild(True)}, timeout, variables)
        if fault := sanitizer_fault(run.stderr, builds.sources.values()):
            _record(report, "memory", [fault])
            return False
        no_sanitizer = None
        if not run.ended_itself and run.status is not None:  # perhaps some library that it imports is to blame
            run, no_sanitizer = None, "its process does not run under AddressSanitizer"
    run = run or run_child(task | {"replacements": builds.rebuild(False)}, timeout, {})
    if passed := _read(run, ["memory"], timeout, report):
        _record(report, "memory", builds.memory(no_sanitizer))
    return passed


def _read(run: ChildRun, probes: list[str], timeout: float, report: CheckReport) -> bool:
    """Record what a child process found, and say whether its probes all finished without a fault."""
    outcomes: dict[str, list[Outcome]] = {}
    finished, latest = set(), probes[0]
    for name, kind, fields in run.messages:
        if kind == "started":
            latest = name
        elif kind == "finished":
            finished.add(name)
        elif kind in _OUTCOMES:
            outcomes.setdefault(name, []).append(_OUTCOMES[kind](*fields))
    if not run.ended_itself:
        outcomes.setdefault(latest, []).append(run.death(timeout))
    faults = len(report.findings)
    for name, said in outcomes.items():
        _record(report, name, [outcome for outcome in said if name in finished or isinstance(outcome, Fault)])
    _skip([name for name in probes if name not in finished], report)
    return len(report.findings) == faults


def _skip(names: list[str], report: CheckReport) -> None:
    failed = {finding.check for finding in report.findings}
    report.skipped |= {name: STOPPED for name in names if name in CHECKS and name not in failed}


def _record(report: CheckReport, name: str, outcomes: Iterable[Outcome]) -> None:
    said = list(outcomes)
    faults = list(dict.fromkeys(outcome for outcome in said if isinstance(outcome, Fault)))
    claims = [outcome.claim or CHECKS[name] for outcome in said if isinstance(outcome, Tested)]
    gaps = list(dict.fromkeys(outcome.text for outcome in said if isinstance(outcome, Untested)))
    if faults:
        name = "values" if name == "timing" else name  # timing is random play too, and has no line of its own
        found = report.warnings if name in _WARNING_ONLY else report.findings
        found += [Finding(name, *fault) for fault in faults]
        report.passed.pop(name, None)
    elif claims:
        report.passed[name] = claims[0]
        if gaps:
            report.untested[name] = gaps
    elif gaps:
        report.skipped[name] = "; ".join(gaps)
    for outcome in said:
        if isinstance(outcome, Played):
            report.play = report.play or outcome.text
        elif isinstance(outcome, Timed):
            report.shares = report.shares or outcome.shares


def _ranked(loops: list[Loop], shares: Mapping[str, float]) -> list[Loop]:
    """The costlier hook's loops first. One that both hooks reach is listed once."""
    ranked: dict[Loop, Loop] = {}
    for loop in sorted(loops, key=lambda loop: -shares.get(loop.hook, 0)):
        ranked.setdefault(replace(loop, hook=""), loop)
    return list(ranked.values())
