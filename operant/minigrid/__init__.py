"""MiniGrid's tasks, on one kernel that a task of your own can extend.

docs/environments/minigrid/index.md has the rules.
"""

from operant._utils.modules import publish
from operant.minigrid._keys import DoorKey, KeyCorridor, Unlock, UnlockPickup
from operant.minigrid._memory import Memory, RedBlueDoors
from operant.minigrid._multi_room import MultiRoom
from operant.minigrid._navigation import (
    DistShift,
    DynamicObstacles,
    Empty,
    FourRooms,
    LavaCrossing,
    LavaGap,
    SimpleCrossing,
)
from operant.minigrid._transfer import MissionIndex
from operant.minigrid.cells import decode, encode
from operant.minigrid.kernel import MiniGrid

__all__ = [
    "DistShift",
    "DoorKey",
    "DynamicObstacles",
    "Empty",
    "FourRooms",
    "KeyCorridor",
    "LavaCrossing",
    "LavaGap",
    "Memory",
    "MiniGrid",
    "MissionIndex",
    "MultiRoom",
    "RedBlueDoors",
    "SimpleCrossing",
    "Unlock",
    "UnlockPickup",
    "decode",
    "encode",
]

publish(__name__, globals(), ["MissionIndex"])
