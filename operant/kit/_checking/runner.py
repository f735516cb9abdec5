"""Tests any kernel against the contract, and reports on its loops."""

from __future__ import annotations

import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.machinery import ExtensionFileLoader, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from operant._utils.validation import Integer, Real
from operant.engine import ConfigError, Kernel
from operant.engine.config import Blueprint
from operant.engine.internal import (
    Entry,
    EnvLike,
    OneSide,
    default_threads,
    is_compiled,
    layout_of,
    look_up,
    whole_game,
)
from operant.kit._checking.report import CHECKS, CheckError, CheckReport, Finding
from operant.kit._checking.worker import Task
from operant.kit._compiling.cache import cached_build
from operant.kit._compiling.compiler import child_environment
from operant.kit._compiling.loader import SOURCES, load_kernel, names_a_file
from operant.kit._compiling.remarks import Analysis, Loop
from operant.kit._compiling.sources import Sources


def check(env: EnvLike | os.PathLike[str], *, steps: int = 500, timeout: float = 300, **params: Any) -> CheckReport:
    """Test a kernel under random play, in child processes. A call is a whole pytest test.

    Parameters
    ----------
    env : id, Kernel class, description, "file.pyx" or "file.pyx:Class"
    steps : int
        How long the longest trials are. A fault that they never reach is not found.
    timeout : float
        Seconds after which a child process counts as hanging. Compiling is not included.
    **params
        The environment's arguments, each with one value for all worlds.

    Raises
    ------
    CheckError
        If there is a fault. Its message is the report.
    """
    steps = Integer(1, 10**9).check(steps, "steps", ConfigError)
    timeout = Real(high=1e6, positive=True).check(timeout, "timeout", ConfigError)
    entry = look_up(load_kernel(env) if names_a_file(env) else env)  # type: ignore[arg-type]
    entry = replace(entry, params={**entry.params, **params})
    kernel = Blueprint.of(entry, 1, {}, None).build()
    kind = type(kernel)
    report = CheckReport(env if isinstance(env, str) else layout_of(kernel).name)
    replacements = _compile_classes(kind, report)
    if default_threads() == 1:
        report.skipped["threads"] = "only one thread can run here"
    forms = [entry, whole_game(entry)] if isinstance(entry.source, OneSide) else [entry]
    pickles = [_pickled(form, kind) for form in forms]
    others = [name for name in CHECKS if name not in ("gil", "memory", *report.skipped)]
    # Bounds first: once memory has been overwritten, nothing else can be believed.
    tasks = [
        Task(env=p, steps=steps, probes=["memory"], bounds_checks=True, replacements=replacements) for p in pickles
    ]
    tasks += [Task(env=p, steps=steps, probes=others, bounds_checks=False, replacements={}) for p in pickles]
    for task in tasks:
        reached, findings = _run_child(task, timeout)
        if findings:
            report.findings += findings
            report.skipped |= dict.fromkeys(list(CHECKS)[list(CHECKS).index(reached) + 1 :], "after the fault above")
            break
    if report.findings:
        raise CheckError(report)
    return report


def _compile_classes(kind: type, report: CheckReport) -> dict[str, str]:
    """Report on the C of a kernel and its bases. Returns the bounds-checked builds of the installed ones."""
    replacements = {}
    for cls in filter(is_compiled, kind.__mro__[: kind.__mro__.index(Kernel)]):
        sources = _sources_of(cls)
        if sources is None:
            for name in "gil", "memory":
                report.skipped.setdefault(name, f"{cls.__module__} was installed without its .pyx file")
            continue
        if analysis := cached_build(sources).classes.get(cls.__name__):
            _read_analysis(analysis, report)
        checked = cached_build(sources, bounds_checks=True)  # here, since the child's time is limited
        if sources.module:
            replacements[sources.module] = str(checked.binary)
    return replacements


def _sources_of(cls: type) -> Sources | None:
    if cls in SOURCES:
        return SOURCES[cls]
    binary = Path(sys.modules[cls.__module__].__file__ or "")
    source = binary.with_name(f"{cls.__module__.rpartition('.')[2]}.pyx")
    return Sources.read(source, cls.__module__) if source.is_file() else None


def _read_analysis(analysis: Analysis, report: CheckReport) -> None:
    report.loops += [loop for fields in analysis["loops"] if (loop := Loop(**fields)) not in report.loops]
    for hook, where in analysis["gil"]:
        remedy = (
            "Declare each function that it calls `noexcept nogil`, and drop `with gil`. Report errors with "
            "`self.fail`, and put Python in a `before_step` or `after_step` method."
        )
        report.findings.append(Finding("gil", f"`{hook}` takes the GIL at {where}, so threads wait in turn.", remedy))


def _pickled(entry: Entry, kind: type) -> bytes:
    """With the code of any Python class that a new process could not import, such as one in a test file."""
    import cloudpickle

    classes = [*kind.__mro__, *type(entry.source).__mro__]
    local = [module for module in _python_modules(classes) if not PathFinder.find_spec(module.__name__.split(".")[0])]
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(entry)
    except Exception as error:
        raise ConfigError(f"check sends the environment to a child process, but it does not pickle: {error}") from error
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)


def _python_modules(classes: Sequence[type]) -> Iterator[ModuleType]:
    for name in dict.fromkeys(cls.__module__ for cls in classes):
        module = sys.modules.get(name)
        ours = name.split(".")[0] in ("operant", *sys.stdlib_module_names)
        if module and not ours and not isinstance(getattr(module, "__loader__", None), ExtensionFileLoader):
            yield module


def _run_child(task: Task, timeout: float) -> tuple[str, list[Finding]]:
    """The last check that it began, and what it found."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as log:
        try:
            done = subprocess.run(
                [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), log.name],
                input=pickle.dumps(task),
                env=child_environment(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            done = None
        messages = [json.loads(line) for line in log]
    name, findings = task["probes"][0], []
    for message in messages:
        name = message.get("started", name)
        if "fault" in message:
            findings.append(Finding(name, *message["fault"]))
    if done is None:
        remedy = "Look for a loop that never ends. If it is only slow, ask for fewer steps or a longer timeout."
        findings.append(Finding(name, f"It is still running after {timeout:g} seconds.", remedy))
    elif done.returncode < 0:
        remedy = "Look for a stray pointer, an integer division by zero, or a C array that is too short or too large."
        findings.append(Finding(name, f"It crashes the process: {signal.strsignal(-done.returncode)}.", remedy))
    elif done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        remedy = "It must import in a new process, and never exit."
        findings.append(Finding(name, f"Its process exits with status {done.returncode}. {last_line}", remedy))
    return name, findings
