"""The messages between a worker and its parent."""

from __future__ import annotations

import contextlib
import os
import pickle
import traceback
from collections.abc import Callable
from typing import Any

import cloudpickle

from operant._utils.trees import subscripts
from operant.adapters._emulation.failures import UnpicklableInfoError, describe, info_entries, put_entry
from operant.adapters._infos import Info

# A message starts with a tag byte. A step is only its mode, and its usual reply only NOTHING, so neither is pickled.
NOTHING, PICKLE, MEMORY = 16, 17, 18


def encode(value: object) -> bytes:
    if value is None:
        return bytes([NOTHING])
    body = cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return bytes([PICKLE]) + len(body).to_bytes(8, "little") + body


def read_body(receive: Callable[[int], bytes]) -> bytes:
    """The pickle that follows a PICKLE tag."""

    def exactly(size: int) -> bytes:
        parts = []
        while size:
            parts.append(receive(min(size, 1 << 20)))
            if not parts[-1]:
                raise EOFError
            size -= len(parts[-1])
        return b"".join(parts)

    return exactly(int.from_bytes(exactly(8), "little"))


class RemoteError:
    """An exception on its way to the parent. Its traceback goes as text, and not every one can be pickled."""

    def __init__(self, error: BaseException) -> None:
        self.summary = describe(error)
        self.trace = f"In worker process {os.getpid()}:\n{''.join(traceback.format_exception(error)).rstrip()}"
        self.pickled = b""
        with contextlib.suppress(Exception):
            self.pickled = cloudpickle.dumps(error)

    def rebuild(self, with_trace: bool = True) -> Exception:
        error = None
        with contextlib.suppress(Exception):
            error = pickle.loads(self.pickled)
        error = error if isinstance(error, Exception) else RuntimeError(self.summary)
        if with_trace:
            error.add_note(self.trace)
        return error


class PickledEntries:
    """The reply to a step or reset, with each entry of each info pickled alone, so that a bad one spoils no other."""

    def __init__(self, reply: tuple[Any, Any, list[tuple[int, RemoteError]]]) -> None:
        *parts, failures = reply
        self._failures: list[tuple[int, RemoteError | Exception]] = list(failures)
        self._parts = [[(row, self._pickled(row, info)) for row, info in part] for part in parts]

    def _refuse(self, row: int, where: str, error: Exception) -> None:
        message = f"info{where} cannot leave its worker process, so it is left out: {describe(error)}"
        self._failures.append((row, UnpicklableInfoError(message)))

    def _pickled(self, row: int, info: Info) -> list[tuple[str, bytes]]:
        entries = []
        for path, value in info_entries(info):
            try:
                entries.append((subscripts(path), cloudpickle.dumps((path, value), pickle.HIGHEST_PROTOCOL)))
            except Exception as error:
                self._refuse(row, subscripts(path), error)
        return entries

    def _loaded(self, row: int, entries: list[tuple[str, bytes]]) -> Info:
        info: Info = {}
        for where, pickled in entries:
            try:
                put_entry(info, *pickle.loads(pickled))
            except Exception as error:
                self._refuse(row, where, error)
        return info

    def load(self) -> tuple[Any, ...]:
        parts = [[(row, self._loaded(row, entries)) for row, entries in part] for part in self._parts]
        return *parts, self._failures
