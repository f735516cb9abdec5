"""Lets a program that was written for forked workers run where a fork server is the default, as from Python 3.14."""

from __future__ import annotations

import ast
import contextlib
import multiprocessing
import os
import pickle
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec

from operant._utils.fingerprint import fingerprint
from operant.engine.internal import ENTRIES, Entry, LazyEntry


def default_start_method() -> str:
    """That of ``multiprocessing``, unless it is a fork server that could not import the main script."""
    method = multiprocessing.get_start_method() or "fork"
    return "fork" if method == "forkserver" and _lacks_main_guard() else method


def _lacks_main_guard() -> bool:
    """Whether a process that imported the main script would come to this same call, or would find no file."""
    main = vars(sys.modules["__main__"])
    name = getattr(main.get("__spec__"), "name", "")
    if main.get("__file__") is None or name.rpartition(".")[2] == "__main__":  # multiprocessing imports neither
        return False
    stack = traceback.walk_stack(sys._current_frames().get(threading.main_thread().ident or 0))
    lines = [line for frame, line in stack if frame.f_globals is main and frame.f_code.co_name == "<module>"]
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has given the script's warnings once
            script = ast.parse(Path(main["__file__"]).read_bytes())
    except (OSError, SyntaxError, ValueError):  # it came from the standard input, or has changed
        return True
    guards = [node for node in ast.walk(script) if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)]
    return bool(lines) and not any(guard.lineno <= lines[-1] <= (guard.end_lineno or 0) for guard in guards)


def _registered(name: str) -> tuple[EnvSpec | None, Entry | LazyEntry | None]:
    return gymnasium.registry.get(name), ENTRIES.get(name)


class Inheritance:
    """What a fork would have of its parent: the ids registered with Gymnasium and Operant, and the environment.

    An id that cannot travel is left out, since the worker may register it too, or have no use for it.
    """

    def __init__(self, start_method: str) -> None:
        self._ids: dict[str, tuple[str, bytes]] = {}  # the fingerprint and the pickle of what is registered
        for name in dict.fromkeys([*gymnasium.registry, *ENTRIES]):
            with contextlib.suppress(Exception):
                self._ids[name] = fingerprint(_registered(name)), cloudpickle.dumps(_registered(name))
        # A fork server has the variables of the moment when it started.
        self._variables = dict(os.environ) if start_method == "forkserver" else None
        self._specs: dict[str, EnvSpec] = {}
        self._entries: dict[str, Entry | LazyEntry] = {}

    def take_over(self) -> None:
        """Called once, in the worker."""
        if self._variables is not None:
            for name in os.environ.keys() - self._variables.keys():
                del os.environ[name]
            os.environ.update(self._variables)
        # A package that is imported later registers its ids a second time.
        warnings.filterwarnings("ignore", ".*Overriding environment", module="gymnasium")
        for name, (digest, pickled) in self._ids.items():
            with contextlib.suppress(Exception):
                # The worker keeps its own if that is the same. The pickle of a script's class has the parent's globals.
                if fingerprint(_registered(name)) == digest:
                    continue
                spec, entry = pickle.loads(pickled)
                if spec is not None:
                    self._specs[name] = spec
                if entry is not None:
                    self._entries[name] = entry

    def make(self, env_fn: Callable[[], Any]) -> Any:
        """Call ``env_fn`` under the inherited ids, whatever an earlier call has imported."""
        gymnasium.registry.update(self._specs)
        ENTRIES.update(self._entries)
        return env_fn()
