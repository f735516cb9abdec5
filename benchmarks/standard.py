"""MiniGrid, the particle worlds, toy text and the board games, beside their originals and their fastest ports.

It needs `pip install -e ".[bench,references]"`. JaxMARL pins other versions, so name a Python that has it and Pgx in
JAX_PYTHON.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import sys

import gymnasium as gym
import numpy as np
from classic import beside_envpool
from report import main, ratio_row, readable, row
from timing import Runner, has_module, installed, looped, one_core, rates, remote, stepping
from workload import Workload, cost, probe, random_actions

import operant

JAX_PYTHON = os.environ.get("JAX_PYTHON") or sys.executable
WORLDS = 4096
BATCHES = 101  # of actions. With few, a game without chance would soon repeat itself.
DOOR_KEY, SPREAD, CONNECT_FOUR = "MiniGrid-DoorKey-8x8-v0", "MPE-SimpleSpread-v4", "ConnectFour-v3"
FAMILIES = "MiniGrid-", "MPE-", "ConnectFour-", "TicTacToe-", "FrozenLake", "CliffWalking", "Taxi-", "Blackjack-"
IDS = [name for name in (name.removeprefix("operant/") for name in operant.list_envs()) if name.startswith(FAMILIES)]


def make(name: str, worlds: int) -> operant.VectorEnv:
    is_game = name.startswith(("MPE-", "ConnectFour-", "TicTacToe-"))
    return (operant.make_multi if is_game else operant.make)(name, worlds, seed=0, threads=1)


def random_play(name: str) -> Runner:
    """In a game of turns, one array has the mover's action, which may be illegal."""
    envs = make(name, WORLDS)
    takes_turns = "to_play" in envs.reset()[1]
    space = envs.single_action_space[envs.agents[0]] if takes_turns else envs.single_action_space
    return stepping(envs.step, random_actions(space, WORLDS, BATCHES), WORLDS)


def batch(name: str) -> Workload:
    return Workload(f"`{name}`", lambda: random_play(name))


def gymnasium_runner(env_id: str) -> Runner:
    env = gym.make(env_id).unwrapped
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=200).tolist()

    def play() -> None:
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return looped(play, len(actions))


def mpe2_runner() -> Runner:
    env, rng = importlib.import_module("mpe2.simple_spread_v4").parallel_env(), np.random.default_rng(0)
    actions = [{agent: int(rng.integers(5)) for agent in env.possible_agents} for _ in range(25)]

    def play() -> None:
        env.reset()
        for each in actions:
            env.step(each)

    return looped(play, len(actions))


def pettingzoo_runner() -> Runner:
    env = importlib.import_module("pettingzoo.classic.connect_four.connect_four").raw_env()
    rng = np.random.default_rng(0)
    env.reset()

    def play() -> None:
        for order in rng.random((200, 7)):
            env.step(int((env.last()[0]["action_mask"] + order).argmax()))
            if any(env.terminations.values()):
                env.reset()

    return looped(play, 200)


def envpool_rows(name: str, their_name: str, seconds: float, *targets: float) -> None:
    measured = beside_envpool(random_play(name), their_name, seconds, rounds=9)
    for target, case in zip(targets, (f"`{name}`", f"`{name}`, against the aim"), strict=False):
        ratio_row(case, *measured, target)


@one_core()
def beside(name: str, seconds: float, peers: dict[str, tuple[Runner | str | None, float | None]]) -> None:
    """Each peer has its target, and a runner, the name of a JAX library, or None if it is not installed."""
    with contextlib.ExitStack() as children:
        runners = {"ours": random_play(name)}
        for label, (peer, _) in peers.items():
            if callable(peer):
                runners[label] = peer
            elif peer and has_module(JAX_PYTHON, peer):
                runners[label] = children.enter_context(remote(JAX_PYTHON, "standard_peer.py", peer))
        rate = rates(runners, seconds, rounds=9)
    for label, (_, target) in peers.items():
        ratio_row(f"`{name}`, one core", rate["ours"], rate.get(label), label, target)


def minigrid(seconds: float) -> None:
    envpool_rows(DOOR_KEY, DOOR_KEY, seconds, 60, 100)
    original = gymnasium_runner(f"minigrid:{DOOR_KEY}") if installed("minigrid") else None
    beside(DOOR_KEY, seconds, {"minigrid": (original, None)})


def mpe(seconds: float) -> None:
    original = mpe2_runner() if installed("mpe2") else None
    beside(SPREAD, seconds, {"mpe2": (original, 10_000), "JaxMARL": ("jaxmarl", None)})


def board(seconds: float) -> None:
    beside(CONNECT_FOUR, seconds, {"Pgx": ("pgx", 15), "PettingZoo": (pettingzoo_runner(), None)})


def toy_text(seconds: float) -> None:
    envpool_rows("FrozenLake-v1", "FrozenLake-v1", seconds, 150)
    envpool_rows("Taxi-v4", "Taxi-v3", seconds, 150)  # v4 has the same rules by default


MEMORY_PROBE = """
import numpy as np, operant
def play(worlds):
    envs = operant.{maker}({name!r}, worlds, seed=0, threads=1)
    space = envs.single_action_space
    actions = np.zeros(worlds, np.int64)
    actions = dict.fromkeys(space, actions) if hasattr(space, "keys") else actions
    result = envs.reset()
    for _ in range(4):
        result = envs.step(actions)
play(1)
before = peak()
play(200_000)
print((peak() - before) / 200_000)
"""


def bytes_a_world(name: str) -> float:
    """All that a batch adds to the process's peak, with the results of two steps."""
    maker = "make_multi" if isinstance(make(name, 1), operant.MultiAgentVectorEnv) else "make"
    return probe(MEMORY_PROBE.format(maker=maker, name=name))[0]


@one_core()
def every_task(seconds: float) -> None:
    for name in IDS:
        rate = rates({0: random_play(name)}, seconds / 4)[0]
        row(f"`{name}`", readable(rate), result=f"{bytes_a_world(name):,.0f} bytes a world")


HEADLINE = DOOR_KEY, SPREAD, CONNECT_FOUR, "FrozenLake-v1", "Taxi-v4"
WORKLOADS = [*map(batch, HEADLINE), cost(f"`{DOOR_KEY}`, peak memory", lambda: bytes_a_world(DOOR_KEY), "bytes")]

if __name__ == "__main__":
    main(__doc__, minigrid, mpe, board, toy_text, every_task)
