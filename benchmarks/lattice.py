"""Lattice worlds beside murk 0.2.0, in cell updates a second. Run it on a quiet machine.

murk needs Python 3.12. If it is installed in another Python than this, name that one in MURK_PYTHON. The two libraries
take turns on the same single core. Both compute in float32, and write the whole field and its mask to given buffers.

The tasks are timed beside the release, commit c96ed09. Name a Python that has it, built for the same instruction set,
in OPERANT_RELEASE_PYTHON.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from report import main, ratio_row, readable, relative_row, row, times, unmeasured_row, vector_instructions
from timing import Runner, has_module, looped, one_core, rates, remote, stepping, warmed
from workload import Workload, cost, probe, random_actions, random_play, threads_name

import operant
from operant import BatchedEngine
from operant.lattice import Field, Hex2D, Lattice, ScalarDiffusion, SetField, SetFields, Space, Square4

PEER_PYTHON = os.environ.get("MURK_PYTHON") or sys.executable
RELEASE_PYTHON = os.environ.get("OPERANT_RELEASE_PYTHON")
SMALL, LARGE, HEXAGONS = (Square4(16, 16), 1024), (Square4(64, 64), 64), (Hex2D(16, 16), 1024)
TEN_TIMES = {"cells": (Square4(40, 64), 1024), "worlds": (Square4(16, 16), 10_240)}  # those of SMALL
IN_PROPORTION = 11  # the most that ten times the size may cost


def room(space: Space) -> Lattice:
    return Lattice(space, [Field("heat")], [ScalarDiffusion("heat", "heat", 0.1, sources=[(0, 10.0)])], dt=1.0)


def batch(lattice: Lattice, worlds: int, threads: int = 1) -> tuple[BatchedEngine, Any, Any]:
    engine = BatchedEngine.from_env(lattice, worlds, seed=0, obs_spec=operant.ObsSpec(["heat"]), threads=threads)
    shape = worlds, engine.obs_output_len
    return engine, np.empty(shape, np.float32), np.empty(shape, np.uint8)


def size_name(space: Space, worlds: int) -> str:
    return f"`{type(space).__name__}`, {space.sizes[0]}×{space.sizes[1]} × {worlds:,} worlds"


def diffusing(space: Space, worlds: int, commands: Any = None, form: str = "", threads: int = 1) -> Workload:
    def build() -> Runner:
        engine, output, mask = batch(room(space), worlds, threads)
        return stepping(lambda given: engine.step_and_observe(given, output, mask), [commands], output.size)

    return Workload(f"{size_name(space, worlds)}{form}, {threads_name(threads)}", build, one_core=threads == 1)


@one_core()
def beside_murk(
    workloads: Sequence[Workload], space: Space, worlds: int, with_commands: bool, target: float, seconds: float
) -> None:
    runners = {ours.name: ours.build() for ours in workloads}
    with contextlib.ExitStack() as peer:
        if has_module(PEER_PYTHON, "murk"):
            case = type(space).__name__, space.sizes[0], worlds, with_commands
            runners["murk"] = peer.enter_context(remote(PEER_PYTHON, "lattice_peer.py", *case))
        rate = rates(runners, seconds, rounds=9)
    for ours in workloads:
        ratio_row(f"{ours.name}, {vector_instructions()}", rate[ours.name], rate.get("murk"), "murk", target)


def idle(space: Space, worlds: int) -> Workload:
    """With an empty list of commands for each world, which murk needs."""
    return diffusing(space, worlds, [[]] * worlds)


def diffusion(seconds: float) -> None:
    for size, target in (SMALL, 50), (LARGE, 50), (HEXAGONS, 100):
        beside_murk([idle(*size)], *size, False, target, seconds)


CELLS = [(i % 16, 3) for i in range(1024)]
COMMANDED = [
    diffusing(*SMALL, [[SetField("heat", cell, 5.0)] for cell in CELLS], ", a `SetField` each"),
    diffusing(*SMALL, SetFields("heat", CELLS, 5.0), ", one `SetFields`"),
]


def commands(seconds: float) -> None:
    beside_murk(COMMANDED, *SMALL, True, 40, seconds)


def decaying(start: float) -> Runner:
    """In 200 ticks a field falls by nine powers of ten: from 1, or through all the subnormal numbers."""
    stages = [ScalarDiffusion("heat", "heat", 0.1, decay=0.1)]
    lattice = replace(room(Square4(16, 16)), fields=[Field("heat", initial=start)], propagators=stages)
    engine, output, mask = batch(lattice, 1024)

    def play() -> None:
        engine.reset_all(0)
        for _ in range(200):
            engine.step_and_observe(None, output, mask)

    return looped(play, 200 * output.size)


SUBNORMAL = Workload("A field decaying towards zero", lambda: decaying(1e-36))


@one_core()
def subnormals(seconds: float) -> None:
    rate = rates({"subnormal": SUBNORMAL.build(), "ordinary": decaying(1.0)}, seconds, rounds=9)
    relative_row(SUBNORMAL.name, rate["subnormal"] / rate["ordinary"], "Ordinary values", 0.95)


def threads(seconds: float) -> None:
    for size in SMALL, LARGE:
        one, two = diffusing(*size), diffusing(*size, threads=2)
        rate = rates({1: one.build(), 2: two.build()}, seconds, rounds=9)
        relative_row(two.name, rate[2] / rate[1], "One thread", 1.5)


MEMORY_PROBE = """
import os, numpy as np
sys.path.insert(0, {folder!r})
from lattice import Square4, batch, room
rows, cols, worlds = {size}
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
output, mask = np.ones(rows * cols * worlds, np.float32), np.ones(rows * cols * worlds, np.uint8)
batch(room(Square4(20, 20)), 2)[0].step_all(None)  # so that the code is loaded
before = resident()
engine = batch(room(Square4(rows, cols)), worlds)[0]
for _ in range(10):
    result = engine.step_and_observe(None, output, mask)
print(resident() - before)
"""
HAS_PROC = sys.platform == "linux"


def resident(space: Square4, worlds: int) -> float:
    """The resident bytes of an engine, in a fresh process."""
    return probe(MEMORY_PROBE.format(folder=str(Path(__file__).parent), size=(*space.sizes, worlds)))[0]


def memory_of(space: Square4, worlds: int) -> Workload:
    return cost(f"{size_name(space, worlds)}, memory", lambda: resident(space, worlds), "bytes")


def memory(seconds: float) -> None:
    for space, worlds in SMALL, LARGE:
        case, target = memory_of(space, worlds).name, "at most 2.5×"
        if not HAS_PROC:
            unmeasured_row(case, "It needs Linux", target)
            continue
        each, fields = resident(space, worlds) / worlds / 1024, 4 * space.cell_count / 1024
        beside = f"{fields:g} KiB (its fields)"
        row(case, f"{each:.1f} KiB a world", beside, f"{each / fields:.2f}×", target, each <= 2.5 * fields)


@one_core()
def scaling(seconds: float) -> None:
    rate = rates({name: diffusing(*size).build() for name, size in {"base": SMALL, **TEN_TIMES}.items()}, seconds)
    base, target = size_name(*SMALL), f"at most {IN_PROPORTION}×"
    for name, size in TEN_TIMES.items():
        growth = 10 * rate["base"] / rate[name]
        row(f"Ten times the {name}, time", "", base, f"{growth:.1f}×", target, growth <= IN_PROPORTION)
        if HAS_PROC:
            growth = resident(*size) / resident(*SMALL)
            row(f"Ten times the {name}, memory", "", base, f"{growth:.1f}×", target, growth <= IN_PROPORTION)
        else:
            unmeasured_row(f"Ten times the {name}, memory", "It needs Linux", target)


TASK_WORLDS = 1024
OVER_RELEASE, OVER_COPYING = 2, 1.5  # a task needs either: so many times the speed, or at most so many times the time


def playing(task: str) -> Runner:
    return random_play(operant.make_multi(task, TASK_WORLDS, threads=1))


def arrays_in(value: Any) -> list[np.ndarray]:
    if isinstance(value, dict | tuple):
        return [array for each in (value.values() if isinstance(value, dict) else value) for array in arrays_in(each)]
    return [value] if isinstance(value, np.ndarray) else []


def copying(task: str) -> Runner:
    """NumPy copies, in one piece, as many bytes as all the arrays that a step returns, each counted once.

    Those in ``info`` are among them, so the observation and the final observation both count.
    """
    envs = operant.make_multi(task, TASK_WORLDS, threads=1)
    envs.reset(seed=0)
    result = envs.step(random_actions(envs.single_action_space, TASK_WORLDS, count=1)[0])
    distinct = {id(array): array for array in arrays_in(result)}
    source = np.ones(sum(array.nbytes for array in distinct.values()), np.uint8)
    return looped(functools.partial(np.copyto, np.empty_like(source), source), TASK_WORLDS)


TASKS = {
    task: Workload(f"`{task}`, {TASK_WORLDS:,} worlds, one thread", functools.partial(playing, task))
    for task in ("HeatSeeker-v0", "CrystalNav-v0", "HexPursuit-v0", "LayeredHex-v0")
}


def beside_release(task: str, seconds: float) -> None:
    runners = {"ours": TASKS[task].build(), "copying": copying(task)}
    with contextlib.ExitStack() as peer:
        if RELEASE_PYTHON and has_module(RELEASE_PYTHON, "operant"):
            release = remote(RELEASE_PYTHON, "lattice_release_peer.py", task, TASK_WORLDS, operant.__file__)
            runners["release"] = peer.enter_context(release)
        rate = rates({name: warmed(runner) for name, runner in runners.items()}, seconds, rounds=9)
    case, ours = f"{TASKS[task].name}, {vector_instructions()}", f"{readable(rate['ours'])} steps"
    target = f"{OVER_RELEASE}× the release, or at most {OVER_COPYING}× the time of copying"
    over_copying = rate["copying"] / rate["ours"]
    beside, result = f"{readable(rate['copying'])} (copying its outputs)", f"{times(over_copying)} the time of copying"
    if "release" in rate:
        speedup = rate["ours"] / rate["release"]
        beside, result = f"{readable(rate['release'])} (the release); {beside}", f"{times(speedup)}; {result}"
        row(case, ours, beside, result, target, speedup >= OVER_RELEASE or over_copying <= OVER_COPYING)
    elif over_copying <= OVER_COPYING:
        row(case, ours, beside, result, target, True)
    else:
        unmeasured_row(case, f"The release is not installed; {result}", target, ours)


@one_core()
def tasks(seconds: float) -> None:
    """Steps of a world a second, under random actions, with observations and same-step resets.

    The copy is of every array that a step returns, each once: the observation and `info["final_obs"]` are two.
    """
    for task in "HeatSeeker-v0", "CrystalNav-v0", "HexPursuit-v0":
        beside_release(task, seconds)
    layered = TASKS["LayeredHex-v0"]
    row(layered.name, f"{readable(rates({0: layered.build()}, seconds)[0])} steps")


WORKLOADS = [
    *(idle(*size) for size in (SMALL, LARGE, HEXAGONS)),
    *COMMANDED,
    SUBNORMAL,
    *(diffusing(*size, threads=2) for size in (SMALL, LARGE)),
    *(diffusing(*size) for size in TEN_TIMES.values()),
    *TASKS.values(),
    *(memory_of(*size) for size in (SMALL, LARGE, *TEN_TIMES.values()) if HAS_PROC),
]

if __name__ == "__main__":
    main(__doc__, diffusion, commands, subnormals, threads, memory, scaling, tasks)
