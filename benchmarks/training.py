"""Adapters, emulation and the PPO example beside Gymnasium, PufferLib and Stable-Baselines3.

A row whose library is not installed is marked as not measured. Run it on a quiet machine.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from classic import batch
from report import main, ratio_row, readable, relative_row, row, unmeasured_row
from timing import Runner, looped, one_core, rates, stepping
from workload import Workload, random_actions, random_play

import operant
from operant.orbital import OrbitalGymEnv, make_get_off_my_lawn
from operant.orbital.policies import LQRFeedback

# The example of the checkout that is being timed or, for an installed Operant, of this one.
sys.path += [str(Path(file).resolve().parent.parent / "examples") for file in (operant.__file__, __file__)]

N = 64  # Python environments
SEEDS = range(5)
SOLVED = 475

python_cartpole = functools.partial(gym.make, "CartPole-v1")


def installed(library: str) -> bool:
    return importlib.util.find_spec(library) is not None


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
    ratio_row(WORKERS.name, rate["ours"], rate["async"], "`AsyncVectorEnv`", 3)
    row(HALVES.name, readable(rate["halves"]))
    case = f"{WORKERS.name}, the faster way"
    if not lacks("pufferlib", case, "1×"):
        best = max(peers, key=rate.__getitem__)
        ours = max(rate["ours"], rate["halves"])
        ratio_row(case, ours, rate[best], f"PufferLib's Multiprocessing: {best}", 1)


class Referee:
    """A clock that stands still while the policy is scored, on 100 episodes with its actions sampled."""

    def __init__(self, ppo: Any) -> None:
        self.score = functools.partial(ppo.evaluate, operant.AgentRows("CartPole-v1", 100))
        self.seconds, self.solved, self.since = 0.0, False, time.perf_counter()

    def passes(self, policy: Callable[[Any], Any]) -> bool:
        self.seconds += time.perf_counter() - self.since
        self.solved = self.score(policy).item() >= SOLVED
        self.since = time.perf_counter()
        return self.solved

    @property
    def result(self) -> float:
        return self.seconds if self.solved else np.inf


def learner_of(ppo: Any, env: str, **changes: Any) -> Any:
    settings = ppo.Settings(**changes)
    return ppo.PPO(operant.AgentRows(env, settings.num_envs), settings)


def our_time(ppo: Any, seed: int) -> float:
    referee = Referee(ppo)
    learner = learner_of(ppo, "CartPole-v1", seed=seed)
    any(referee.passes(learner.agent.act) for _ in learner.train())
    return referee.result


# Environments and settings: a usual small batch, and the fastest of four wider ones that were tried.
SB3_SETUPS = {
    8: {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "learning_rate": 0.001, "gamma": 0.98, "gae_lambda": 0.8},
    64: {"n_steps": 32, "batch_size": 1024, "n_epochs": 8, "learning_rate": 0.01, "gae_lambda": 0.98},
}


def sb3_time(ppo: Any, seed: int, num_envs: int) -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import DummyVecEnv

    class Stop(BaseCallback):
        def _on_rollout_start(self) -> None:
            referee.passes(lambda observations: self.model.predict(observations)[0])

        def _on_step(self) -> bool:
            return not referee.solved

    referee = Referee(ppo)
    envs = DummyVecEnv([python_cartpole] * num_envs)
    PPO("MlpPolicy", envs, seed=seed, device="cpu", **SB3_SETUPS[num_envs]).learn(300_000, Stop())
    return referee.result


def solving() -> Runner:
    ppo = load("ppo")
    our_time(ppo, len(SEEDS))  # PyTorch imports much on first use
    return lambda seconds: (1, statistics.median(our_time(ppo, seed) for seed in SEEDS))


SOLVE = Workload(
    f"PPO to a mean return of {SOLVED} on CartPole, median of {len(SEEDS)} seeds",
    solving,
    one_core=False,
    needs="torch",
    unit="seconds",
)


def solve(seconds: float) -> None:
    """From building the environments to the first policy that passes. Imports are left out for both."""
    if lacks("torch", SOLVE.name, "5×"):
        return
    _, ours = SOLVE.build()(0)
    if not installed("stable_baselines3"):
        unmeasured_row(SOLVE.name, "Stable-Baselines3 is not installed", "5×", f"{ours:.2f} s")
        return
    times = {n: statistics.median(sb3_time(load("ppo"), seed, n) for seed in SEEDS) for n in SB3_SETUPS}
    best = min(times, key=times.__getitem__)
    peer, ratio = f"{times[best]:.2f} s (Stable-Baselines3, {best} environments)", times[best] / ours
    row(SOLVE.name, f"{ours:.2f} s", peer, f"{ratio:.3g}×", "5×", ratio >= 5)


def training_loop() -> Runner:
    learner = learner_of(load("ppo"), "CartPole-v1", steps=10**12)
    return looped(learner.train().__next__, learner.settings.horizon * learner.envs.num_rows)


LOOP = Workload("The PPO example's whole training loop on CartPole", training_loop, one_core=False, needs="torch")


def loop(seconds: float) -> None:
    if not lacks("torch", LOOP.name, "1 M"):
        rate = rates({0: LOOP.build()}, 2 * seconds)[0]
        row(LOOP.name, readable(rate), target="1 M", met=rate >= 1e6)


def transfer(seconds: float) -> None:
    case = "The CartPole policy's mean return, 200 episodes"
    if lacks("torch", case, "0.99×"):
        return
    ppo = load("ppo")
    learner = learner_of(ppo, "CartPole-v1")
    list(learner.train())
    ours, theirs = (
        ppo.evaluate(operant.AgentRows(env, 200), learner.agent.act).item() for env in ("CartPole-v1", python_cartpole)
    )
    row(case, f"{ours:.1f}", f"{theirs:.1f} (in Gymnasium's)", f"{theirs / ours:.3f}×", "0.99×", theirs >= 0.99 * ours)


def swing_up(observations: Any) -> Any:
    """Pump the pendulum's energy to that of standing upright, and near the top hold it there."""
    cosine, sine, speed = observations.T
    shortfall = 15 * (1 - cosine) - speed**2 / 2
    return np.where(cosine > 0.85, -10 * sine - 2 * speed, shortfall * np.copysign(1, speed)).clip(-2, 2)[:, None]


def regulator() -> Callable[[Any], Any]:
    commands = OrbitalGymEnv(make_get_off_my_lawn()).guard_command_cls
    policy = LQRFeedback(n_vehicles=1, command_cls=commands, n_opponents=1, max_dv_mps=0.5, dt=10, mean_motion=0.00108)
    return lambda observations: policy(None, observations)[0].dv[:, 0]


def shortest_path(observations: Any) -> Any:
    """To the source of heat, at (14, 14)."""
    rows, columns = divmod(observations[:, 256:].argmax(axis=1), 16)
    return np.select([rows > 14, rows < 14, columns > 14, columns < 14], [1, 2, 3, 4])


def returns(seconds: float) -> None:
    """Mean returns of 1,024 episodes. The policy's is the median of three seeds."""
    orbital = {"steps": 8_000_000, "num_envs": 512, "horizon": 32}
    for env, settings, name, script in (
        ("Pendulum-v1", {}, "energy pumping", swing_up),
        ("GetOffMyLawn-v0", orbital, "`LQRFeedback`", regulator()),
        ("HeatSeeker-v0", {}, "shortest path", shortest_path),
    ):
        case = f"PPO's mean return on {env}"
        if lacks("torch", case):
            continue
        ppo = load("ppo")
        score, scores = functools.partial(ppo.evaluate, operant.AgentRows(env, 1024)), []
        for seed in range(3):
            learner = learner_of(ppo, env, seed=seed, **settings)
            list(learner.train())
            scores.append(score(learner.agent.act).item())
        low, middle, high = sorted(scores)
        beside = f"{score().item():,.1f} (random), {score(script).item():,.1f} ({name})"
        row(case, f"{middle:,.1f}", beside, f"seeds: {low:,.1f} to {high:,.1f}")


WORKLOADS = [PUFFER, *EMULATING.values(), WORKERS, HALVES, SOLVE, LOOP]

if __name__ == "__main__":
    main(__doc__, puffer, emulation, workers, solve, loop, transfer, returns)
