import pickle

import numpy as np
import pytest

from operant import ArgumentError, ResetMask


@pytest.mark.parametrize("n", [0, 1, 15, 16, 63, 64, 65, 1000])
def test_it_behaves_as_a_set(n):
    rng = np.random.default_rng(n)
    terminated, truncated = rng.random((2, n)) < 0.2
    mask, model = ResetMask.from_done_flags(terminated, truncated), set(np.flatnonzero(terminated | truncated))
    for index in rng.integers(n, size=50) if n else ():
        assert mask.is_set(index) == (index in model)
        (mask.clear if index in model else mask.set)(index)
        model ^= {index}
    assert list(mask) == sorted(model)
    assert (mask.count(), mask.any(), bool(mask), mask.num_envs) == (len(model), bool(model), bool(model), n)
    np.testing.assert_array_equal(np.asarray(mask), np.isin(np.arange(n), list(model)), strict=True)
    assert pickle.loads(pickle.dumps(mask)) == mask
    mask.clear()
    assert mask == ResetMask(n) != ResetMask(n + 1)


def test_flags_of_any_kind():
    assert list(ResetMask.from_done_flags([0, 0.5, 0, 0], np.array([0, 0, 0, 0, 0, 0, 256, 0])[::2])) == [1, 3]
    by_agent = {"a": [True, True, False], "b": [True, False, False]}, {"a": [0, 0, 1], "b": [0, 0, 1]}
    assert list(ResetMask.from_done_flags(*by_agent)) == [0, 2]


@pytest.mark.parametrize("method", ["set", "clear", "is_set"])
@pytest.mark.parametrize("index", [-1, 65, 2**70, 1.0, "1"])
def test_a_bad_index(method, index):
    with pytest.raises(ArgumentError, match="from 0 to 64"):
        getattr(ResetMask(65), method)(index)


def test_bad_sizes():
    with pytest.raises(ArgumentError, match="num_envs"):
        ResetMask(-1)
    with pytest.raises(ArgumentError, match="3 flags, but truncated has 2"):
        ResetMask.from_done_flags([0, 0, 0], [0, 0])
    with pytest.raises(ArgumentError, match=r"shape \(1, 2\)"):
        ResetMask.from_done_flags([[0, 0]], [[0, 0]])
