"""A family's learning curves, in one picture with a small panel for each task."""

from __future__ import annotations

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from operant._utils.plot import draw_panel
from operant.cli._baselines.records import Task
from operant.cli._iqm import iqm_curve

_COLUMNS = 4
_PALETTE = 64  # colours, which makes the file a third of the size


def _panel(task: Task, prefix: str) -> Image.Image:
    lines, bands, levels = {}, {}, {}
    against_random = task.runs[0].curves_against_random
    for k, side in enumerate(task.sides):
        histories = [{"steps": np.array(run.curve_steps), "value": np.array(run.curves[k], float)} for run in task.runs]
        lines[side.name], bands[side.name] = iqm_curve(histories, "value").line_and_band()
        if len(task.sides) == 1:  # a game's curves are not against the same opponents as its scores
            levels = {"random": side.random.mean} | ({"scripted": side.scripted.mean} if side.scripted else {})
    title = task.name.removeprefix(prefix) + (", against random" if against_random else "")
    return draw_panel(lines, bands, levels, max(run.curve_steps[-1] for run in task.runs), title)


def draw_family(tasks: Sequence[Task]) -> bytes | None:
    """A PNG file, if any of the tasks has a run."""
    tasks = [task for task in tasks if task.runs]
    if not tasks:
        return None
    first = tasks[0].name.partition("-")[0] + "-"  # such as "MiniGrid-"
    is_shared = all(task.name.startswith(first) and task.name.count("-") > 1 for task in tasks)
    prefix = first if is_shared else ""
    panels = [_panel(task, prefix) for task in tasks]
    (width, height), columns = panels[0].size, min(_COLUMNS, len(panels))
    sheet = Image.new("RGB", (width * columns, height * -(-len(panels) // columns)), "white")
    for k, panel in enumerate(panels):
        sheet.paste(panel, (width * (k % columns), height * (k // columns)))
    file = io.BytesIO()
    sheet.quantize(_PALETTE, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(file, "PNG", optimize=True)
    return file.getvalue()
