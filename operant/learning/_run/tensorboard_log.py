"""Logs the history as TensorBoard's scalars."""

from __future__ import annotations

import importlib.util
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from operant._utils.files import LogFile
from operant.learning._run.history import History


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        message = "TensorBoard logging needs tensorboard, which is not installed. Run: pip install tensorboard"
        raise ModuleNotFoundError(message, name="tensorboard")


class TensorBoardLog:
    """A new event file in ``folder``, which goes on from the rows that ``history`` already has."""

    def __init__(self, folder: Path, history: History, steps: int) -> None:
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        folder.mkdir(exist_ok=True)
        is_first = not any(folder.glob("events.out.tfevents.*"))
        self._event = event_pb2.Event
        self._writer = RecordWriter(LogFile(folder / f"events.out.tfevents.{time.time_ns()}.operant"))
        self._write(self._event(file_version="brain.Event:2"))
        if is_first:
            for row in history.table():
                self.add(dict(zip(history.names, row.tolist(), strict=True)))
        # This makes TensorBoard drop what an earlier file holds from after the checkpoint.
        start = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._write(self._event(step=steps + 1, session_log=start))

    def _write(self, event: Any) -> None:
        event.wall_time = time.time()
        self._writer.write(event.SerializeToString())
        self._writer.flush()

    def add(self, row: Mapping[str, float]) -> None:
        event = self._event(step=int(row["steps"]))
        for name, value in row.items():
            if name != "steps" and not math.isnan(value):
                event.summary.value.add(tag=name, simple_value=value)
        self._write(event)

    def close(self) -> None:
        self._writer.close()
