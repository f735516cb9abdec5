"""Training gives the same weights on every build. The other builds are compared in tests/installed."""

import json

import pytest
from policies import PINNED_RUNS, weights_hash

from support import ROOT


@pytest.mark.parametrize("threads", [1, 2, 3, None])
@pytest.mark.parametrize("name", PINNED_RUNS)
def test_the_trained_weights_are_pinned(name, threads):
    """A deliberate change to the algorithm changes these, and nothing else may."""
    assert weights_hash(name, threads) == json.loads((ROOT / "tests/data/weights.json").read_text())[name]
