"""The ids of the families that are imported on first use. Each file of ``classic`` registers its own."""

from __future__ import annotations

from operant.engine.internal import Original
from operant.vector import register
from operant.vector.internal import mark_as_port

# Gymnasium's registry may hold the same names. These say which of its entries are the tasks that we port.
_GYMNASIUM = Original("gymnasium.envs.toy_text")
_MINIGRID = Original("minigrid", ("obstacle_type", "minNumRooms", "maxNumRooms", "maxRoomSize"))
_PETTINGZOO = Original("pettingzoo")
_MPE2 = Original("mpe2")


def _port(original: Original, env_id: str, path: str, **arguments: object) -> None:
    register(env_id, f"operant.{path}", **arguments)  # type: ignore[arg-type]
    mark_as_port(env_id, original)


def _minigrid(name: str, task: str, version: int = 0, **params: object) -> None:
    _port(_MINIGRID, f"MiniGrid-{name}-v{version}", f"minigrid:{task}", **params)


def _register_orbital() -> None:
    for game in "pursuit_evasion", "lady_bandit_guard", "get_off_my_lawn", "sun_blocking", "observation_blocking":
        register(f"{game.title().replace('_', '')}-v0", f"operant.orbital._registry:{game.upper()}")


def _register_lattice() -> None:
    for name, task, limit in (
        ("HeatSeeker", "HEAT_SEEKER", 200),
        ("CrystalNav", "CRYSTAL_NAV", 300),
        ("LayeredHex", "LAYERED_HEX", 200),
        ("HexPursuit", "HEX_PURSUIT", 100),
    ):
        register(f"{name}-v0", f"operant.lattice.tasks:_{task}", max_episode_steps=limit)


def _register_toy_text() -> None:
    for name, size, limit, threshold in ("FrozenLake", "4x4", 100, 0.7), ("FrozenLake8x8", "8x8", 200, 0.85):
        settings = {"max_episode_steps": limit, "reward_threshold": threshold, "map_name": size}
        _port(_GYMNASIUM, f"{name}-v1", "toy_text:FrozenLake", **settings)
    _port(_GYMNASIUM, "CliffWalking-v1", "toy_text:CliffWalking")
    _port(_GYMNASIUM, "CliffWalkingSlippery-v1", "toy_text:CliffWalking", is_slippery=True)
    _port(_GYMNASIUM, "Taxi-v4", "toy_text:Taxi", max_episode_steps=200, reward_threshold=8)
    _port(_GYMNASIUM, "Blackjack-v1", "toy_text:Blackjack", sab=True, natural=False)


def _register_board() -> None:
    for game in "ConnectFour", "TicTacToe":
        _port(_PETTINGZOO, f"{game}-v3", f"board:{game}")


def _register_mpe() -> None:
    for scenario in "", "Adversary", "Crypto", "Push", "Reference", "WorldComm":
        _port(_MPE2, f"MPE-Simple{scenario}-v3", f"mpe:Simple{scenario}")
    for scenario in "SpeakerListener", "Spread", "Tag":
        _port(_MPE2, f"MPE-Simple{scenario}-v4", f"mpe:Simple{scenario}")


def _register_minigrid() -> None:
    for size in 5, 6, 8, 16:
        square = f"{size}x{size}"
        _minigrid(f"Empty-{square}", "Empty", size=size)
        _minigrid(f"DoorKey-{square}", "DoorKey", size=size)
        obstacles = {"size": size, "n_obstacles": size // 2}
        _minigrid(f"Dynamic-Obstacles-{square}", "DynamicObstacles", 0, **obstacles)
        if size <= 6:
            _minigrid(f"Empty-Random-{square}", "Empty", size=size, agent_start_pos=None)
            _minigrid(f"Dynamic-Obstacles-Random-{square}", "DynamicObstacles", 0, agent_start_pos=None, **obstacles)
    for task in "FourRooms", "Unlock", "UnlockPickup":
        _minigrid(task, task)
    for size in 5, 6, 7:
        _minigrid(f"LavaGapS{size}", "LavaGap", size=size)
    for size, crossings in (9, 1), (9, 2), (9, 3), (11, 5):
        for task in "LavaCrossing", "SimpleCrossing":
            _minigrid(f"{task}S{size}N{crossings}", task, size=size, num_crossings=crossings)
    _minigrid("DistShift1", "DistShift", strip2_row=2)
    _minigrid("DistShift2", "DistShift", strip2_row=5)
    for size, rows in (3, 1), (3, 2), (3, 3), (4, 3), (5, 3), (6, 3):
        _minigrid(f"KeyCorridorS{size}R{rows}", "KeyCorridor", room_size=size, num_rows=rows)
    _minigrid("MultiRoom-N2-S4", "MultiRoom", num_rooms=2, max_room_size=4)
    _minigrid("MultiRoom-N4-S5", "MultiRoom", num_rooms=6, max_room_size=5)  # six, as in the original's v0
    _minigrid("MultiRoom-N4-S5", "MultiRoom", version=1, num_rooms=4, max_room_size=5)
    _minigrid("MultiRoom-N6", "MultiRoom", num_rooms=6, max_room_size=10)
    for size in 7, 9, 11, 13:
        _minigrid(f"MemoryS{size}", "Memory", size=size)
    for size in 13, 17:
        _minigrid(f"MemoryS{size}Random", "Memory", size=size, random_length=True)
    for size in 6, 8:
        _minigrid(f"RedBlueDoors-{size}x{size}", "RedBlueDoors", size=size)


_register_orbital()
_register_lattice()
_register_toy_text()
_register_board()
_register_mpe()
_register_minigrid()
