"""Gymnasium's own spaces as stand-ins for those that other libraries define, such as MiniGrid's missions."""

from __future__ import annotations

import itertools
import math
import string
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from operant._utils.spaces import ARRAY_SPACES, space_of_tree, space_tree
from operant._utils.trees import tree_map
from operant._utils.validation import is_integer

_ANY_TEXT = 512  # characters, where a space does not say. BabyAI's longest instructions have about 300.
_MIN_MISSION = 128  # an environment may reword its mission and leave its space as it was
_MAX_MISSIONS_TRIED = 10_000


def _text_length(space: Any) -> int:
    if is_integer(getattr(space, "max_length", None)):
        return int(space.max_length)
    if not hasattr(space, "mission_func") or not hasattr(space, "ordered_placeholders"):
        return _ANY_TEXT
    choices = space.ordered_placeholders or []
    if not choices and space.contains(space.mission_func() + "?"):  # BabyAI's holds any text
        return _ANY_TEXT
    if math.prod(map(len, choices)) > _MAX_MISSIONS_TRIED:
        choices = [[max(words, key=len)] for words in choices]
    return max([_MIN_MISSION, *(len(space.mission_func(*words)) for words in itertools.product(*choices))])


def standard_leaf(space: Space[Any]) -> Space[Any]:
    """``Text`` for a custom space of strings, a ``Box`` for one of arrays, and any other space as it is."""
    dtype, shape = getattr(space, "dtype", None), getattr(space, "shape", None)
    if isinstance(space, (*ARRAY_SPACES, spaces.Text)) or not isinstance(dtype, np.dtype):
        return space
    if dtype.kind == "U" and not shape:
        return spaces.Text(_text_length(space), min_length=0, charset=string.printable)
    if dtype.kind not in "biuf" or shape is None:
        return space
    if dtype.kind in "iu":
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
    return spaces.Box(0, 1, shape, dtype.type) if dtype.kind == "b" else spaces.Box(-np.inf, np.inf, shape, dtype.type)


def standard_space(space: Space[Any]) -> Space[Any]:
    """``space`` with ``standard_leaf`` of each leaf."""
    return space_of_tree(tree_map(standard_leaf, space_tree(space)))
