import numpy as np

from operant._utils.hashing import splitmix, unit_floats


def sequential(state, count):
    """The generator as its paper gives it, in Python's integers."""
    for _ in range(count):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


def test_any_output_is_reached_at_once():
    seeds = np.array([0, 7, 2**64 - 1], np.uint64)
    expected = [list(sequential(int(seed), 4)) for seed in seeds]
    assert splitmix(seeds[:, None], np.arange(4)).tolist() == expected
    assert splitmix(seeds, 3).tolist() == [row[3] for row in expected]


def test_unit_floats_never_reach_one():
    assert unit_floats(np.array([0, 2**63, 2**64 - 1], np.uint64)).tolist() == [0, 0.5, 1 - 2**-53]
