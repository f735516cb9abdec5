"""The bytes of a replay log. Version 1, little-endian:

    magic (8 bytes), version (u32), then blocks
    block     length (u32), CRC-32 of the length (u32), that many bytes, CRC-32 of them (u32)
    header    the first block: a JSON object
    frame     each further block: tick (u64), snapshot hash (u64), then commands to its end
    command   _COMMAND, then its coordinates (i64 each)

A length is checked before anything is read for it, so memory is bounded whatever a file claims.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

from operant.engine import ArgumentError, BatchError, SetField

MAGIC = b"\x89OPRPLY\n"
VERSION = 1
MAX_BYTES = 2**23  # in a block
_MAX_ITEMS = 2**19  # in the header; parsed, each takes far more memory than its text

_WORD = struct.Struct("<I")
_FRAME = struct.Struct("<QQ")
# kind, coordinates, field, component, value, expires_after_tick, priority_class, source_id, source_seq
_COMMAND = struct.Struct("<BBiqfQiQQ")
_SET_FIELD, _UNSUPPORTED = 0, 1
_MISSING = 2**64 - 1


class ReplayError(BatchError, ValueError):
    """Raised when a replay log cannot be read, or was recorded from another lattice. It is a ``ValueError``."""


class Frame(NamedTuple):
    tick: int
    snapshot_hash: int
    commands: list[Any]  # None stands for anything that was no SetField


def _block(data: bytes) -> bytes:
    if len(data) > MAX_BYTES:
        raise ArgumentError(f"a replay log's header and each tick may take {MAX_BYTES:,} bytes, not {len(data):,}")
    length = _WORD.pack(len(data))
    return length + _WORD.pack(zlib.crc32(length)) + data + _WORD.pack(zlib.crc32(data))


def header_bytes(header: Mapping[str, Any]) -> bytes:
    return MAGIC + _WORD.pack(VERSION) + _block(json.dumps(header).encode())


def frame_bytes(frame: Frame, names: Sequence[str]) -> bytes:
    ids = {key: k for k, name in enumerate(names) for key in (k, name)}
    parts = [_FRAME.pack(frame.tick, frame.snapshot_hash)]
    for command in frame.commands:
        if not isinstance(command, SetField):
            parts.append(_COMMAND.pack(_UNSUPPORTED, *[0] * 8))
            continue
        coord = command.coord
        what = len(coord), ids.get(command.field, -1), command.component, command.value
        source = (_MISSING if key is None else key for key in (command.source_id, command.source_seq))
        parts.append(_COMMAND.pack(_SET_FIELD, *what, command.expires_after_tick, command.priority_class, *source))
        parts.append(struct.pack(f"<{len(coord)}q", *coord))
    return _block(b"".join(parts))


class Reader:
    """Reads the header at once, and the frames one at a time."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self.name = file, name
        if (start := file.read(len(MAGIC))) != MAGIC:
            fault = "is empty" if not start else "is cut off" if MAGIC.startswith(start) else f"starts with {start!r}"
            raise ReplayError(f"{name} is not an Operant replay log: it {fault}")
        (version,) = _WORD.unpack(self._exactly(_WORD.size, "the header"))
        if version != VERSION:
            raise ReplayError(f"{name} has format version {version}, but this Operant reads version {VERSION}")
        data = self._read_block(self._exactly(1, "the header"), "the header")
        if sum(map(data.count, b",[{")) > _MAX_ITEMS:
            raise self.corrupt("the header", f"it has more than {_MAX_ITEMS:,} items")
        try:
            self.header = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise self.corrupt("the header", f"it is not JSON ({error})") from None
        if not isinstance(self.header, dict):
            raise self.corrupt("the header", "it is not a JSON object")

    def corrupt(self, where: str, why: str) -> ReplayError:
        return ReplayError(f"{self.name} is corrupt in {where}: {why}")

    def _exactly(self, size: int, where: str) -> bytes:
        if len(data := self._file.read(size)) < size:
            raise ReplayError(f"{self.name} is cut off in {where}")
        return data

    def _checked(self, data: bytes, where: str) -> bytes:
        if self._exactly(_WORD.size, where) != _WORD.pack(zlib.crc32(data)):
            raise self.corrupt(where, "its checksum is wrong")
        return data

    def _read_block(self, first: bytes, where: str) -> bytes:
        (length,) = _WORD.unpack(self._checked(first + self._exactly(_WORD.size - 1, where), where))
        if length > MAX_BYTES:
            raise self.corrupt(where, f"it claims {length:,} bytes, but may have {MAX_BYTES:,}")
        return self._checked(self._exactly(length, where), where)

    def __iter__(self) -> Iterator[Frame]:
        expected = 0
        while first := self._file.read(1):
            expected += 1
            where = f"the frame of tick {expected}"
            data = self._read_block(first, where)
            try:
                frame = Frame(*_FRAME.unpack_from(data), commands=list(_commands(data)))  # type: ignore[misc]
            except (struct.error, ArgumentError) as error:
                raise self.corrupt(where, f"its commands cannot be read ({error})") from None
            if frame.tick != expected:
                raise self.corrupt(where, f"it says that it is tick {frame.tick}")
            yield frame


def _commands(data: bytes) -> Iterator[SetField | None]:
    at = _FRAME.size
    while at < len(data):
        kind, width, field, component, value, expiry, priority, source, sequence = _COMMAND.unpack_from(data, at)
        coord = struct.unpack_from(f"<{width}q", data, at + _COMMAND.size)
        at += _COMMAND.size + 8 * width
        if kind == _UNSUPPORTED:
            yield None
        elif kind == _SET_FIELD:
            source, sequence = (None if key == _MISSING else key for key in (source, sequence))
            order = {"priority_class": priority, "source_id": source, "source_seq": sequence}
            yield SetField(field, coord, value, component, expires_after_tick=expiry, **order)
        else:
            raise ArgumentError(f"one is of the unknown kind {kind}")
