"""Compile every .pyx file under operant/. The flags are in operant/_build/toolchain.py."""

import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from setuptools import setup

# The package refuses to be imported until it is built, so an empty one stands in for it.
sys.modules["operant"] = package = ModuleType("operant")
package.__path__ = [os.path.abspath("operant")]
build = import_module("operant._build.package")

setup(ext_modules=build.package_extensions(Path("operant")), cmdclass={"build_ext": build.BuildPackage})
