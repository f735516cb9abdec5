"""A portable x86-64 build holds each compiled module twice, under one name. This makes ``import`` take the right one.

The AVX2 file has the usual name, and the other lies beside it, as in ``kernel.avx512.cpython-311-x86_64-linux-gnu.so``.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from types import ModuleType

VARIANTS = {"avx2": "x86-64-v3", "avx512": "x86-64-v4"}  # the name in OPERANT_ISA, and the compiler's

CPU_MODULE = "operant._cpu"  # plain C for the baseline target, since it must run on the very CPUs that the rest cannot
SHARED_MODULE = "operant._cyutility"  # memoryview support, compiled once for all modules


def variant_file(usual: str, isa: str) -> str:
    """The path of a module for another instruction set than the build's first."""
    folder, file = os.path.split(usual)
    module, _, suffix = file.partition(".")
    return os.path.join(folder, f"{module}.{isa}.{suffix}")


class VariantFinder:
    """An entry of ``sys.meta_path`` that loads Operant's compiled modules for one instruction set."""

    def __init__(self, isa: str) -> None:
        self.isa = isa

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith("operant.") or name == CPU_MODULE:
            return None
        usual = PathFinder.find_spec(name, path, target)
        if usual is None or not isinstance(usual.loader, ExtensionFileLoader):
            return None
        file = variant_file(usual.loader.path, self.isa)
        if not os.path.isfile(file):
            raise ImportError(f"{file} is missing from this build of Operant. Please install it again.", name=name)
        return spec_from_file_location(name, file, loader=ExtensionFileLoader(name, file))
