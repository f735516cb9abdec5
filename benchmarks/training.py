"""Adapters, emulation and time to a score beside Gymnasium, PufferLib and Stable-Baselines3.

A row whose library is not installed is marked as not measured. Run it on a quiet machine.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from classic import batch
from report import main, ratio_row, readable, relative_row, row, time_row, unmeasured_row
from scoring import SEEDS, Goal, Referee, time_to
from timing import Runner, installed, one_core, rates, stepping
from workload import Workload, cost, random_actions, random_play

import operant

N = 64  # Python environments

python_cartpole = functools.partial(gym.make, "CartPole-v1")


def load(module: str) -> Any:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # PufferLib leaves a link behind
        found = importlib.import_module(module)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
    return found


def lacks(library: str, case: str, target: str = "") -> bool:
    """Whether the library is missing, in which case the row is printed as not measured."""
    if not installed(library):
        unmeasured_row(case, f"{library} is not installed", target)
    return not installed(library)


def puffer_runner() -> Runner:
    load("pufferlib")
    env = operant.puffer_env("CartPole-v1", 4096, threads=1)
    env.reset()
    return stepping(env.step, random_actions(env.single_action_space, 4096), 4096)


PUFFER = Workload("`puffer_env`, 4,096 CartPoles", puffer_runner, needs="pufferlib")


@one_core()
def puffer(seconds: float) -> None:
    if not lacks("pufferlib", PUFFER.name, "0.8×"):
        rate = rates({"ours": PUFFER.build(), "native": batch("CartPole-v1", 4096, 1).build()}, seconds, rounds=15)
        relative_row(PUFFER.name, rate["ours"] / rate["native"], "`operant.make`", 0.8)


def bare_loop() -> Runner:
    """Steps and resets, and keeps no result."""
    envs = [python_cartpole() for _ in range(N)]
    for i, env in enumerate(envs):
        env.reset(seed=i)

    def step(actions: list[Any]) -> None:
        for env, action in zip(envs, actions, strict=True):
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return stepping(step, [list(batch) for batch in random_actions(envs[0].action_space, N)], N)


def emulating(mode: str) -> Workload:
    name = f"`emulate`, {N} of Gymnasium's CartPoles, {mode}"
    return Workload(name, lambda: random_play(operant.emulate([python_cartpole] * N, N, autoreset_mode=mode)))


EMULATING = {mode: emulating(mode) for mode in ("SameStep", "NextStep")}


@one_core()
def emulation(seconds: float) -> None:
    """Each mode meets its like, since next-step autoreset counts a reset as a step."""
    for mode, ours in EMULATING.items():
        peer = gym.vector.SyncVectorEnv([python_cartpole] * N, copy=False, autoreset_mode=mode)
        rate = rates({"ours": ours.build(), "peer": random_play(peer)}, seconds, rounds=15)
        ratio_row(ours.name, rate["ours"], rate["peer"], "`SyncVectorEnv`", 1)
    ours = EMULATING["SameStep"]
    rate = rates({"ours": ours.build(), "bare": bare_loop()}, seconds, rounds=15)
    extra = rate["bare"] / rate["ours"] - 1
    row(f"{ours.name}, overhead", "", "A bare loop", f"{extra:+.0%} time", "at most +20%", extra <= 0.2)


def halves_runner(envs: Any, ids_of: Callable[[], tuple[Any, ...]]) -> Runner:
    """Takes whichever half of the environments is ready, while the other half runs."""
    actions = random_actions(envs.single_action_space, N // 2)
    return stepping(lambda batch: envs.send(batch, *ids_of()), actions, N // 2)


def our_workers(halves: bool) -> tuple[Any, Runner]:
    envs = operant.emulate(python_cartpole, N, workers=2)
    if not halves:
        return envs, random_play(envs)
    envs.reset(seed=0)
    envs.send(np.zeros(N, int))
    return envs, halves_runner(envs, lambda: (envs.recv(N // 2)[-1]["env_id"],))


def gymnasium_workers() -> tuple[Any, Runner]:
    envs = gym.vector.AsyncVectorEnv([python_cartpole] * N, copy=False)
    return envs, random_play(envs)


def pufferlib_workers(count: int, batch_size: int) -> tuple[Any, Runner]:
    creator = functools.partial(load("pufferlib.emulation").GymnasiumPufferEnv, env_creator=python_cartpole)
    shape = {"num_envs": N, "num_workers": count, "batch_size": batch_size}
    envs = load("pufferlib.vector").make(creator, backend="Multiprocessing", overwork=True, **shape)
    if batch_size == N:
        envs.reset()
        return envs, stepping(envs.step, random_actions(envs.single_action_space, N), N)
    envs.async_reset()
    return envs, halves_runner(envs, lambda: envs.recv()[:0])


def rates_apart(setups: Mapping[str, Callable[[], tuple[Any, Runner]]], seconds: float) -> dict[str, float]:
    """As ``rates``, with one set of processes alive at a time, since PufferLib's spin while they wait."""
    found: dict[str, list[float]] = {name: [] for name in setups}
    for _ in range(3):
        for name, setup in setups.items():
            envs, runner = setup()
            with contextlib.closing(envs):
                found[name].append(rates({name: runner}, seconds / 3, rounds=3)[name])
    return {name: statistics.median(values) for name, values in found.items()}


WORKERS = Workload(f"`emulate`, {N} CartPoles, two workers", lambda: our_workers(False)[1], one_core=False)
HALVES = Workload(f"{WORKERS.name}, `send` and `recv`", lambda: our_workers(True)[1], one_core=False)


def workers(seconds: float) -> None:
    """PufferLib may use one worker, which is faster where its two and its parent have to share two cores."""
    setups = {"ours": lambda: our_workers(False), "halves": lambda: our_workers(True), "async": gymnasium_workers}
    peers = {f"workers {shape[0]}, batch {shape[1]}": shape for shape in ((1, N), (2, N), (2, N // 2))}
    if installed("pufferlib"):
        setups |= {name: functools.partial(pufferlib_workers, *shape) for name, shape in peers.items()}
    rate = rates_apart(setups, seconds)
    ratio_row(WORKERS.name, rate["ours"], rate["async"], f"`AsyncVectorEnv`, {N} workers", 3)
    row(HALVES.name, readable(rate["halves"]))
    case = f"{WORKERS.name}, the faster way"
    if not lacks("pufferlib", case, "1×"):
        best = max(peers, key=rate.__getitem__)
        ours = max(rate["ours"], rate["halves"])
        ratio_row(case, ours, rate[best], f"PufferLib's Multiprocessing: {best}", 1)


BALANCE = Goal("CartPole-v1", 475, hopeless=400)

# Environments and settings: a usual small batch, and the fastest of four wider ones that were tried.
SB3_SETUPS = {
    8: {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "learning_rate": 0.001, "gamma": 0.98, "gae_lambda": 0.8},
    64: {"n_steps": 32, "batch_size": 1024, "n_epochs": 8, "learning_rate": 0.01, "gae_lambda": 0.98},
}


def sb3_time(seed: int, num_envs: int) -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import DummyVecEnv

    class Stop(BaseCallback):
        def _on_rollout_start(self) -> None:
            referee.passes(lambda: self.act)

        def act(self, observations: Any) -> Any:
            return self.model.predict(observations, deterministic=True)[0]

        def _on_step(self) -> bool:
            return not referee.solved

    referee = Referee(BALANCE)
    envs = DummyVecEnv([python_cartpole] * num_envs)
    PPO("MlpPolicy", envs, seed=seed, device="cpu", **SB3_SETUPS[num_envs]).learn(300_000, Stop())
    return referee.seconds


def our_time() -> float:
    time_to(BALANCE, 0)  # imports what training needs
    return statistics.median(time_to(BALANCE, seed) for seed in SEEDS[:5])


SOLVE = cost("PPO to a mean return of 475 on CartPole, median of 5 seeds, one thread", our_time, "seconds")


@one_core()
def solve(seconds: float) -> None:
    """From building the environments to the first policy that passes. Imports are left out for both."""
    ours = our_time()
    if not installed("stable_baselines3"):
        unmeasured_row(SOLVE.name, "Stable-Baselines3 is not installed", "5×", f"{ours:.3g} s")
        return
    load("stable_baselines3")
    times = {n: statistics.median(sb3_time(seed, n) for seed in SEEDS[:5]) for n in SB3_SETUPS}
    best = min(times, key=times.__getitem__)
    time_row(SOLVE.name, ours, times[best], f"Stable-Baselines3, {best} environments", 5)


WORKLOADS = [PUFFER, *EMULATING.values(), WORKERS, HALVES, SOLVE]

if __name__ == "__main__":
    main(__doc__, puffer, emulation, workers, solve)
