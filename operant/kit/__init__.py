"""Compile, load and check a researcher's kernel."""

from operant._utils.modules import publish
from operant.kit._checking.report import CheckError, CheckReport
from operant.kit._checking.runner import check
from operant.kit._compiling.arithmetic import ArithmeticWarning
from operant.kit._compiling.compiler import CompileError
from operant.kit._compiling.extension import extension
from operant.kit._compiling.loader import load, load_kernel

__all__ = [
    "ArithmeticWarning",
    "CheckError",
    "CheckReport",
    "CompileError",
    "check",
    "extension",
    "load",
    "load_kernel",
]

publish(__name__, globals(), __all__)
