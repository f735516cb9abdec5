"""Train registered tasks on several seeds, and write a table and curves beside random and scripted play."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import operant
from operant._utils.terminal import printable
from operant.cli._stopping import INTERRUPTED, TERMINATED
from operant.cli._train_flags import distinct_seeds, folder_path
from operant.cli.list import matching_ids

_FOLDER = Path("runs/baselines")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Exit status: 0 done, 1 a task failed, 2 bad input, {INTERRUPTED} Ctrl-C, {TERMINATED} SIGTERM."
    add = parser.add_argument
    text = "the tasks to train: an id, or a filter as for `operant list` (default: every id)"
    add("filters", nargs="*", metavar="FILTER", help=text)
    add("--seeds", type=distinct_seeds, default="0:5", help="the training seeds, as 3,1,4 or 100:105 (default: 0:5)")
    text = f"the folder for the results; runs that it already holds are not repeated (default: {_FOLDER})"
    add("-o", "--output", type=folder_path, default=_FOLDER, metavar="FOLDER", help=text)
    add("--force", action="store_true", help="discard the folder's results for these tasks, and train them again")
    text = "also write the tables and curves into this Markdown page, between its `baselines` and `end` comments"
    add("--page", type=Path, metavar="FILE.md", help=text)


def run(arguments: argparse.Namespace) -> int:
    from operant.cli._baselines.campaign import Campaign
    from operant.cli._baselines.page import TABLE, around_the_table, write_report
    from operant.cli._baselines.records import DATA
    from operant.cli._baselines.table import summary, table
    from operant.learning.internal import created, locked

    ids = list(dict.fromkeys(env_id for text in arguments.filters or [""] for env_id in matching_ids(text)))
    folder, seeds = arguments.output, arguments.seeds
    if arguments.page is not None:
        around_the_table(arguments.page)
    with created(folder), locked(folder):
        if (folder / TABLE).exists() and not (folder / DATA).exists():
            raise operant.ConfigError(f"{str(folder)!r} has a {TABLE} but no {DATA}. Choose another folder.")
        campaign = Campaign(folder)
        try:
            campaign.survey(ids, force=arguments.force)
            campaign.train(ids, seeds)
        except KeyboardInterrupt:
            again = "without --force " if arguments.force else ""
            print(f"Stopped. Every finished run is kept. The same command {again}continues.", file=sys.stderr)
            raise
        tasks = [whole for task in campaign.tasks.values() if (whole := task.of_seeds(seeds))]
        paths = write_report(tasks, seeds, folder, arguments.page)
    named = [task for task in tasks if task.id in ids]
    named.sort(key=lambda task: ids.index(task.id))
    print(table(named), summary(named, seeds), "Wrote", sep="\n\n")
    for path in paths:
        print(f"   {printable(str(path))}")
    return int(any(task.failures for task in named))
