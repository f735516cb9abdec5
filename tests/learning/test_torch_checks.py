"""The PyTorch module refuses what the policy refuses, where that costs nothing in a training loop."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import operant

torch = pytest.importorskip("torch")


def test_bad_arrays_and_additive_masks_are_refused():
    module = operant.Policy(Box(-1, 1, (1,)), Discrete(2)).to_torch()
    with pytest.raises(operant.ArgumentError, match="must be finite"):
        module(np.float32([[np.nan]]))
    with pytest.raises(operant.ArgumentError, match="must be 0 or 1"):
        module(torch.zeros(1, 1), torch.tensor([[0, -torch.inf]]))
    assert module(torch.zeros(1, 1), torch.tensor([[0.0, 1.0]])).tolist() == [1]
