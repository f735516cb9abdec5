"""The baselines as Markdown, and the rules by which a result is marked as a failure."""

from __future__ import annotations

import collections
import itertools
import math
import re
import statistics
from collections.abc import Iterator, Sequence

from operant._utils.terminal import printable
from operant.cli._baselines.records import Score, Side, Task
from operant.cli._iqm import estimate

_STANDARD_ERRORS = 3  # a smaller difference between two scores counts as chance
_SHORTFALL = 0.05  # of the scripted player's score
_FEW_SUCCESSES = 2 / 3  # of the episodes. It is above a half, so that a guess between two goals is marked.
_HEADER = "Task", "Random", "Scripted", "Trained", "Worst to best seed", "Steps", "CPU seconds", "Falls short"


def by_family(tasks: Sequence[Task]) -> dict[str, list[Task]]:
    """Numbers in ids are sorted by value, so that 8x8 comes before 16x16."""

    def order(task: Task) -> tuple[str, str]:
        return task.family, re.sub(r"\d+", lambda digits: digits[0].zfill(9), task.id)

    groups = itertools.groupby(sorted(tasks, key=order), lambda task: task.family)
    return {family: list(members) for family, members in groups}


def picture_name(family: str) -> str:
    return f"baselines-{re.sub(r'[^A-Za-z0-9_-]', '_', family)}.png"


def _is_ahead(a: Score, b: Score) -> bool:
    return a.mean - b.mean > _STANDARD_ERRORS * math.hypot(a.stderr, b.stderr)


def _typical(scores: Sequence[Score]) -> Score:
    """The interquartile mean of each figure."""
    means, errors, successes = zip(*((score.mean, score.stderr, score.success) for score in scores), strict=True)
    return Score(estimate(means).iqm, estimate(errors).iqm, None if None in successes else estimate(successes).iqm)


def _shortfall(side: Side, score: Score) -> str | None:
    if not _is_ahead(score, side.random):
        return "no better than random"
    if (goal := side.scripted) and _is_ahead(goal, score) and goal.mean - score.mean > _SHORTFALL * abs(goal.mean):
        return "below scripted"
    if score.success is not None and score.success < _FEW_SUCCESSES:
        return "few successes"
    return None


def shortfalls(side: Side, scores: Sequence[Score]) -> list[str]:
    """What is wrong with a side's scores. Each seed is judged alone, since the interquartile mean hides a bad one."""
    counts = collections.Counter(filter(None, (_shortfall(side, score) for score in scores)))
    return [f"{mark} in {count} of {len(scores)}" for mark, count in counts.most_common()]


def _text(text: str) -> str:
    """The text, with Markdown's special characters escaped."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", lambda found: f"&#{ord(found[0])};", printable(text))


def _number(value: float) -> str:
    if abs(value) >= 1e12:
        return f"{value:.3g}"
    return f"{value:z,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3}f}"


def _score(score: Score) -> str:
    return _number(score.mean) + ("" if score.success is None else f" ({score.success:.0%})")


def _errors(task: Task) -> list[str]:
    """The mark for a task that raised, with only its first error."""
    if not task.failures:
        return []
    share = f" in {len(task.failures)} of {len(task.failures) + len(task.runs)}" if task.sides else ""
    return [f"raised{share}: {_text(task.failures[0].error[:200])}"]


def _rows(task: Task) -> Iterator[list[str]]:
    name = f"`{re.sub(r'[^A-Za-z0-9_./-]', '_', task.name)}`"
    if not task.sides:
        yield [name, *[""] * 6, *_errors(task)]
    for k, side in enumerate(task.sides):
        scores, trained = [run.scores[k] for run in task.runs], [""] * 4
        if scores:
            means = [score.mean for score in scores]
            steps = statistics.median(run.steps for run in task.runs)
            seconds = statistics.median(run.cpu_seconds for run in task.runs)
            extremes = f"{_number(min(means))} to {_number(max(means))}"
            trained = [_score(_typical(scores)), extremes, f"{steps / 1e6:.3g} M", f"{seconds:.1f}"]
        scripted = f"{_score(side.scripted)}, {_text(task.script or '')}" if side.scripted else ""
        faults = "; ".join(shortfalls(side, scores) + _errors(task))
        yield [f"{name} {_text(side.name)}".rstrip(), _score(side.random), scripted, *trained, faults]


def table(tasks: Sequence[Task]) -> str:
    rows = [[*cells, f"**{faults}**" if faults else ""] for task in tasks for *cells, faults in _rows(task)]
    header, *lines = (f"| {' | '.join(cells)} |" for cells in [_HEADER, *rows])
    return "\n".join([header, "|---" * len(_HEADER) + "|", *lines])


def summary(tasks: Sequence[Task], seeds: Sequence[int]) -> str:
    marked = sum(any(cells[-1] for cells in _rows(task)) for task in tasks)
    runs = [run for task in tasks for run in task.runs]
    versions = ", ".join(sorted({_text(run.operant_version) for run in runs}))
    is_range = len(seeds) > 2 and list(seeds) == list(range(seeds[0], seeds[-1] + 1))
    named = f"{seeds[0]} to {seeds[-1]}" if is_range else ", ".join(map(str, seeds))
    text = f"Tasks: {len(tasks)}, of which {marked} marked as falling short. Seeds: {named}."
    seconds = sum(run.cpu_seconds for run in runs)
    return f"{text} Training took {seconds:,.0f} CPU seconds in all, with Operant {versions}." if runs else text


def report(tasks: Sequence[Task], seeds: Sequence[int], pictures: str) -> str:
    """A section for each family. ``pictures`` is the start of the path of each picture."""
    parts = [summary(tasks, seeds)]
    for family, members in by_family(tasks).items():
        parts += [f"### {_text(family)}", table(members)]
        if any(task.runs for task in members):
            parts.append(f"![Learning curves: {_text(family)}]({pictures}{picture_name(family)})")
    return "\n\n".join(parts) + "\n"
