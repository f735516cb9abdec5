"""Compile a kernel, test it for common mistakes, and say which of its loops were vectorized."""

from __future__ import annotations

import argparse
import warnings

import operant
from operant.cli._loading import ANY_ENV_HELP, Files, load_env
from operant.cli._options import add_params, count, refusing, seconds, with_params
from operant.kit import ArithmeticWarning
from operant.kit.internal import kernels_in, names_a_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 no fault, 1 a fault was found, 2 bad input."
    add = parser.add_argument
    add("env", nargs="+", metavar="ENV", help=f"{ANY_ENV_HELP}; for FILE.pyx, every kernel in it is checked")
    add("--steps", type=count(10**9), default=500, metavar="N", help="how many steps each world plays (default: 500)")
    text = "how long the kernel may run before it counts as hanging (default: 300)"
    add("--timeout", type=seconds(3600), default=300, metavar="SECONDS", help=text)
    add_params(add)


def run(arguments: argparse.Namespace) -> int:
    files: Files = {}
    with warnings.catch_warnings(action="ignore", category=ArithmeticWarning):  # the report has them
        envs = [
            env
            for text in arguments.env
            for env in (kernels_in(text) if names_a_file(text) else [load_env(text, files)])
        ]
    entries = [with_params(env, dict(arguments.param)) for env in envs]
    if arguments.param:
        with refusing():
            for entry in entries:
                operant.BatchedEngine.from_env(entry, 1, seed=0)
    status = 0
    for k, (env, entry) in enumerate(zip(envs, entries, strict=True)):
        try:
            report = operant.check(entry, steps=arguments.steps, timeout=arguments.timeout)
        except operant.CheckError as error:
            report, status = error.report, 1
        if isinstance(env, str):
            report.name = env
        if k:
            print()
        print(report, flush=True)
    return status
