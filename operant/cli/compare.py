"""Compare two saved results on the seeds that they share."""

from __future__ import annotations

import argparse
import warnings

from operant.cli._messages import print_error
from operant.evaluation import RunResult


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Every difference is A minus B. Exit status: 0 compared, 2 bad input."
    add = parser.add_argument
    add("a", metavar="A", help="the first result: a .json or .csv file from `operant run --output`")
    add("b", metavar="B", help="the second result, which is subtracted from the first")
    add("--confidence", type=float, default=0.95, metavar="P", help="the confidence interval's level (default: 0.95)")
    add("--any-env", action="store_true", help="allow results that come from different environments")
    add("--json", action="store_true", help="print the comparison as JSON")


def run(arguments: argparse.Namespace) -> int:
    try:
        a, b = RunResult.load(arguments.a), RunResult.load(arguments.b)
        with warnings.catch_warnings(action="ignore"):  # its notes say the same
            comparison = a.compare(b, confidence=arguments.confidence, any_env=arguments.any_env)
    except ValueError as error:
        print_error(str(error).replace("any_env=True", "--any-env"))
        return 2
    print(comparison.to_json() if arguments.json else comparison.summary())
    return 0
