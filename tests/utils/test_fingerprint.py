import enum
import functools
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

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
        (Pusher(np.zeros(2)), Pusher(np.ones(2))),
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
    values += [lambda x: 1 - x, lambda x, y: x - y, lambda x, y: y - x]
    values += [Fraction(1, 3), Fraction(1, 5), Path("a"), Path("b"), deque([7]), deque([8])]
    values += [SimpleNamespace(a=[1]), SimpleNamespace(a=[2]), np.full(5000, "a"), np.full(5000, "b")]
    values += [functools.partial(scaled, 2), functools.partial(scaled, 3), np.sin, np.cos, min, max]
    assert len(set(map(fingerprint, values))) == len(values)


def test_stored_digests_keep_their_meaning():
    assert fingerprint([Goal({"a": (1, 0.5)}), Pusher(2), scaled(3), lambda x: -x.real * 2 > 1]) == "0c96afea79e22214"


@pytest.mark.parametrize(
    ("function", "digest"),
    [
        (lambda x: x[:, 0], "b2f1dc3b00a461b8"),
        (lambda x: x[:, 1], "8de4ef2690c303d8"),
        (lambda x: x[1:3], "4a2c6b254bafa6b4"),
        (lambda x: x[1:4], "1946534f719e09c8"),
        (lambda x: x[None, ::2, -1], "3de9f0c05ddda343"),
        (lambda x: {"a": x, "b": -x.real * 2}, "6da430283a5bf78c"),
        (lambda x: {"a": {1: 2, 3: x}, "b": x[1:]}, "4bd53aa2c59f926a"),
        (lambda x: {x: 1, "b": 2}, "526688749115adaa"),
        (lambda x: {"a": x}, "268175fbe3bf9761"),
        (lambda x: any(a > 1 for a in x), "223ab286871ce70f"),
        (lambda x: all(x), "e8d2a48cb49713a4"),
    ],
)
def test_a_lambda_has_its_digest_of_python_3_11_on_every_python(function, digest):
    assert fingerprint(function) == digest
