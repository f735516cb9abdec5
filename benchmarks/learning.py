"""`operant.train`, `collect` and `run` with a `Policy`, beside OpenBLAS, RLtools and the first release's PPO example.

If RLtools is installed in another Python than this, name that one in RLTOOLS_PYTHON. It needs a C++ compiler and
OpenBLAS. The example is read from Git's history, and needs PyTorch. Run it on a quiet machine.
"""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from endurance import growth_row, usage
from learning_peer import SETUPS
from report import main, ratio_row, readable, relative_row, row, time_row, unmeasured_row
from scoring import EPISODES, SEEDS, Goal, returns, time_to
from timing import FIRST_RELEASE, Runner, has_module, looped, one_core, rates, remote, repeated
from workload import Workload, cost, probe

import operant

ROOT = Path(__file__).resolve().parent.parent
PEER_PYTHON = os.environ.get("RLTOOLS_PYTHON") or sys.executable

HIDDEN = 64, 64
SHAPE = {"num_envs": 1024, "horizon": 16, "minibatch": 2048, "epochs": 1}
ENDLESS = 10**12  # steps


@functools.cache
def example_source() -> str:
    """The first release's example, which does everything but the physics in PyTorch."""
    return subprocess.run(
        ["git", "show", f"{FIRST_RELEASE}:examples/ppo.py"], cwd=ROOT, capture_output=True, text=True
    ).stdout


def why_no_example() -> str:
    if not example_source():
        return f"commit {FIRST_RELEASE} is not in this checkout"
    missing = [name for name in ("torch", "matplotlib") if not has_module(sys.executable, name)]
    return f"{missing[0]} is not installed" if missing else ""


def example_runner() -> Runner:
    ppo = sys.modules["released_ppo"] = ModuleType("released_ppo")
    exec(example_source(), vars(ppo))
    ppo.torch.set_num_threads(1)
    settings = ppo.Settings(steps=ENDLESS, hidden=HIDDEN[0], **SHAPE)
    learner = ppo.PPO(operant.AgentRows("CartPole-v1", settings.num_envs), settings)
    return looped(learner.train().__next__, settings.horizon * settings.num_envs)


def new_policy(env: str, hidden: tuple[int, ...] = HIDDEN) -> Any:
    envs = operant.make(env, 1)
    return operant.Policy(envs.single_observation_space, envs.single_action_space, hidden)


def ceiling_row(case: str, rate: float, flops: float, per_weight: int, target: float) -> None:
    parameters = new_policy("CartPole-v1").parameters
    weights = sum(array.size for name, array in parameters.items() if name.endswith(".weight"))
    ceiling = flops / (per_weight * weights)
    beside = f"{readable(ceiling)} (the ceiling: {flops / 1e9:.0f} GFLOP/s, {per_weight} FLOP a weight)"
    row(case, readable(rate), beside, f"{rate / ceiling:.1%}", f"{target:.0%}", rate >= target * ceiling)


def training_runner(threads: int) -> Runner:
    """Each turn is a new run, timed from the end of its first update."""

    def run(seconds: float) -> tuple[int, float]:
        marks: list[tuple[int, float]] = []

        def has_run_enough(state: Any) -> bool:
            marks.append((state.steps, time.perf_counter()))
            return marks[-1][1] - marks[0][1] > seconds

        operant.train("CartPole-v1", steps=ENDLESS, threads=threads, callback=has_run_enough, hidden=HIDDEN, **SHAPE)
        return marks[-1][0] - marks[0][0], marks[-1][1] - marks[0][1]

    return run


TRAINING = Workload("Training CartPole, 2 × 64, one epoch, one thread", lambda: training_runner(1))
THREADED = Workload("Training CartPole, 2 × 64, one epoch, two threads", lambda: training_runner(2), one_core=False)


@one_core()
def speed(seconds: float) -> None:
    with remote(sys.executable, "ceiling_peer.py") as ceiling:
        runners = {"ours": TRAINING.build(), "ceiling": ceiling}
        if not why_no_example():
            runners["example"] = example_runner()
        rate = rates(runners, seconds, rounds=15)
    ceiling_row(TRAINING.name, rate["ours"], rate["ceiling"], 8, 0.75)
    case = f"{TRAINING.name}, beside PyTorch"
    if "example" in rate:
        ratio_row(case, rate["ours"], rate["example"], "the PyTorch example of 0.1.0", 3.5)
    else:
        unmeasured_row(case, why_no_example(), "3.5×")


def threads(seconds: float) -> None:
    rate = rates({1: TRAINING.build(), 2: THREADED.build()}, 2 * seconds, rounds=11)
    relative_row(THREADED.name, rate[2] / rate[1], "One thread", 1.5)


def collecting() -> Runner:
    worlds, steps = 1024, 64
    envs, policy = operant.make("CartPole-v1", worlds, seed=0, threads=1), new_policy("CartPole-v1")
    envs.reset()
    return looped(lambda: operant.collect(envs, policy, steps), worlds * steps)


def whole_runs(policy: Any, episodes: int) -> Runner:
    """Building the worlds and the result is timed too."""
    options = operant.RunOptions(episodes=episodes)
    return repeated(lambda: operant.run(policy, "CartPole-v1", options, threads=1, progress=False).total_steps)


ACTING = [
    Workload("`collect`, CartPole, 2 × 64, 1,024 worlds, 64 steps, one thread", collecting),
    Workload(
        "`run`, CartPole, 2 × 64, 4,096 long episodes of a trained policy, one thread",
        lambda: whole_runs(operant.train("CartPole-v1", hidden=HIDDEN).policy, 4096),
    ),
    Workload(
        "`run`, CartPole, 2 × 64, 300,000 short episodes of a new policy, one thread",
        lambda: whole_runs(new_policy("CartPole-v1"), 300_000),
    ),
]


@one_core()
def acting(seconds: float) -> None:
    with remote(sys.executable, "ceiling_peer.py") as ceiling:
        rate = rates({ours.name: ours.build() for ours in ACTING} | {"ceiling": ceiling}, seconds, rounds=15)
    for ours in ACTING:
        ceiling_row(ours.name, rate[ours.name], rate["ceiling"], 2, 0.7)


SWING_UP = Goal("Pendulum-v1", -165, hopeless=-250)


def rltools_policy(update: dict[str, Any]) -> Any:
    """RLtools' network as a ``Policy``, so that the same code scores both. Its actions are half the torque."""
    mean, precision, *layers = map(np.array, update["arrays"])
    policy = new_policy(SWING_UP.env, (len(layers[1]), len(layers[3])))
    names = [f"{layer}.{part}" for layer in ("layers.0", "layers.1", "action") for part in ("weight", "bias")]
    for name, values in zip(names, layers, strict=False):
        policy.parameters[name] = values.reshape(policy.parameters[name].shape)
    policy.statistics["input_mean"], policy.statistics["input_deviation"] = mean, 1 / precision
    policy.statistics["action_centre"], policy.statistics["action_scale"] = np.zeros(1), np.full(1, 2.0)
    theirs = 2 * np.clip(update["actions"], -1, 1)
    np.testing.assert_allclose(policy(np.array(update["observations"], np.float32)), theirs, atol=1e-3)
    return policy


def rltools_time(setup: str, seed: int) -> tuple[float, bool]:
    """The seconds until it meets the goal or runs out of steps, and whether it met it."""
    command = [PEER_PYTHON, "-E", str(ROOT / "benchmarks/learning_peer.py"), setup, str(seed)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        for line in peer.stdout:
            update = json.loads(line)
            if SWING_UP.is_met(rltools_policy(update)):
                return update["seconds"], True
            print(file=peer.stdin, flush=True)
    if peer.returncode:
        raise RuntimeError(f"RLtools failed with its {setup} settings")
    return update["seconds"], False


PENDULUM = cost(
    f"Pendulum to a mean return of −165, median of {len(SEEDS)} seeds, one thread",
    lambda: statistics.median(time_to(SWING_UP, seed) for seed in SEEDS),
    "seconds",
)


@one_core()
def pendulum(seconds: float) -> None:
    time_to(SWING_UP, 0)  # imports what training needs
    if not has_module(PEER_PYTHON, "rltools"):
        unmeasured_row(PENDULUM.name, "RLtools is not installed", "5×", f"{PENDULUM.build()(0)[1]:.3g} s")
        return
    ours, theirs = [], {setup: [] for setup in SETUPS}
    for seed in SEEDS:
        ours.append(time_to(SWING_UP, seed))
        for setup, runs in theirs.items():
            runs.append(rltools_time(setup, seed))
    for setup, runs in theirs.items():
        taken, met = zip(*runs, strict=True)
        peer = f"RLtools, {setup} settings; {sum(met)} seeds get there"
        case = f"{PENDULUM.name}, beside {setup} settings"
        time_row(case, statistics.median(ours), statistics.median(taken), peer, 5)


def process_time(*arguments: str, source: str = "") -> float:
    """Of Python with these arguments, in a new folder where ppo.py holds ``source``."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ppo.py").write_text(source, encoding="utf-8")
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began


def command_time() -> float:
    return process_time("-m", "operant", "train", "CartPole-v1")


COMMAND = cost("`operant train CartPole-v1`, the whole process", command_time, "seconds")


def command(seconds: float) -> None:
    if reason := why_no_example():
        unmeasured_row(COMMAND.name, reason, "5×", f"{statistics.median(command_time() for _ in range(3)):.3g} s")
        return
    rounds = [(command_time(), process_time("ppo.py", source=example_source())) for _ in range(3)]
    ours, example = map(statistics.median, zip(*rounds, strict=True))
    time_row(COMMAND.name, ours, example, "`python examples/ppo.py` of 0.1.0", 5)


SCORES = {"CartPole-v1": 475, "Pendulum-v1": -165, "Acrobot-v1": -90, "HeatSeeker-v0": 88, "GetOffMyLawn-v0": 950}


def scores(seconds: float) -> None:
    for env, goal in SCORES.items():
        results = [operant.train(env, seed=seed) for seed in SEEDS]
        means = [returns(result.policy, env).mean() for result in results]
        passed = sum(mean >= goal for mean in means)
        taken = statistics.median(result.seconds for result in results)
        row(
            f"{env}, {len(SEEDS)} seeds of {readable(results[0].steps)} steps and {taken:.2g} s",
            f"{statistics.median(means):,.1f}, from {min(means):,.1f} to {max(means):,.1f}",
            f"{returns(operant.RandomModel, env).mean():,.1f} (random)",
            f"{passed} reach {goal}",
            "9 seeds",
            passed >= 9,
        )


@contextlib.contextmanager
def kernel_files() -> Iterator[dict[str, Path]]:
    examples = [
        path for path in sorted((ROOT / "examples").rglob("*.pyx")) if "(Kernel):" in path.read_text(encoding="utf-8")
    ]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "operant", "new", "maze"], cwd=folder, check=True, capture_output=True)
        files = {"The `operant new` template": Path(folder, "maze.pyx")}
        yield files | {f"`{path.relative_to(ROOT)}`": path for path in examples}


def against_random(model: Any, kernel: Any) -> Any:
    """The returns of the first agent, while any others play at random."""
    first, *others = operant.AgentRows(kernel, 1).agents
    if not others:
        return returns(model, kernel)
    return returns({first: model} | dict.fromkeys(others, operant.RandomModel), kernel)[:, 0]


def stop_after(seconds: float) -> Callable[[Any], bool]:
    deadline = time.perf_counter() + seconds
    return lambda state: time.perf_counter() >= deadline


def defaults(seconds: float) -> None:
    with kernel_files() as files:
        for name, path in files.items():
            kernel = operant.load_kernel(path)
            results = [operant.train(kernel, seed=seed, preset=False, callback=stop_after(10)) for seed in SEEDS[:3]]
            worst = min((against_random(result.policy, kernel) for result in results), key=np.mean)
            random = against_random(operant.RandomModel, kernel)
            lead = (worst.mean() - random.mean()) / math.sqrt((worst.var() + random.var()) / EPISODES)
            case = f"{name}, no preset, the worst of 3 seeds, in {max(result.seconds for result in results):.2g} s"
            beside = f"{random.mean():,.4g} (random)"
            row(case, f"{worst.mean():,.4g}", beside, f"{lead:+,.0f} standard errors", "+10", lead >= 10)


PEAK = """
import operant
def peak_after(horizon):
    operant.train("CartPole-v1", steps=3 * 4096 * horizon, num_envs=4096, horizon=horizon, hidden=(8,), epochs=1)
    return peak()
print(peak_after(1), peak_after({horizon}))
"""


def bytes_per_step(horizon: int) -> float:
    base, peak = probe(PEAK.format(horizon=horizon))
    return (peak - base) / (4096 * (horizon - 1))


MEMORY = cost("Training on rollouts of two million steps, peak memory", lambda: bytes_per_step(512), "bytes")


def memory(seconds: float) -> None:
    small, large = bytes_per_step(128), bytes_per_step(512)
    beside = f"{small:.0f} bytes a step (half a million)"
    row(MEMORY.name, f"{large:.0f} bytes a step", beside, f"{large / small:.2f}×", "at most 1.1×", large <= 1.1 * small)


def billion(seconds: float) -> None:
    steps, before = 10**9, []

    def watch(state: Any) -> None:
        if not before and state.steps >= steps // 100:
            before.append(usage())
        if state.steps >= steps:
            growth_row("Training for a billion CartPole steps, one layer of 8", before[0])

    shape = {"num_envs": 1024, "horizon": 64, "minibatch": 8192, "epochs": 1}
    operant.train("CartPole-v1", steps=steps, threads=2, callback=watch, hidden=(8,), **shape)


WORKLOADS = [TRAINING, THREADED, *ACTING, PENDULUM, COMMAND, MEMORY]

if __name__ == "__main__":
    main(__doc__, speed, threads, acting, pendulum, command, scores, defaults, memory, billion)
