"""Compile every .pyx file under operant/. The flags are in operant/_build.py."""

import os
import runpy
from pathlib import Path

from setuptools import setup

# Run by path: the package refuses to be imported until it is built.
build = runpy.run_path(str(Path("operant", "_build.py")))

setup(
    ext_modules=build["package_extensions"](Path("operant"), Path(os.environ.get("OPERANT_BUILD_DIR", "build"))),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
