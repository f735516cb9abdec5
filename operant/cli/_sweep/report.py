"""A sweep's table of scores, and its curve as numbers and as a picture."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

from operant._utils.files import atomic_path
from operant._utils.terminal import printable
from operant.cli._iqm import draw_iqm, estimate, iqm_curve
from operant.cli._options import print_row
from operant.cli._sweep.record import Record, SeedResult, seed_folder
from operant.learning.internal import CURVE, read_run, write_csv

NUMBERS = "curve.csv"
_MAX_AGENTS = 4  # that get a column each


def write_curve(folder: Path, record: Record) -> None:
    """Of the seeds that are done."""
    if not (seeds := record.done()):
        return
    curve = iqm_curve([read_run(seed_folder(folder, seed)).history.columns() for seed in seeds])
    with atomic_path(folder / NUMBERS) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_csv({name: getattr(curve, name) for name in ("steps", "seeds", "iqm", "low", "high")}, file)
    with atomic_path(folder / CURVE) as draft:
        title = f"{record.plan.environment[:48]}, {_seeds(len(seeds))}"
        draw_iqm({"": curve}, title).save(draft, compress_level=3)


def _seeds(count: int) -> str:
    return "1 seed" if count == 1 else f"{count:,} seeds"


def _number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.2f}" if 10 <= abs(value) < 1e12 else f"{value:.4g}"


def _summary(scores: Mapping[int, float | None]) -> str:
    iqm, low, high = estimate([score for score in scores.values() if score is not None])
    if math.isnan(low):
        return f"{_number(iqm)} (one seed gives no interval)"
    return f"{_number(iqm)} (95% confidence interval {_number(low)} to {_number(high)})"


def _other_scores(done: Mapping[int, SeedResult]) -> dict[str, dict[int, float]]:
    """A game's scores by agent and by fixed opponent, and then by seed."""
    columns: dict[str, dict[int, float]] = {}
    for seed, result in done.items():
        agents = result.agents.items() if 1 < len(result.agents) <= _MAX_AGENTS else ()
        for name, score in *agents, *((f"Against {name}", score) for name, score in result.against.items()):
            columns.setdefault(printable(name), {})[seed] = score
    return columns


def print_scores(record: Record) -> None:
    done = record.done()
    others = _other_scores(done)
    rows = [["Seed", "Steps", "Seconds", "Score", "Random play", *others]]
    for seed, result in record.results.items():
        if seed in done:
            scores = result.score, result.random, *(column.get(seed) for column in others.values())
            rows.append([str(seed), f"{result.steps:,}", f"{result.seconds:,.2f}", *map(_number, scores)])
        else:
            rows.append([str(seed), "-", "-", result.status, *["-"] * (len(others) + 1)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    print(f"Trained on {printable(record.plan.environment)} with {_seeds(len(record.results))}.\n")
    for row in rows:
        print_row(row, widths)
    if done:
        which = _seeds(len(done)) + ("" if len(done) == len(record.results) else f" of {len(record.results):,}")
        summary = _summary({seed: result.score for seed, result in done.items()})
        print(f"\nInterquartile mean (IQM) over {which}: {summary}")
    for name, column in others.items():
        print(f"   {name}: {_summary(column)}")
