"""The child process that runs a kernel under test, which may crash or hang.

It is run by path, since it has to replace compiled modules before Operant imports them.
"""

from __future__ import annotations

import importlib.util
import json
import os
import pickle
import re
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import TracebackType
from typing import TypedDict


class Task(TypedDict):
    envs: list[bytes]  # each form of the environment, pickled
    steps: int
    probes: list[str]
    bounds_checks: bool
    sanitize: bool
    replacements: dict[str, str]  # the path of the bounds-checked build of each installed module


class Replacements:
    """Finds the bounds-checked builds of installed modules."""

    def __init__(self, paths: dict[str, str]) -> None:
        self._paths = paths

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self._paths[name]) if name in self._paths else None


def _place(trace: TracebackType | None) -> str:
    """The innermost line of the kernel's own in a traceback."""
    ours = ("operant/_utils/", "operant/engine/", "operant/kit/", "operant/vector/")
    frames = [frame for frame in traceback.extract_tb(trace) if not any(folder in frame.filename for folder in ours)]
    return f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""


def _bad_index(where: str, error: BaseException | None) -> list[str]:
    remedy = (
        "Clip the index, or test it first. A negative index does not count from the end. A field takes an index for "
        "each axis, with the world last, as in `[k, i]`, unless it is `world_major`."
    )
    text = str(error)
    if placed := re.match(r"(.+?:\d+): (.*)", text):
        where, text = f" at {placed[1]}", placed[2]
    return [f"An index is out of bounds{where}: {text}.", remedy]


def main(task: Task, log_path: str) -> None:
    """Run the probes. The log gets a line of JSON as each starts and finishes, and for each outcome."""
    name = task["probes"][0]

    def write(check: str, kind: str, fields: Sequence[object] = ()) -> None:
        with open(log_path, "a", encoding="utf-8") as log:
            print(json.dumps([check, kind, fields]), file=log)

    def stop_at_ignored_error(error: sys.UnraisableHookArgs) -> None:
        if not isinstance(error.object, str):  # Cython gives the function's name
            return
        where = _place(error.exc_traceback) or f" in {error.object}"
        if isinstance(error.exc_value, IndexError):
            write(name, "Fault", _bad_index(where, error.exc_value))
        elif isinstance(error.exc_value, ConfigError):
            write(name, "Fault", [str(error.exc_value), "Give each memoryview its array in `__init__`."])
        else:
            remedy = "A hook cannot raise. To report an error from one, use `self.fail`."
            problem = f"A hook raises {error.exc_type.__name__}{where}: {error.exc_value}"
            write(name, "Fault", [f"{problem.rstrip('.')}.", remedy])
        write(name, "ended")
        os._exit(0)

    sys.meta_path.insert(0, Replacements(task["replacements"]))
    from operant.engine import ConfigError, ObserveError
    from operant.kit._checking.outcomes import REFUSED, Fault
    from operant.kit._checking.probes import PROBES
    from operant.kit._compiling import loader

    loader.bounds_checks, loader.sanitize = task["bounds_checks"], task["sanitize"]
    envs = [pickle.loads(env) for env in task["envs"]]
    sys.unraisablehook = stop_at_ignored_error
    for name in task["probes"]:
        write(name, "started")
        try:
            outcomes = [outcome for env in envs for outcome in PROBES[name](env, task["steps"])]
        except Exception as error:
            where = _place(error.__traceback__)
            if isinstance(error, ConfigError | ObserveError):
                write("make", "Fault", [f"The kernel cannot be made{where}: {error}", REFUSED])
            elif isinstance(error, IndexError) and name == "memory":
                write(name, "Fault", _bad_index(where, error))
            else:
                remedy = "A kernel must build, reset and step without an error, for any seed and allowed action."
                if name == "render":
                    remedy = "`render` must work in every state. `help(operant.Canvas)` lists the drawing methods."
                write(name, "Fault", [f"The kernel raises {type(error).__name__}{where}: {error}", remedy])
            break
        for outcome in outcomes:
            write(name, type(outcome).__name__, outcome)
        write(name, "finished")
        # Every later comparison would fail for the same reason.
        if name == "seeds" and any(isinstance(outcome, Fault) for outcome in outcomes):
            break
    write(name, "ended")


if __name__ == "__main__":
    main(pickle.load(sys.stdin.buffer), sys.argv[1])
