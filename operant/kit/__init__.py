"""Compile, load and check a researcher's kernel."""

from operant.kit._check import CheckError, CheckReport, check
from operant.kit._compile import CompileError
from operant.kit._extension import extension
from operant.kit._load import load, load_kernel

__all__ = ["CheckError", "CheckReport", "CompileError", "check", "extension", "load", "load_kernel"]
