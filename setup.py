"""Compile every .pyx file under operant/. The flags are in operant/_build.py."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from setuptools import setup

# The package refuses to be imported until it is built, so an empty one stands in for it.
sys.modules["operant"] = package = ModuleType("operant")
package.__path__ = [os.path.abspath("operant")]
build = import_module("operant._build")

# These commands only list or describe the sources, and translating them takes a minute.
only_describes = sys.argv[1:2] in (["sdist"], ["egg_info"], ["dist_info"])
build_dir = Path(os.environ.get("OPERANT_BUILD_DIR", "build"))

# Cython makes millions of objects, and at the usual threshold spends a fifth of its time collecting garbage.
gc.set_threshold(500_000)

setup(
    ext_modules=[] if only_describes else build.package_extensions(Path("operant"), build_dir),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
