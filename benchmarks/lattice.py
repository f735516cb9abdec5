"""Lattice worlds beside murk 0.2.0, in cell updates a second. Run it on a quiet machine.

murk needs Python 3.12. If it is installed in another Python than this, name that one in MURK_PYTHON.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from report import main, ratio_row, row

import operant
from operant import BatchedEngine
from operant.cli._timing import Runner, looped, rates, readable, stepping
from operant.lattice import Field, Hex2D, Lattice, ScalarDiffusion, SetField, SetFields, Space, Square4

PEER_PYTHON = os.environ.get("MURK_PYTHON", sys.executable)
TASKS = "HeatSeeker-v0", "CrystalNav-v0", "LayeredHex-v0", "HexPursuit-v0"


def room(space: Space) -> Lattice:
    return Lattice(space, [Field("heat")], [ScalarDiffusion("heat", "heat", 0.1, sources=[(0, 10.0)])], dt=1.0)


def batch(lattice: Lattice, worlds: int, threads: int = 1) -> tuple[BatchedEngine, Any, Any]:
    engine = BatchedEngine.from_env(lattice, worlds, seed=0, obs_spec=operant.ObsSpec(["heat"]), threads=threads)
    shape = worlds, engine.obs_output_len
    return engine, np.empty(shape, np.float32), np.empty(shape, np.uint8)


def ours(space: Space, worlds: int, commands: Any = None, threads: int = 1) -> Runner:
    engine, output, mask = batch(room(space), worlds, threads)
    return stepping(lambda given: engine.step_and_observe(given, output, mask), [commands], output.size)


@contextlib.contextmanager
def murk(space: Space, worlds: int, with_commands: bool) -> Iterator[Runner | None]:
    if subprocess.run([PEER_PYTHON, "-c", "import murk"], capture_output=True).returncode:
        yield None
        return
    command = [PEER_PYTHON, "-I", str(Path(__file__).with_name("lattice_peer.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def run(seconds: float) -> tuple[int, float]:
            case = [type(space).__name__, space.sizes[0], worlds, with_commands, seconds]
            print(json.dumps(case), file=peer.stdin, flush=True)
            calls, elapsed = json.loads(peer.stdout.readline())
            return calls * worlds * space.cell_count, elapsed

        yield run


def beside_murk(space: Space, worlds: int, target: float, seconds: float, forms: dict[str, Any] | None = None) -> None:
    """A row for each form of commands."""
    runners = {form: ours(space, worlds, commands) for form, commands in (forms or {"": [[]] * worlds}).items()}
    with murk(space, worlds, forms is not None) as peer:
        rate = rates(runners | ({"peer": peer} if peer else {}), seconds, rounds=9)
    for form in runners:
        case = f"`{type(space).__name__}`, {space.sizes[0]}×{space.sizes[1]} × {worlds:,} worlds{form}, one thread"
        if peer:
            ratio_row(case, rate[form], rate["peer"], "murk", target)
        else:
            row(case, readable(rate[form]), "murk is not installed", "", f"{target:g}×")


def diffusion(seconds: float) -> None:
    for space, worlds, target in (Square4(16, 16), 1024, 50), (Square4(64, 64), 64, 50), (Hex2D(16, 16), 1024, 100):
        beside_murk(space, worlds, target, seconds)


def commands(seconds: float) -> None:
    coords = [(i % 16, 3) for i in range(1024)]
    forms = {
        ", a `SetField` each": [[SetField("heat", coord, 5.0)] for coord in coords],
        ", one `SetFields`": SetFields("heat", coords, 5.0),
    }
    beside_murk(Square4(16, 16), 1024, 40, seconds, forms)


def subnormals(seconds: float) -> None:
    """In 200 ticks a field falls by nine powers of ten: from 1, or through all the subnormal numbers."""

    def decaying(start: float) -> Runner:
        stages = [ScalarDiffusion("heat", "heat", 0.1, decay=0.1)]
        lattice = replace(room(Square4(16, 16)), fields=[Field("heat", initial=start)], propagators=stages)
        engine, output, mask = batch(lattice, 1024)

        def play() -> None:
            engine.reset_all(0)
            for _ in range(200):
                engine.step_and_observe(None, output, mask)

        return looped(play, 200 * output.size)

    rate = rates({start: decaying(start) for start in (1e-36, 1.0)}, seconds, rounds=9)
    ratio_row("A field decaying towards zero", rate[1e-36], rate[1.0], "ordinary values", 0.95)


def threads(seconds: float) -> None:
    for space, worlds in (Square4(16, 16), 1024), (Square4(64, 64), 64):
        rate = rates({count: ours(space, worlds, threads=count) for count in (1, 2)}, seconds, rounds=9)
        case = f"`Square4`, {space.rows}×{space.cols} × {worlds:,} worlds, two threads"
        ratio_row(case, rate[2], rate[1], "one thread", 1.5)


MEMORY_PROBE = """
import os, sys, numpy as np
from lattice import Square4, batch, room
rows, cols, worlds = map(int, sys.argv[1:])
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
output, mask = np.ones(rows * cols * worlds, np.float32), np.ones(rows * cols * worlds, np.uint8)
batch(room(Square4(20, 20)), 2)[0].step_all(None)  # so that the code is loaded
before = resident()
engine = batch(room(Square4(rows, cols)), worlds)[0]
for _ in range(10):
    result = engine.step_and_observe(None, output, mask)
print(resident() - before)
"""


def resident_share(space: Square4, worlds: int) -> float:
    """The resident memory of an engine over the bytes of its fields, in a fresh process. It needs Linux."""
    command = [sys.executable, "-c", MEMORY_PROBE, *map(str, (*space.sizes, worlds))]
    return int(subprocess.check_output(command, cwd=Path(__file__).parent)) / (4 * space.cell_count * worlds)


def memory(seconds: float) -> None:
    for space, worlds in [(Square4(16, 16), 1024), (Square4(64, 64), 64)] if sys.platform == "linux" else []:
        share = resident_share(space, worlds)
        case = f"Memory, {space.rows}×{space.cols} × {worlds:,} worlds"
        each = f"{share * space.cell_count / 256:.1f} KiB a world"
        row(case, each, f"{space.cell_count / 256:g} KiB (its fields)", f"{share:.2f}×", "at most 2.5×", share <= 2.5)


def scaling(seconds: float) -> None:
    """Time and memory over those of the first case. In proportion, each is 10×."""
    cases = {"": (Square4(16, 16), 1024), "cells": (Square4(40, 64), 1024), "worlds": (Square4(16, 16), 10_240)}
    rate = rates({name: ours(*case) for name, case in cases.items()}, seconds)
    shares = {name: resident_share(*case) for name, case in cases.items()} if sys.platform == "linux" else {}
    for name in "cells", "worlds":
        result = f"{10 * rate[''] / rate[name]:.1f}× the time"
        result += f", {10 * shares[name] / shares['']:.1f}× the memory" if shares else ""
        row(f"Ten times the {name}", readable(rate[name]), f"{readable(rate[''])} (16×16 × 1,024)", result, "about 10×")


def tasks(seconds: float) -> None:
    """Steps of a world a second, under random actions, with observations and same-step resets."""
    for task in TASKS:
        envs = operant.make_multi(task, 1024, seed=0, threads=1)
        envs.reset()
        envs.action_space.seed(0)
        runner = stepping(envs.step, [envs.action_space.sample() for _ in range(16)], 1024)
        row(f"`{task}`, 1,024 worlds, one thread", f"{readable(rates({0: runner}, seconds)[0])} steps", "", "")


if __name__ == "__main__":
    main(__doc__, diffusion, commands, subnormals, threads, memory, scaling, tasks)
