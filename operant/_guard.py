"""Refuses, on import, a checkout that is not built, or a build that does not fit this CPU or this Operant."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

try:
    from operant._cpu import feature_words, toolchain
except ModuleNotFoundError:
    raise ImportError(
        f"The Operant checkout in {Path(__file__).parent.parent} is not built for this Python. "
        "Run `pip install -e .` there, or start Python in another folder to use an installed copy."
    ) from None

TOOLCHAIN: dict[str, Any] = json.loads(toolchain())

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
    "hwcap": {"ARM_FEATURE_ATOMICS": 8, "ARM_FEATURE_SHA3": 17, "ARM_FEATURE_DOTPROD": 20,
              "ARM_FEATURE_SVE": 22},
    "hwcap2": {"ARM_FEATURE_SVE2": 1},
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
            f"{name} was compiled against another layout of Operant's contract ({', '.join(changed)}). {remedy} "
            "in its checkout. If you edited Operant's own .pxd files, rebuild Operant.",
            name=name,
        )
    if missing := missing_instruction_sets(record["instruction_sets"], feature_words()):
        raise ImportError(
            f"{name} was built for another CPU: this one lacks {', '.join(missing)}. {remedy} in its checkout. "
            "If it was built here, take what asks for that out of OPERANT_MARCH, OPERANT_CFLAGS, CFLAGS or its flags.",
            name=name,
        )


if _missing := missing_instruction_sets(TOOLCHAIN["instruction_sets"], feature_words()):
    raise ImportError(
        f"This Operant was built for another CPU (OPERANT_MARCH={TOOLCHAIN['march']}): this one lacks "
        f"{', '.join(_missing)}. Rebuild it here with `pip install --force-reinstall --no-deps .` in its "
        "checkout. For a build that several machines share, set OPERANT_MARCH to the oldest of them, "
        "such as x86-64-v3 or x86-64, and ask for no more in OPERANT_CFLAGS or CFLAGS."
    )
