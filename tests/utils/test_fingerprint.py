import enum
import functools
from dataclasses import dataclass

import numpy as np
import pytest

from operant._utils.fingerprint import fingerprint


@dataclass(frozen=True)
class Goal:
    cells: object


class Pusher:
    def __init__(self, gain, calls=None):
        self.gain, self.calls, self.count = gain, calls, len(calls or ())


def scaled(factor, log=()):
    calls = len(log)

    def reward(x):
        nonlocal calls
        calls += 1
        return factor * x, log

    return reward


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, np.float32(1)),
        ([1, 2], np.array([1.0, 2.0])),
        ({"a": 1, "b": {2, 3}}, {"b": {3, 2}, "a": 1}),
        (enum.Enum("Side", {"GUARD": "guard"}).GUARD, "guard"),
        (Goal([1]), Goal((1,))),
        (Pusher(1, []), Pusher(1, ["called"])),
        (scaled(2, []), scaled(2, ["called"])),
        (lambda x: x + 1, lambda y: y + 1),
        (functools.partial(scaled), scaled),
        (nested(10**4), nested(10**3)),
    ],
)
def test_the_same(a, b):
    assert fingerprint(a) == fingerprint(b)


def test_different():
    cyclic = []
    cyclic.append(cyclic)
    values = [None, 0, 1, 0.5, "1", b"1", 10**5000, [], [1], [[1]], [1, 2], [2, 1], {1: 2}, {2: 1}, cyclic]
    values += [np.zeros(5000), np.ones(5000), Goal(1), Goal(2), Pusher(1), Pusher(2), Pusher, scaled(2), scaled(3)]
    values += [lambda x: x + 1, lambda x: x - 1, lambda x: x + 2, lambda x: x.a, lambda x: x > 1, lambda x: x < 1]
    values += [functools.partial(scaled, 2), functools.partial(scaled, 3), np.sin, np.cos, min, max]
    assert len(set(map(fingerprint, values))) == len(values)


def test_stored_digests_keep_their_meaning():
    assert fingerprint([Goal({"a": (1, 0.5)}), Pusher(2), scaled(3), lambda x: -x.real * 2 > 1]) == "afcf284dbb570ee6"
