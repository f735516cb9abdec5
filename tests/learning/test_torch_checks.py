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
    for mask in torch.tensor([[0, -(10**9)]]), [[0, -(10**9)]]:
        with pytest.raises(operant.ArgumentError, match="must be 0 or 1"):
            module(torch.zeros(1, 1), mask)
    assert module(torch.zeros(1, 1), torch.tensor([[0.0, 1.0]])).tolist() == [1]


def test_flags_are_not_agents():
    module = operant.Policy(Box(-1, 1, (1,)), Discrete(2), agents=["red", "blue"]).to_torch()
    with pytest.raises(operant.ArgumentError, match="agent must be a name, an index or 2 indices"):
        module(torch.zeros(2, 1), agent=torch.tensor([True, False]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bool])
def test_a_recorded_graph_takes_the_mask_as_an_input(dtype):
    module, seen = operant.Policy(Box(-1, 1, (1,)), Discrete(2)).to_torch(), torch.zeros(1, 1)
    first, second = torch.eye(2, dtype=dtype).split(1)
    for graph in torch.jit.trace(module, (seen, first)), torch.export.export(module, (seen, first)).module():
        assert (graph(seen, first).item(), graph(seen, second).item()) == (0, 1)
    assert torch.vmap(module)(torch.zeros(2, 1), torch.eye(2, dtype=dtype)).tolist() == [0, 1]
    assert module.to("meta")(seen.to("meta"), first.to("meta")).shape == (1,)
