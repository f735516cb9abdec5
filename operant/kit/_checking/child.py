"""Runs checks in a child process, and turns its crash or its hang into a finding."""

from __future__ import annotations

import json
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ExtensionFileLoader, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from operant.engine import ConfigError
from operant.engine.internal import Entry
from operant.kit._checking.outcomes import Fault
from operant.kit._checking.worker import Task
from operant.kit._compiling.compiler import child_environment


@dataclass(frozen=True)
class ChildRun:
    """What a child process did."""

    messages: list[tuple[str, str, list[Any]]]  # a check's name, and the name and the fields of an outcome
    status: int | None  # None if it ran out of time
    stderr: str

    @property
    def ended_itself(self) -> bool:
        return any(kind == "ended" for _, kind, _ in self.messages)

    def death(self, timeout: float) -> Fault:
        """Why it did not end by itself."""
        if self.status is None:
            remedy = "Look for a loop that never ends. If it is only slow, ask for fewer steps or a longer timeout."
            return Fault(f"The kernel is still running after {timeout:g} seconds.", remedy)
        if self.status < 0:
            return Fault(
                f"The kernel crashes the process: {signal.strsignal(-self.status)}.",
                "Look for a stray pointer, an integer division by zero, or a C array that is too short or too large.",
            )
        last_line = self.stderr.strip().rpartition("\n")[2]
        problem = f"The process that runs the kernel exits with status {self.status}. {last_line}".strip()
        return Fault(problem, "The kernel must be importable in a new process, and must not call `exit`.")


def run_child(task: Task, timeout: float, variables: Mapping[str, str]) -> ChildRun:
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as log:
        try:
            done = subprocess.run(
                [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), log.name],
                input=pickle.dumps(task),
                env={**child_environment(), **variables},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=timeout,
            )
            status, stderr = done.returncode, done.stderr.decode(errors="replace")
        except subprocess.TimeoutExpired:
            status, stderr = None, ""
        return ChildRun([tuple(json.loads(line)) for line in log], status, stderr)


def pickled(entry: Entry, kind: type) -> bytes:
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
