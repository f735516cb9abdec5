"""Named arrays and a JSON header in one safetensors file. Reading one runs no code.

The file's metadata has one entry, ``operant``: the JSON of ``{"kind": ..., "version": ..., "header": ...}``.
The library writes several entries in no fixed order, and equal contents should give equal bytes.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant._utils.files import FilePath, write_bytes
from operant._utils.machine import usable_memory
from operant._utils.terminal import printable
from operant._utils.validation import Instance, Integer, check_nesting
from operant.engine import ConfigError

Tensors: TypeAlias = dict[str, NDArray[Any]]

MAX_HEADER_BYTES = 2**22
_METADATA, _ENTRY = "__metadata__", "operant"
_LENGTH_BYTES = 8  # a file starts with the length of its header


def write_tensors(
    path: FilePath, kind: str, version: int, tensors: Mapping[str, NDArray[Any]], header: Mapping[str, Any]
) -> None:
    """Write the file atomically. ``header`` must be strict JSON, which has no NaN or infinity."""
    from safetensors.numpy import save

    contents = {"kind": kind, "version": version, "header": header}
    check_nesting(contents, f"the header of a {kind} file", ConfigError)
    try:
        entry = json.dumps(contents, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as cause:
        raise ConfigError(f"the header of a {kind} file must be plain JSON data: {cause}") from None
    # The library copies an array's memory as it lies, whatever its strides.
    data = save({name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}, {_ENTRY: entry})
    if (length := int.from_bytes(data[:_LENGTH_BYTES], "little")) > MAX_HEADER_BYTES:
        raise ConfigError(f"the header of a {kind} file may have {MAX_HEADER_BYTES:,} bytes, but this has {length:,}")
    write_file(path, data)


def write_file(path: FilePath, data: bytes) -> None:
    """Write ``data`` atomically, but never in the place of a folder, a pipe or a device."""
    if _is_special(path):
        raise ConfigError(f"cannot write {os.fspath(path)!r}: it exists, and is not a regular file")
    write_bytes(path, data)


def read_tensors(
    path: FilePath, kind: str, version: int, *, max_bytes: int | None = None
) -> tuple[Tensors, dict[str, Any]]:
    """The writable arrays and the header of a file of this ``kind``, in format ``version`` or an older one.

    A file that cannot be opened raises ``OSError``. Any other fault is a ``ConfigError`` that names the file.
    Its size is limited by ``max_bytes`` and by this machine's memory. The caller checks the contents.
    """
    is_special = _is_special(path)
    limit = usable_memory() // 2  # the bytes are in memory beside the arrays
    try:
        if is_special:  # opening a pipe would wait for a writer
            hint = f". In a run's folder, name {kind}.safetensors" if os.path.isdir(path) else ""
            raise ConfigError(f"it is not a regular file{hint}")
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            index = _read_index(file, size)
            header = _own_header(index, kind, version)
            if size > (limit := min(limit, max_bytes or limit)):
                raise ConfigError(f"it has {size:,} bytes, and the limit is {limit:,}")
            _check_size(index, size - file.tell())
            file.seek(0)
            return _arrays(file.read(size)), header
    except ConfigError as cause:
        raise unreadable(path, kind, cause) from None


def unreadable(path: FilePath, kind: str, cause: object) -> ConfigError:
    """The error for a bad file. ``cause`` may quote the file, so it is cut short and its control codes are escaped."""
    reason = printable(str(cause)[:1000])
    return ConfigError(f"cannot load {os.fspath(path)!r} as a {kind}: {reason}")


def take_prefixed(tensors: Tensors, prefix: str) -> Tensors:
    """Remove the tensors whose names start so, and return them by the rest of their names."""
    return {name.removeprefix(prefix): tensors.pop(name) for name in list(tensors) if name.startswith(prefix)}


def _is_special(path: FilePath) -> bool:
    Instance(str, os.PathLike, wanted="a string or a Path").check(path, "path", ConfigError)
    return Path(path).exists() and not Path(path).is_file()


def _read_index(file: BinaryIO, size: int) -> dict[str, Any]:
    """The JSON that starts a safetensors file. The library shows it only for a file that it has mapped whole."""
    start = file.read(_LENGTH_BYTES + 1)
    if len(start) <= _LENGTH_BYTES:
        raise ConfigError(f"it is cut off after {size} bytes" if size else "it is empty")
    if not start.endswith(b"{"):
        raise ConfigError("it is not a safetensors file")
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if length > MAX_HEADER_BYTES:
        raise ConfigError(f"its header claims {length:,} bytes, and the limit is {MAX_HEADER_BYTES:,}")
    if _LENGTH_BYTES + length > size:
        raise ConfigError(f"it is cut off after {size:,} bytes, inside its header")
    file.seek(_LENGTH_BYTES)
    return _json_object(file.read(length))


def _own_header(index: dict[str, Any], kind: str, version: int) -> dict[str, Any]:
    metadata = index.get(_METADATA)
    if not isinstance(metadata, dict) or not isinstance(metadata.get(_ENTRY), str):
        raise ConfigError("it is a safetensors file that Operant did not write")
    entry = _json_object(metadata[_ENTRY])
    if entry.get("kind") != kind:
        raise ConfigError(f"its kind is {entry.get('kind')!r:.80}")
    found = Integer(1).check(entry.get("version"), "its format version", ConfigError)
    if found > version:
        raise ConfigError(f"it has format version {found}, and this Operant reads up to {version}. Upgrade Operant.")
    return Instance(dict).check(entry.get("header"), "its header", ConfigError)


def _check_size(index: dict[str, Any], data_bytes: int) -> None:
    try:
        wanted = max((int(entry["data_offsets"][1]) for name, entry in index.items() if name != _METADATA), default=0)
    except (LookupError, TypeError, ValueError):
        raise ConfigError("its header is damaged: a tensor has no place in the file") from None
    if data_bytes != wanted:
        fault = "cut off" if data_bytes < wanted else "too long"
        raise ConfigError(f"it is {fault}: its tensors take {wanted:,} bytes, but it has {data_bytes:,} for them")


def _json_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as cause:
        raise ConfigError(f"its header is damaged: {cause}") from None
    check_nesting(value, "its header", ConfigError)
    return Instance(dict).check(value, "its header", ConfigError)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.40} is not a finite number")
    return number


def _arrays(data: bytes) -> Tensors:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        tensors = load(data)
    except (SafetensorError, ValueError) as cause:
        raise ConfigError(f"it is damaged: {cause}") from None
    except KeyError as cause:
        raise ConfigError(f"it holds a tensor of type {cause}, which NumPy lacks") from None
    return {name: np.require(tensors[name], requirements=["A", "W"]) for name in sorted(tensors)}
