import gc
import multiprocessing
import os
import signal
import sys

import gymnasium
import pytest

import operant
from operant.engine.internal import ENTRIES

from support import ROOT

pytest_plugins = ["slow_tests"]

# Kept between runs, and out of the user's own cache.
os.environ.setdefault("OPERANT_CACHE_DIR", str(ROOT / "build" / "cache"))

# A shell ignores Ctrl-C in its background jobs, and the tests of Ctrl-C would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    # What is imported by now stays to the end, so no later collection of garbage needs to search it.
    gc.collect()
    gc.freeze()
    # Importing TorchRL makes "spawn" the default, so each of hundreds of workers would import everything afresh.
    # A fork server's workers also get their work by pickle. The tests of "spawn" itself ask for it by name.
    # From Python 3.14 a fork server is the default, and it too is quicker if it has imported what they need.
    if multiprocessing.get_start_method(allow_none=True) == "spawn" or sys.version_info >= (3, 14):
        multiprocessing.set_start_method("forkserver", force=True)
        multiprocessing.set_forkserver_preload(["operant.adapters._emulation.worker", "pytest"])


@pytest.fixture
def own_ids():
    """Whatever the test registers is removed afterwards."""
    ours, theirs = dict(ENTRIES), dict(gymnasium.registry)
    yield
    for registry, saved in (ENTRIES, ours), (gymnasium.registry, theirs):
        registry.clear()
        registry.update(saved)


@pytest.fixture(scope="session")
def probes():
    return operant.load(ROOT / "tests/kernels/probes.pyx")


@pytest.fixture(scope="session")
def games():
    return operant.load(ROOT / "tests/kernels/games.pyx")


@pytest.fixture(scope="session")
def lessons():
    return operant.load(ROOT / "tests/kernels/lessons.pyx")
