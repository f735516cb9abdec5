"""The matrix product has the same bits in the shape that each instruction set gives it, also those that we lack."""

import os
import subprocess

import pytest

from support import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(("lanes", "vectors"), [(16, 4), (8, 2), (4, 4)], ids=["AVX-512", "AVX2", "NEON"])
def test_it_equals_three_plain_loops(lanes, vectors, tmp_path):
    flags = ["-O0", "-w", "-ffp-contract=off", f"-DOPERANT_LANES={lanes}", f"-DOPERANT_VECTORS={vectors}"]
    flags += [f"-I{ROOT / 'operant' / package}" for package in ("engine", "learning/_network")]
    source, program = ROOT / "tests/learning/products.c", tmp_path / "products"
    subprocess.run([*os.environ.get("CC", "cc").split(), *flags, source, "-o", program, "-lm"], check=True)
    assert subprocess.check_output([program], text=True) == "0 differences in 2210 cases\n"
