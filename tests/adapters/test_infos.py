import enum
import pickle

import numpy as np
import pytest

from operant.adapters._infos import batch_infos, split_infos


def test_a_world_gets_python_scalars_whatever_the_others_report():
    infos = [{"winner": np.int64(7), "deep": {"ok": np.True_}}, {"winner": None, "deep": {"ok": "no"}}, {}]
    found = split_infos(batch_infos(enumerate(infos), 3), 3)
    assert found == infos
    assert type(found[0]["winner"]) is int and found[0]["deep"]["ok"] is True


Outcome = enum.IntEnum("Outcome", "WON LOST")


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([2**63 + 1, 2**62 + 1], np.uint64),
        ([np.uint64(2**62 + 1), np.int64(-1)], np.int64),
        ([2**63 + 1, -1], object),
        ([10**400, 0.5], object),
        ([2**53 + 1, 0.5], object),
        ([np.int64(2**53 + 1), np.float32(0.5)], object),
        ([0, 0.5], float),
        ([np.float32(0.1), 0.1], float),
        ([np.int8(-1), np.uint8(255)], np.int16),
        ([True, np.False_], bool),
        ([True, 2], object),
        ([None, 1], object),
        (["a\0", b"b"], object),
        ([Outcome.WON, Outcome.LOST], object),
        ([np.datetime64(1, "ns"), np.timedelta64(1, "ns")], object),
        ([np.array([2**60 + 1]), np.array([0.5])], object),
        ([np.array([2**63 + 1], np.uint64), np.array([3])], np.uint64),
        ([np.ones(1, np.float32), np.ones(1)], float),
        ([np.ones(1), 1.0], object),
        ([np.ma.masked_all(1), np.ones(1)], object),
    ],
)
def test_a_column_changes_no_value(values, dtype):
    column = batch_infos([(0, {"x": values[0]}), (2, {"x": values[1]})], 3)["x"]
    assert column.dtype == dtype and len(column) == 3
    for found, value in zip(column[::2], values, strict=True):
        assert found is value if dtype is object else found.tolist() == np.asarray(value).tolist()


@pytest.mark.parametrize(
    "keys", [["_x", "x"], ["x", "__x"], ["x", "_x", "__x", "_x_", "x_"], [1, "1", "_1"], [None, (1, 2), "", "_"]]
)
def test_keys_and_masks_never_meet(keys):
    infos = [{key: k for k, key in enumerate(keys)}, {keys[0]: -1}, {}]
    batched = batch_infos(enumerate([{"in": info} | info for info in infos]), 3)
    assert split_infos(batched, 3) == [{"in": info} | info for info in infos]
    assert sum(column.dtype == bool for column in batched["in"].values()) == len(keys)
    assert b"operant" not in pickle.dumps(batched)
