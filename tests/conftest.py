import importlib
import sys

import pytest
from setuptools import Distribution

from operant import _build

from support import ROOT


@pytest.fixture(scope="session")
def probes():
    """The kernels of tests/kernels/probes.pyx, compiled as a researcher's would be."""
    folder = ROOT / "build" / "tests"
    toolchain = _build.detect_toolchain()
    extension = _build.make_extension("probes", [str(ROOT / "tests/kernels/probes.pyx")], toolchain)
    command = Distribution({"ext_modules": _build.translate([extension], toolchain, build_dir=str(folder))})
    build = command.get_command_obj("build_ext")
    build.build_lib = build.build_temp = str(folder)
    command.run_command("build_ext")
    sys.path.append(str(folder))
    return importlib.import_module("probes")
