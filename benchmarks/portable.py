"""Each variant of the portable wheel, beside a native build for the same instruction set.

OPERANT_WHEEL names the wheel. This checkout is the native build for its own instruction set. On a CPU with AVX-512,
OPERANT_AVX2_CHECKOUT names a second one, built in place with OPERANT_CFLAGS=-mno-avx512f.
"""

from __future__ import annotations

import os
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import standard
from against import MIN_PAIRS, THIS, Comparison, workers
from learning import TRAINING
from report import main, row, unmeasured_row, vector_instructions
from timing import one_core
from workload import Workload, random_play

import operant

TARGET = 0.9


def batch(env: str, worlds: int) -> Workload:
    return Workload(f"`{env}`, {worlds:,} worlds", lambda: random_play(operant.make(env, worlds, seed=0, threads=1)))


WORKLOADS = [
    batch("CartPole-v1", 64),
    *(batch(env, 4096) for env in ("CartPole-v1", "Acrobot-v1", "PursuitEvasion-v0")),
    batch("HeatSeeker-v0", 1024),
    *map(standard.batch, ("Taxi-v4", standard.DOOR_KEY, standard.SPREAD, standard.CONNECT_FOUR)),
    TRAINING,
]


def compare(title: str, isa: str, seconds: float, other_checkout: str | None = None) -> None:
    wheel, native = os.environ.get("OPERANT_WHEEL"), THIS if vector_instructions() == title else other_checkout
    if not wheel or not native:
        reason = f"There is no native build for {title}" if wheel else "OPERANT_WHEEL is not set"
        unmeasured_row(f"The wheel's {title} code", reason, f"{TARGET}×")
        return
    comparisons = [Comparison("portable", each.name, True, False, "", "steps") for each in WORKLOADS]
    # A native build for another instruction set refuses this setting.
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, OPERANT_ISA=isa), one_core():
        unpacked = Path(folder, "wheel").resolve()
        zipfile.ZipFile(wheel).extractall(unpacked)
        for _ in range(max(MIN_PAIRS, round(2 * seconds))):
            with workers([unpacked, Path(native).resolve()], "portable", Path(folder)) as pair:
                for each in comparisons:
                    each.measure(pair)
    for each in comparisons:
        speed = 1 / each.ratio
        result = f"{speed:.2f}× ± {speed * each.uncertainty:.2f}"
        row(f"{title}: {each.name}", "", "A native build", result, f"{TARGET}×", speed >= TARGET)


def avx512(seconds: float) -> None:
    compare("AVX-512", "avx512", seconds)


def avx2(seconds: float) -> None:
    compare("AVX2", "avx2", seconds, os.environ.get("OPERANT_AVX2_CHECKOUT"))


if __name__ == "__main__":
    main(__doc__, avx512, avx2)
