"""`operant train` with no flags on the tasks that are hard to learn, and its policies in the real libraries.

Each row is kept in build/hard_tasks as it is made. If Stable-Baselines3 and minigrid are installed in another Python
than this, name that one in SB3_PYTHON. Run it on a quiet machine.
"""

from __future__ import annotations

import argparse
import copy
import functools
import importlib
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import page
from hard_tasks_peer import DOOR_KEY, GOAL, PROMISING, TIME_OUT
from report import HEADER, build_info, printed_rows, readable, row, summarize, times, unmeasured_row
from run import record
from scoring import EPISODES, SEEDS, Goal, Referee, played, returns
from timing import has_module

import operant

HERE = Path(__file__).resolve().parent
KEPT = HERE.parent / "build/hard_tasks"
PEER_PYTHON = os.environ.get("SB3_PYTHON") or sys.executable
FIVE_SEEDS = SEEDS[:5]

Row = dict[str, Any]  # the arguments of report.row


class NotInstalled(Exception):
    """Its arguments are the row's case and the library."""


def mean_return(model: Any, env: Any) -> list[float]:
    return [returns(model, env).mean()]


def win_rate(model: Any, env: Any) -> list[float]:
    return [played(model, env).success_rate]


def connect_four_wins(policy: Any, env: str) -> list[float]:
    """The share of games that its weaker side wins against random moves, and against a small search."""
    sides = "player_0", "player_1"
    opponents = operant.RandomModel(), operant.planning.MCTS(env, simulations=100, seed=0)

    def share(side: int, opponent: Any) -> float:
        return (returns({sides[side]: policy, sides[1 - side]: opponent}, env)[:, side] > 0).mean()

    return [min(share(0, opponent), share(1, opponent)) for opponent in opponents]


LINES = [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {0, 3, 6}, {1, 4, 7}, {2, 5, 8}, {0, 4, 8}, {2, 4, 6}]


@functools.cache
def minimax(mine: frozenset[int], theirs: frozenset[int]) -> dict[int, int]:
    """What each move in tic-tac-toe is worth to the player who makes it: 1, 0 or -1."""
    values = {}
    for move in set(range(9)) - mine - theirs:
        after = mine | {move}
        has_won = any(line <= after for line in LINES)
        values[move] = 1 if has_won else -max(minimax(theirs, after).values(), default=0)
    return values


def lost_lines(policy: Any, env: str) -> list[float]:
    """In how many of all the games that a perfect player can choose, from either side, the policy loses."""

    def losses(game: Any, side: str, mine: frozenset[int], theirs: frozenset[int]) -> int:
        if any(game.terminations.values()):
            return int(game.rewards[side] < 0)
        if game.agent_selection == side:
            seen = {key: value[None] for key, value in game.observe(side).items()}
            moves = policy(seen, agent=side if policy.agents else None).tolist()
        else:
            values = minimax(mine, theirs)
            moves = [move for move, value in values.items() if value == max(values.values())]
        total = 0
        for move in moves:
            branch = copy.deepcopy(game)
            branch.step(move)
            total += losses(branch, side, theirs, mine | {move})
        return total

    start = operant.aec_env(env)
    start.reset(seed=0)
    return [sum(losses(start, side, frozenset(), frozenset()) for side in start.possible_agents)]


def spread_of(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}}, from {min(values):{form}} to {max(values):{form}}"


@dataclass(frozen=True)
class Target:
    """``score`` gives some figures for a policy, each of which must reach its ``goal``."""

    name: str
    env: str
    goals: Sequence[float] | Callable[[], Sequence[float]]
    seconds: float | None
    form: str = ".3f"
    what: str = "mean return"
    score: Callable[[Any, Any], list[float]] = mean_return
    less_is_better: bool = False
    steps: int | None = None  # for a kernel's file, which has no preset

    def train(self, seed: int) -> tuple[int, float, float]:
        """The steps, the seconds of training, and those of the whole process."""
        shutil.rmtree(self.folder(seed), ignore_errors=True)
        self.folder(seed).parent.mkdir(parents=True, exist_ok=True)
        flags = ["--no-preset", "--steps", str(self.steps)] if self.steps else []
        command = ["-m", "operant", "train", self.env, "--seed", str(seed), "-o", str(self.folder(seed)), *flags]
        began = time.perf_counter()
        process = subprocess.run([sys.executable, "-P", *command], cwd=HERE, capture_output=True, text=True)
        whole = time.perf_counter() - began
        if process.returncode:
            raise RuntimeError(f"training on {self.env} failed:\n{process.stderr}")
        steps, seconds = re.search(r"for (\d+) steps in ([\d.]+) s", process.stdout.replace(",", "")).groups()
        return int(steps), float(seconds), whole

    def folder(self, seed: int) -> Path:
        return KEPT / self.name / str(seed)

    def policy(self, seed: int) -> Any:
        """That of the latest run."""
        path = self.folder(seed) / "policy.safetensors"
        if not path.exists():
            self.train(seed)
        return operant.Policy.load(path)

    def __call__(self) -> Row:
        env = operant.load_kernel(HERE / self.env) if self.steps else self.env  # so no run has to compile it
        steps, training, whole = zip(*map(self.train, FIVE_SEEDS), strict=True)
        scores = [self.score(self.policy(seed), env) for seed in FIVE_SEEDS]
        goals = self.goals() if callable(self.goals) else self.goals
        sign = -1 if self.less_is_better else 1
        good = [all(sign * x >= sign * goal for x, goal in zip(score, goals, strict=True)) for score in scores]
        passed = sum(ok and taken <= (self.seconds or math.inf) for ok, taken in zip(good, whole, strict=True))
        wanted = " and ".join(f"{goal:{self.form}}" for goal in goals)
        return {
            "case": f"`{self.env}`, {readable(steps[0])} steps: {self.what}",
            "ours": "; ".join(spread_of(column, self.form) for column in zip(*scores, strict=True)),
            "peer": f"{statistics.median(training):.1f} s of training, {statistics.median(whole):.1f} s in all",
            "result": f"{sum(good)} reach it, {passed} in time" if self.seconds else f"{passed} reach it",
            "target": wanted + (f" in {self.seconds:g} s" if self.seconds else "") + ", 4 seeds",
            "met": passed >= 4,
        }


def scripted_win_rate() -> list[float]:
    return win_rate(operant.orbital.scripted_guard("lady_bandit_guard"), "LadyBanditGuard-v1")


GUARD = "win rate, with the scripted guard's as the target"
BOARD = "wins against random play; against MCTS"
TARGETS = {
    target.name: target
    for target in (
        Target("door_key", DOOR_KEY, [GOAL], 10),
        Target("memory", "MiniGrid-MemoryS7-v0", [0.9], 60),
        Target("spread", "MPE-SimpleSpread-v4", [-14.5], 10, ".2f"),
        Target("guard", "LadyBanditGuard-v1", scripted_win_rate, 20, ".1%", GUARD, win_rate),
        Target("mountain_car", "MountainCar-v0", [-110], 10, ".1f"),
        Target("taxi", "operant/Taxi-v4", [7.5], 10, ".2f"),
        Target("tic_tac_toe", "TicTacToe-v3", [0], 10, "d", "lines lost to a perfect player", lost_lines, True),
        Target("connect_four", "ConnectFour-v3", [0.99, 0.501], 120, ".1%", BOARD, connect_four_wins),
        Target("door_key_port", "kernels/door_key.pyx", [0.9], None, steps=15_000_000),
        Target("spread_port", "kernels/spread.pyx", [-15], None, ".2f", steps=20_000_000),
    )
}


def real_minigrid(env: str) -> Any:
    from operant.minigrid import MissionIndex

    return MissionIndex(gym.make(f"minigrid:{env}"))


def real_mpe2(env: str) -> Any:
    return importlib.import_module("mpe2.simple_spread_v4").parallel_env()


def transfer(target: Target, library: str, make_real: Callable[[str], Any]) -> Row:
    case = f"`{target.env}` in the real {library}"
    if not has_module(sys.executable, library):
        raise NotInstalled(case, library)
    policy, envs = target.policy(FIVE_SEEDS[0]), (target.env, lambda: make_real(target.env))
    both = [returns(policy, env).reshape(EPISODES, -1).mean(axis=1) for env in envs]
    errors = [values.std(ddof=1) / math.sqrt(EPISODES) for values in both]
    ours, real = (f"{x.mean():{target.form}} ± {error:.1g}" for x, error in zip(both, errors, strict=True))
    gap = abs(both[0].mean() - both[1].mean()) / (math.hypot(*errors) or math.ulp(1))
    return {
        "case": case,
        "ours": ours,
        "peer": f"{real} ({library})",
        "result": f"{gap:.1f} standard errors apart",
        "target": "at most 3",
        "met": bool(gap <= 3),
    }


def our_time(seed: int) -> float:
    def passes(state: Any) -> bool:
        return state.metrics["mean_return"] >= PROMISING and referee.passes(lambda: state.policy)

    referee = Referee(Goal(DOOR_KEY, GOAL, hopeless=0.9))
    operant.train(DOOR_KEY, seed=seed, callback=passes)
    return referee.seconds


def sb3() -> Row:
    case = f"`{DOOR_KEY}` to a mean return of {GOAL}, two cores"
    for library in "stable_baselines3", "minigrid":
        if not has_module(PEER_PYTHON, library):
            raise NotInstalled(case, library)
    operant.train(DOOR_KEY, steps=1)  # imports what training needs
    ours = statistics.median(map(our_time, FIVE_SEEDS))
    command = [PEER_PYTHON, "-E", str(HERE / "hard_tasks_peer.py"), str(FIVE_SEEDS[0])]
    peer = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    bound, seconds = ("", peer["seconds"]) if peer["solved"] else ("over ", TIME_OUT)
    reached = f"{readable(peer['steps'])} steps, and a return of {peer['mean_return']:.2f} in training"
    return {
        "case": case,
        "ours": f"{ours:.3g} s" if math.isfinite(ours) else "never",
        "peer": f"{bound}{seconds:.3g} s (Stable-Baselines3: {reached})",
        "result": bound + times(seconds / ours) if math.isfinite(ours) else "",
    }


CASES: dict[str, Callable[[], Row]] = TARGETS | {
    "door_key_transfer": lambda: transfer(TARGETS["door_key"], "minigrid", real_minigrid),
    "memory_transfer": lambda: transfer(TARGETS["memory"], "minigrid", real_minigrid),
    "spread_transfer": lambda: transfer(TARGETS["spread"], "mpe2", real_mpe2),
    "sb3": sb3,
}


def show(name: str, *, again: bool) -> None:
    path = KEPT / f"{name}.json"
    try:
        if again or not path.exists():
            path.write_text(json.dumps(CASES[name]()), encoding="utf-8")
    except NotInstalled as lack:
        unmeasured_row(lack.args[0], f"{lack.args[1]} is not installed")
    else:
        row(**json.loads(path.read_text(encoding="utf-8")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--kept", action="store_true", help="show every row; measure only the named and the missing")
    parser.add_argument("--write", action="store_true", help="update results.md and docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; the choices are {', '.join(CASES)}")
    if arguments.write and arguments.cases and not arguments.kept:
        parser.error("--write needs every row, so add --kept")
    KEPT.mkdir(parents=True, exist_ok=True)
    print(build_info(), HEADER, sep="\n")
    for name in CASES if arguments.kept else arguments.cases or CASES:
        show(name, again=name in arguments.cases or not arguments.kept)
    status = summarize()
    if arguments.write:
        record("hard_tasks", [HEADER, *printed_rows()])
        page.main()
    sys.exit(status)


if __name__ == "__main__":
    main()
