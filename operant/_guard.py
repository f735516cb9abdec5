"""Picks, on import, the build's code for this CPU, and refuses a build that does not fit this CPU or this Operant."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from operant._gil import keeping_the_gil
from operant._variants import VARIANTS, VariantFinder

try:
    with keeping_the_gil():
        from operant._cpu import architecture, feature_words, toolchain
except ModuleNotFoundError:
    raise ImportError(
        f"The Operant checkout in {os.path.dirname(os.path.dirname(__file__))} is not built for this Python. "
        "Run `pip install -e .` there, or start Python in another folder to use an installed copy."
    ) from None

# The widest vectors of a build, as OPERANT_ISA names them.
_ISA_OF_MACRO = {"AVX512F": "avx512", "AVX2": "avx2", "ARM_FEATURE_SVE": "sve"}
_ISA_OF_ARCHITECTURE = {"x86_64": "sse2", "aarch64": "neon"}

# Feature register -> {compiler macro: bit}, for what a compiler emits from ordinary code.
_FEATURE_BITS = {
    "1c": {"SSE3": 0, "SSSE3": 9, "FMA": 12, "SSE4_1": 19, "SSE4_2": 20, "MOVBE": 22, "POPCNT": 23,
           "AVX": 28, "F16C": 29},
    "7b": {"BMI": 3, "AVX2": 5, "BMI2": 8, "AVX512F": 16, "AVX512DQ": 17, "ADX": 19, "AVX512IFMA": 21,
           "AVX512PF": 26, "AVX512ER": 27, "AVX512CD": 28, "AVX512BW": 30, "AVX512VL": 31},
    "7c": {"AVX512VBMI": 1, "AVX512VBMI2": 6, "GFNI": 8, "AVX512VNNI": 11, "AVX512BITALG": 12,
           "AVX512VPOPCNTDQ": 14},
    "7d": {"AVX512FP16": 23},
    "7.1a": {"AVXVNNI": 4, "AVX512BF16": 5},
    "extended": {"LZCNT": 5, "SSE4A": 6, "XOP": 11, "FMA4": 16, "TBM": 21},
    "hwcap": {"ARM_FEATURE_CRC32": 7, "ARM_FEATURE_ATOMICS": 8, "ARM_FEATURE_QRDMX": 12, "ARM_FEATURE_COMPLEX": 14,
              "ARM_FEATURE_RCPC": 15, "ARM_FEATURE_SHA3": 17, "ARM_FEATURE_DOTPROD": 20, "ARM_FEATURE_SVE": 22},
    "hwcap2": {"ARM_FEATURE_SVE2": 1, "ARM_FEATURE_FRINT": 8, "ARM_FEATURE_MATMUL_INT8": 13},
}  # fmt: skip


def missing_instruction_sets(needed: Iterable[str], words: Mapping[str, int]) -> list[str]:
    """Those of ``needed`` that a CPU with these feature registers cannot execute."""
    missing = []
    for name in needed:
        # Wide registers are usable only if the operating system saves them.
        saved = 0xE6 if name.startswith("AVX512") else 0x06 if name.startswith("AVX") else 0
        for word, bits in _FEATURE_BITS.items():
            if name in bits and word in words:
                usable = words[word] >> bits[name] & 1 and words.get("xcr0", 0) & saved == saved
                if not usable:
                    missing.append(name)
    return missing


def check_extension(name: str, built: str) -> None:
    """Called by a researcher's module before any of its code runs. Built modules rely on this signature."""
    record = json.loads(built)
    remedy = "Please rebuild it against this Operant: `pip install --no-build-isolation --force-reinstall --no-deps .`"
    if changed := [path for path, digest in record["layouts"].items() if TOOLCHAIN["layouts"].get(path) != digest]:
        raise ImportError(
            f"{name} was compiled against another layout of Operant's .pxd files ({', '.join(changed)}). {remedy} "
            "in its checkout. If you edited Operant's own .pxd files, rebuild Operant.",
            name=name,
        )
    if missing := missing_instruction_sets(record["instruction_sets"], feature_words()):
        raise ImportError(
            f"{name} was built for another CPU: this one lacks {', '.join(missing)}. {remedy} in its checkout. "
            "If it was built here, take what asks for that out of OPERANT_MARCH, OPERANT_CFLAGS, CFLAGS or its flags.",
            name=name,
        )


def isa_of(variant: Mapping[str, Any]) -> str:
    for macro, isa in _ISA_OF_MACRO.items():
        if macro in variant["instruction_sets"]:
            return isa
    return _ISA_OF_ARCHITECTURE.get(architecture(), "baseline")


def choose_variant(
    variants: Sequence[Mapping[str, Any]], isas: Sequence[str], words: Mapping[str, int], wanted: str
) -> int:
    """The index of the variant that ``wanted`` names, or if that is empty, of the last one that this CPU can run."""
    missing = [missing_instruction_sets(variant["instruction_sets"], words) for variant in variants]
    usable = [index for index, lacked in enumerate(missing) if not lacked]
    if not usable:
        raise ImportError(
            f"This Operant was built for another CPU (OPERANT_MARCH={variants[0]['march']}): this one lacks "
            f"{', '.join(missing[0])}. Build it here with `pip install --force-reinstall --no-deps .` in a "
            "checkout. For a build that several machines share, set OPERANT_MARCH to the oldest of them, "
            "such as x86-64-v3, x86-64 or armv8-a, and ask for no more in OPERANT_CFLAGS or CFLAGS."
        )
    if not wanted:
        return usable[-1]
    name = wanted.strip().lower().replace("-", "")
    if name not in isas:
        raise ImportError(
            f"OPERANT_ISA must be unset, or name code that this build of Operant has ({' or '.join(isas)}), but is "
            f"{wanted!r}. On x86-64, a build with OPERANT_MARCH=portable has both avx2 and avx512."
        )
    index = isas.index(name)
    if index not in usable:
        raise ImportError(
            f"OPERANT_ISA is {wanted!r}, but this CPU lacks {', '.join(missing[index])}. "
            f"Unset it, or set it to {isas[usable[-1]]}."
        )
    return index


def _is_the_command() -> bool:
    """Whether this is ``operant`` or ``python -m operant``, which import the package before they can catch anything."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # until Python has found the module
        program = sys.orig_argv[-len(sys.argv)]
    return os.path.basename(program) == "operant"


_record = json.loads(toolchain())
_variants = _record.pop("variants")
ISAS = list(VARIANTS) if len(_variants) > 1 else [isa_of(_variants[0])]
try:
    _chosen = choose_variant(_variants, ISAS, feature_words(), os.environ.get("OPERANT_ISA", ""))
except ImportError as refusal:
    if not _is_the_command():
        raise
    print(f"operant: error: {refusal}", file=sys.stderr)
    sys.exit(2)
ISA = ISAS[_chosen]
TOOLCHAIN: dict[str, Any] = _variants[_chosen] | _record
if _chosen:
    sys.meta_path.insert(0, VariantFinder(ISA))
