import os
import signal

import gymnasium
import pytest

import operant
from operant.engine.internal import ENTRIES

from support import ROOT

# Kept between runs, and out of the user's own cache.
os.environ.setdefault("OPERANT_CACHE_DIR", str(ROOT / "build" / "cache"))

# A shell ignores Ctrl-C in its background jobs, and the tests of Ctrl-C would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
