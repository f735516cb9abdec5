import threading
from types import SimpleNamespace

import numpy as np
import pytest

from operant._utils.copying import deep_copy, isolated_copy
from operant._utils.trees import leaves, paths, tree_map, unflatten

TREE = {"b": (1, [2]), "a": 3}


def test_leaves_keep_their_order_and_a_list_is_one():
    assert list(paths(TREE)) == [(("b", 0), 1), (("b", 1), [2]), (("a",), 3)]
    assert unflatten(TREE, leaves(TREE)[::-1]) == {"b": (3, [2]), "a": 1}
    assert unflatten(0, ["only"]) == "only"


def test_several_trees_are_matched_by_key():
    assert tree_map(lambda x, y: x + y, TREE, {"a": 30, "b": (10, [20])}) == {"b": (11, [2, 20]), "a": 33}


def test_a_deep_copy_shares_only_what_is_no_container():
    thing = object()
    value = {"rows": [(np.zeros(2), thing)]}
    copied = deep_copy(value)
    value["rows"].pop()[0][:] = 1
    assert copied["rows"][0][0].tolist() == [0, 0]
    assert copied["rows"][0][1] is thing
    assert deep_copy([1, ({2},)], sorted) == [1, ([2],)]


def test_copying_a_container_that_holds_itself_raises():
    cyclic = {}
    cyclic["self"] = [cyclic]
    with pytest.raises(RecursionError):
        deep_copy(cyclic)


def test_an_isolated_copy_shares_only_what_cannot_be_copied():
    value = SimpleNamespace(log=[], lock=threading.Lock())
    value.itself = value
    copied = isolated_copy({"value": value})["value"]
    value.log.append(1)
    assert copied.log == [] and copied.lock is value.lock and copied.itself is copied
