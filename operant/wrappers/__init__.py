"""Wrappers that run inside the engine's tiles. Each takes and is a description, so they nest."""

from operant._utils.modules import publish
from operant.wrappers._action_repeat import ActionRepeat
from operant.wrappers._frame_stack import FrameStack
from operant.wrappers._normalize import Normalize
from operant.wrappers._randomize import LogUniform, Randomize
from operant.wrappers._statistics import freeze, get_statistics, set_statistics

__all__ = [
    "ActionRepeat",
    "FrameStack",
    "LogUniform",
    "Normalize",
    "Randomize",
    "freeze",
    "get_statistics",
    "set_statistics",
]

publish(__name__, globals(), __all__)
