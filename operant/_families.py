"""Registers the built-in ids. Each family is imported on first use."""

from __future__ import annotations

from typing import Any

from operant._ids import CarriedId, LazyEntry, Original, add_to_gymnasium, full_id

Params = dict[str, Any]

BUILT_IN: dict[str, LazyEntry] = {}

# Each file of `classic` registers itself. These tell Gymnasium beforehand what it will say, so that they can wait.
# The file: its class, version, time limit and reward threshold.
CLASSIC = {
    "acrobot": ("Acrobot", 1, 500, -100.0),
    "cartpole": ("CartPole", 1, 500, 475.0),
    "mountain_car": ("MountainCar", 0, 200, -110.0),
    "mountain_car_continuous": ("MountainCarContinuous", 0, 999, 90.0),
    "pendulum": ("Pendulum", 1, 200, None),
}

# The classes of MiniGrid that are not named after ours.
_MINIGRID_CLASSES = {"LavaCrossing": "Crossing", "SimpleCrossing": "Crossing", "RedBlueDoors": "RedBlueDoor"}


def _add(env_id: str, entry: LazyEntry, limit: int | None = None, threshold: float | None = None) -> None:
    name = full_id(env_id)
    add_to_gymnasium(name, limit, threshold, {"env": CarriedId(name, entry), **entry.params})
    BUILT_IN[name] = entry


def _port(env_id: str, path: str, original: Original, **params: Any) -> None:
    _add(env_id, LazyEntry(f"operant.{path}", params, None, original))


def _toy_text(
    env_id: str, task: str, module: str, limit: int | None = None, threshold: float | None = None, **params: object
) -> None:
    original = Original(f"gymnasium.envs.toy_text.{module}:{task}Env", params)
    _add(env_id, LazyEntry(f"operant.toy_text:{task}", params, limit, original), limit, threshold)


def _minigrid(name: str, task: str, params: Params, theirs: Params | None = None, version: int = 0) -> None:
    """``theirs`` are the arguments that MiniGrid registers, where it spells them in another way."""
    original = Original(f"minigrid.envs:{_MINIGRID_CLASSES.get(task, task)}Env", params if theirs is None else theirs)
    _port(f"MiniGrid-{name}-v{version}", f"minigrid:{task}", original, **params)


def _register_orbital() -> None:
    for game in "pursuit_evasion", "lady_bandit_guard", "get_off_my_lawn", "sun_blocking", "observation_blocking":
        name, source = game.title().replace("_", ""), f"operant.orbital._registry:{game.upper()}"
        _add(f"{name}-v0", LazyEntry(source, {}, None))
        _add(f"{name}-v1", LazyEntry(f"{source}_V1", {}, None))


def _register_lattice() -> None:
    for name, task, limit in (
        ("HeatSeeker", "HEAT_SEEKER", 200),
        ("CrystalNav", "CRYSTAL_NAV", 300),
        ("LayeredHex", "LAYERED_HEX", 200),
        ("HexPursuit", "HEX_PURSUIT", 100),
    ):
        _add(f"{name}-v0", LazyEntry(f"operant.lattice.tasks:_{task}", {}, limit), limit)


def _register_toy_text() -> None:
    _toy_text("FrozenLake-v1", "FrozenLake", "frozen_lake", 100, 0.7, map_name="4x4")
    _toy_text("FrozenLake8x8-v1", "FrozenLake", "frozen_lake", 200, 0.85, map_name="8x8")
    _toy_text("CliffWalking-v1", "CliffWalking", "cliffwalking")
    _toy_text("CliffWalkingSlippery-v1", "CliffWalking", "cliffwalking", is_slippery=True)
    _toy_text("Taxi-v4", "Taxi", "taxi", 200, 8)
    _toy_text("Blackjack-v1", "Blackjack", "blackjack", sab=True, natural=False)


def _register_board() -> None:
    for game in "ConnectFour", "TicTacToe":
        _port(f"{game}-v3", f"board:{game}", Original())


def _register_mpe() -> None:
    for scenario in "", "Adversary", "Crypto", "Push", "Reference", "WorldComm":
        _port(f"MPE-Simple{scenario}-v3", f"mpe:Simple{scenario}", Original())
    for scenario in "SpeakerListener", "Spread", "Tag":
        _port(f"MPE-Simple{scenario}-v4", f"mpe:Simple{scenario}", Original())


def _register_minigrid() -> None:
    params: Params
    for size in 5, 6, 8, 16:
        square, params, balls = f"{size}x{size}", {"size": size}, {"n_obstacles": size // 2}
        _minigrid(f"DoorKey-{square}", "DoorKey", params)
        _minigrid(f"Empty-{square}", "Empty", params, {} if size == 8 else params)
        _minigrid(f"Dynamic-Obstacles-{square}", "DynamicObstacles", params, {} if size == 8 else params | balls)
        if size <= 6:
            params = {"size": size, "agent_start_pos": None}
            _minigrid(f"Empty-Random-{square}", "Empty", params)
            _minigrid(f"Dynamic-Obstacles-Random-{square}", "DynamicObstacles", params, params | balls)
    for task in "FourRooms", "Unlock", "UnlockPickup":
        _minigrid(task, task, {})
    for size in 5, 6, 7:
        _minigrid(f"LavaGapS{size}", "LavaGap", {"size": size})
    for size, crossings in (9, 1), (9, 2), (9, 3), (11, 5):
        params = {"size": size, "num_crossings": crossings}
        _minigrid(f"LavaCrossingS{size}N{crossings}", "LavaCrossing", params)
        _minigrid(f"SimpleCrossingS{size}N{crossings}", "SimpleCrossing", params, params | {"obstacle_type": "wall"})
    _minigrid("DistShift1", "DistShift", {"strip2_row": 2})
    _minigrid("DistShift2", "DistShift", {"strip2_row": 5})
    for size, rows in (3, 1), (3, 2), (3, 3), (4, 3), (5, 3), (6, 3):
        _minigrid(f"KeyCorridorS{size}R{rows}", "KeyCorridor", {"room_size": size, "num_rows": rows})
    # N4-S5-v0 has six rooms, as in the original.
    for name, version, rooms, size in ("N2-S4", 0, 2, 4), ("N4-S5", 0, 6, 5), ("N4-S5", 1, 4, 5), ("N6", 0, 6, 10):
        theirs = {"minNumRooms": rooms, "maxNumRooms": rooms} | ({} if size == 10 else {"maxRoomSize": size})
        _minigrid(f"MultiRoom-{name}", "MultiRoom", {"num_rooms": rooms, "max_room_size": size}, theirs, version)
    for size in 7, 9, 11, 13:
        _minigrid(f"MemoryS{size}", "Memory", {"size": size})
    for size in 13, 17:
        _minigrid(f"MemoryS{size}Random", "Memory", {"size": size, "random_length": True})
    _minigrid("RedBlueDoors-6x6", "RedBlueDoors", {"size": 6})
    _minigrid("RedBlueDoors-8x8", "RedBlueDoors", {"size": 8}, {})


def _register_classic() -> None:
    for file, (name, version, limit, threshold) in CLASSIC.items():
        entry = LazyEntry(f"operant.classic.{file}:{name}", {}, None, registers_itself=True)
        _add(f"{name}-v{version}", entry, limit, threshold)


_register_orbital()
_register_lattice()
_register_toy_text()
_register_board()
_register_mpe()
_register_minigrid()
_register_classic()
