"""Compile a kernel, test it against the contract, and say which of its loops vectorized."""

from __future__ import annotations

import argparse
import warnings

import operant
from operant.cli._loading import ANY_ENV_HELP, Files, load_env
from operant.cli._options import add_params, count, refusing, seconds, with_params
from operant.kit import ArithmeticWarning
from operant.kit.internal import kernels_in, names_a_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", nargs="+", metavar="ENV", help=f"{ANY_ENV_HELP}; a .pyx file stands for all its kernels")
    parser.add_argument("--steps", type=count(10**9), default=500, help="of the longest trials (default: 500)")
    parser.add_argument(
        "--timeout", type=seconds(3600), default=300, help="seconds until it counts as hung (default: 300)"
    )
    add_params(parser.add_argument)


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
