"""Show how Operant was built, and what it runs on."""

from __future__ import annotations

import argparse
import contextlib
import platform
import re
from pathlib import Path

import operant
from operant._guard import TOOLCHAIN
from operant.cli._options import print_row
from operant.engine.internal import default_threads


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def cpu_name() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()


def run(arguments: argparse.Namespace) -> None:
    from importlib.metadata import version  # slow, and every command imports this module

    vectors = [name for name in ("AVX512F", "AVX2", "ARM_FEATURE_SVE") if name in TOOLCHAIN["instruction_sets"]]
    threads = f"up to {default_threads()} (OpenMP)" if TOOLCHAIN["openmp_flags"] else "1 (built without OpenMP)"
    for row in (
        ("Operant", f"{operant.__version__} in {Path(operant.__file__).parent}"),
        ("Python", f"{platform.python_version()}, NumPy {version('numpy')}, Gymnasium {version('gymnasium')}"),
        ("Compiler", TOOLCHAIN["compiler"]),
        ("Flags", " ".join(TOOLCHAIN["compile_flags"] + TOOLCHAIN["openmp_flags"])),
        ("Target", f"{TOOLCHAIN['march']} ({vectors[0] if vectors else 'baseline vectors'})"),
        ("Bounds checks", "on" if TOOLCHAIN["bounds_checks"] else "off"),
        ("CPU", cpu_name()),
        ("Threads", threads),
    ):
        print_row(row, (-13, 0))
