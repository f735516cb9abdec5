import os

import pytest

import operant

from support import ROOT

# Kept between runs, and out of the user's own cache.
os.environ.setdefault("OPERANT_CACHE_DIR", str(ROOT / "build" / "cache"))


@pytest.fixture(scope="session")
def probes():
    return operant.load(ROOT / "tests/kernels/probes.pyx")
