"""What ``import operant`` cannot leave until first use."""

from __future__ import annotations

import importlib
import logging  # noqa: F401  (so that a fork takes its lock only after _before_fork, which may wait for a user of it)
import os
import sys

from operant._families import CLASSIC
from operant._utils.machine import born_by_fork, may_have_openmp, note_harmless_fork, openmp_binds


def load_engine() -> None:
    importlib.import_module("operant.engine")


def _before_fork() -> None:
    # The engine must see a fork to know whether the child can have threads.
    if "operant.engine" in sys.modules or may_have_openmp():
        load_engine()
    # A child would wait for ever for a package that another thread was half way through, so we wait for it here.
    for name, module in sys.modules.copy().items():
        if module is not None and name.rpartition(".")[0] == "operant":
            importlib.import_module(name)


def _after_fork() -> None:
    if "operant.engine" not in sys.modules:
        note_harmless_fork()


def _has_new_classic_task() -> bool:
    files = os.listdir(os.path.join(os.path.dirname(__file__), "classic"))
    tasks = {file.removesuffix(".pyx") for file in files if file.endswith(".pyx") and not file.startswith("_")}
    return not tasks <= CLASSIC.keys()


def start() -> None:
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
    # Of a fork that it did not see, only the first thread can tell. And it is this thread that OpenMP may have bound.
    if born_by_fork() or openmp_binds():
        load_engine()
    if _has_new_classic_task():
        importlib.import_module("operant.classic")
    if "IPython" in sys.modules:
        from operant._notebook import add_magic_if_in_ipython

        add_magic_if_in_ipython()
