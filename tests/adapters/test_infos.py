import numpy as np

from operant.adapters._infos import batch_infos, split_infos


def test_a_world_gets_python_scalars_whatever_the_others_report():
    infos = [{"winner": np.int64(7), "deep": {"ok": np.True_}}, {"winner": None, "deep": {"ok": "no"}}, {}]
    found = split_infos(batch_infos(enumerate(infos), 3), 3)
    assert found == infos
    assert type(found[0]["winner"]) is int and found[0]["deep"]["ok"] is True
