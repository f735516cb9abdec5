"""Show how Operant was built, and what it runs on."""

from __future__ import annotations

import argparse
import contextlib
import os
import platform
import re
from pathlib import Path

import operant
from operant._guard import ISA, ISAS, TOOLCHAIN
from operant.cli._options import print_row
from operant.engine.internal import default_threads

_VECTORS = {"avx512": "AVX512F", "avx2": "AVX2", "neon": "NEON", "sve": "SVE"}


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def cpu_name() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()


def describe_isa() -> str:
    if len(ISAS) == 1:
        return f"{ISA}, the only one in this build"
    reason = "as OPERANT_ISA asks" if os.environ.get("OPERANT_ISA") else "the best for this CPU"
    return f"{ISA}, {reason}"


def run(arguments: argparse.Namespace) -> None:
    from importlib.metadata import version  # slow, and every command imports this module

    threads = f"up to {default_threads()} (OpenMP)" if TOOLCHAIN["openmp_flags"] else "1 (built without OpenMP)"
    for row in (
        ("Operant", f"{operant.__version__} in {Path(operant.__file__).parent}"),
        ("Python", f"{platform.python_version()}, NumPy {version('numpy')}, Gymnasium {version('gymnasium')}"),
        ("Compiler", TOOLCHAIN["compiler"]),
        ("Flags", " ".join(TOOLCHAIN["compile_flags"] + TOOLCHAIN["openmp_flags"])),
        ("Target", f"{TOOLCHAIN['march']} ({_VECTORS.get(ISA, 'baseline vectors')})"),
        ("ISA", describe_isa()),
        ("Bounds checks", "on" if TOOLCHAIN["bounds_checks"] else "off"),
        ("CPU", cpu_name()),
        ("Threads", threads),
    ):
        print_row(row, (-13, 0))
