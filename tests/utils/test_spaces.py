import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector.utils import batch_space

from operant._utils.spaces import action_bounds, idle_action, random_actions, space_tree
from operant._utils.trees import leaves

NESTED = Dict(
    a=Tuple([Discrete(5, start=-2), MultiBinary((2, 2))]),
    b=MultiDiscrete([3, 200], np.uint8, start=[1, 2]),
    c=Box(np.array([-np.inf, 0, -np.inf, -3]), np.array([np.inf, np.inf, 5, 4]), dtype=np.float64),
    d=Box(-3, 3, (), np.int64),
)
PARTS = leaves(space_tree(NESTED))


def test_discrete_actions_have_bounds_and_an_idle_value():
    found = [bounds and [side.tolist() for side in bounds] for bounds in map(action_bounds, PARTS)]
    assert found == [[[-2], [2]], [[0] * 4, [1] * 4], [[1, 2], [3, 201]], None, [[-3], [3]]]
    assert [idle_action(part).tolist() for part in PARTS] == [-2, [[0, 0], [0, 0]], [1, 2], [0] * 4, -3]


@pytest.mark.parametrize("space", [Text(3), NESTED, Discrete(2**31 + 1), Box(-(2**31) - 1, 0, (1,), np.int64)])
def test_what_cannot_be_an_action_raises_the_callers_error(space):
    with pytest.raises(LookupError, match="must"):
        action_bounds(space, LookupError)


def test_random_actions_fill_the_space():
    batch = leaves(random_actions(NESTED, np.arange(3000, dtype=np.uint64)))
    for part, values in zip(PARTS, batch, strict=True):
        assert values.dtype == part.dtype
        assert batch_space(part, 3000).contains(values)
    assert set(batch[0]) == set(range(-2, 3))
    assert set(batch[2][:, 1]) == set(range(2, 202))


def test_a_row_depends_on_its_seed_alone_and_never_changes():
    box = [0.3655225276585301, 0.46298818113349127, 3.860070354087039, 3.0579948055925206]
    for seeds in [7], [1, 2, 7]:
        batch = leaves(random_actions(NESTED, np.array(seeds, np.uint64)))
        assert [values[-1].tolist() for values in batch] == [-1, [[0, 0], [1, 0]], [1, 66], box, 1]
