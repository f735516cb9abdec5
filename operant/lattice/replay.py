"""Records one world's commands and hashes, and checks that a fresh world reproduces them."""

from __future__ import annotations

import contextlib
import itertools
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant._utils.files import LogFile
from operant._utils.validation import Instance, Integer, OrNone, is_integer, real_array
from operant._version import __version__
from operant.engine import ArgumentError, BatchedEngine, ConfigError, SetFields, StepError, TooLargeError
from operant.engine.errors import refuse_too_large
from operant.lattice._descriptions.lattice import Lattice, LatticeBatch
from operant.lattice._replay.logfile import Frame, Reader, ReplayError, frame_bytes, header_bytes
from operant.lattice._replay.stored import lattice_from_json, lattice_to_json
from operant.lattice._runtime.digest import digest
from operant.lattice._runtime.lattice_kernel import LatticeKernel
from operant.lattice._runtime.wiring import wire

File = str | os.PathLike[str] | IO[bytes]


def _build() -> str:
    return f"operant {__version__} on {platform.system()} {platform.machine()}"


def _binary(file: IO[bytes], method: str) -> IO[bytes]:
    if not hasattr(file, method) or hasattr(file, "encoding"):
        raise ArgumentError(f"file must be a path or a binary file, but is {file!r:.80}")
    return file


def _opened(file: File) -> contextlib.AbstractContextManager[IO[bytes]]:
    """A path is opened and then closed. An open file stays the caller's."""
    return open(file, "rb") if isinstance(file, str | os.PathLike) else contextlib.nullcontext(_binary(file, "read"))


class ReplayWriter:
    """Records one episode of one lattice world, so that ``operant.lattice.verify_replay`` can reproduce it.

    Use it as a context manager, and call ``record`` after each step. The log holds the world's seed and configuration,
    and for each tick its commands and a hash of its fields. Each tick is flushed at once, so the log survives a crash.
    docs/reference/formats.md#replay-logs has the layout.

    Parameters
    ----------
    file : path or binary file
        Where to write. A file object is left open afterwards.
    engine : BatchedEngine
        Its worlds must be plain ``operant.lattice.Lattice`` worlds, which take commands. A ``LatticeTask`` cannot be
        recorded.
    world : int
        The index of the world to record. It must be at tick 0.

    Notes
    -----
    The hash is ``engine.snapshot_hash(world, equal_nan=True)``: a 64-bit digest of each field's id and exact bits,
    without the tick or the seed. It tells 0.0 from −0.0, but counts all NaNs as equal, since the sign of a NaN depends
    on the CPU.

    Examples
    --------
    >>> from operant import BatchedEngine
    >>> from operant.lattice import Field, Lattice, NoiseInjection, ReplayWriter, Ring1D, verify_replay
    >>> engine = BatchedEngine.from_env(Lattice(Ring1D(8), [Field("u")], [NoiseInjection("u")]), 1)
    >>> with ReplayWriter("run.replay", engine) as log:
    ...     result = engine.step_all(None)
    ...     log.record(None)
    >>> print(verify_replay("run.replay"))
    1 tick reproduced
    """

    @refuse_too_large("this replay log")
    def __init__(self, file: File, engine: BatchedEngine, world: int = 0) -> None:
        kernel = engine.kernel if isinstance(engine, BatchedEngine) else None
        if not isinstance(kernel, LatticeKernel) or kernel.commands is None:
            raise ArgumentError(f"a replay log needs a BatchedEngine of Lattice worlds, but this is {engine!r:.80}")
        world = Integer(0, engine.num_worlds - 1).check(world, "world", ArgumentError)
        if engine.world_tick(world):
            raise ArgumentError(f"a log starts at tick 0, but world {world} is at tick {engine.world_tick(world)}")
        lattice = kernel.lattices[world % len(kernel.lattices)]
        self._engine, self._world, self._names = engine, world, kernel.geometry.fields
        self._last = Frame(0, engine.snapshot_hash(world, equal_nan=True), [])
        header = {
            "build": _build(),
            "seed": engine.world_seed(world),
            "configuration_hash": digest(lattice._describe()),
            "start_hash": self._last.snapshot_hash,
            "lattice": lattice_to_json(lattice),
        }
        if any(wiring.cleared_unread for wiring in wire(lattice.fields, lattice.propagators)):
            header["keeps_commands"] = True  # a log that does not say so is replayed with those fields cleared
        data = header_bytes(header)
        self._file: IO[bytes] | LogFile | None
        if isinstance(file, str | os.PathLike):
            self._file = LogFile(file, data)
        else:
            self._file = _binary(file, "write")
            self._write(data)

    def _write(self, data: bytes) -> None:
        if self._file is None:
            raise ArgumentError("this replay log has been closed")
        self._file.write(data)
        self._file.flush()  # the log of a run that crashes is the one that is wanted

    def _commands_of_world(self, commands: Any) -> list[Any]:
        if commands is None:
            return []
        if isinstance(commands, SetFields):
            return commands.for_world(self._world)
        count = self._engine.num_worlds
        if not isinstance(commands, Sequence) or len(commands) != count or type(commands[0]) not in (list, tuple):
            raise ArgumentError(
                f"record needs the commands that the step was given, with a list for each of the {count} worlds, "
                f"but got {commands!r:.80}"
            )
        return list(commands[self._world])

    @refuse_too_large("this replay log")
    def record(self, commands: Any) -> None:
        """Log the tick that was just taken. If it failed, nothing is logged.

        Parameters
        ----------
        commands : list of lists, SetFields or None
            What the step was given, for the whole batch.

        Raises
        ------
        ArgumentError
            If a step was not recorded, or the world has been reset.
        """
        tick = self._engine.world_tick(self._world) or 0
        digest = self._engine.snapshot_hash(self._world, equal_nan=True)
        frame = Frame(tick, digest, self._commands_of_world(commands))
        if (frame.tick, frame.snapshot_hash) == (self._last.tick, self._last.snapshot_hash):
            return
        if tick != self._last.tick + 1:
            raise ArgumentError(
                f"the log's next tick is {self._last.tick + 1}, but world {self._world} is at tick {tick}. "
                "Record after every step, and start a new log after a reset."
            )
        self._write(frame_bytes(frame, self._names))
        self._last = frame

    def close(self) -> None:
        """Finish the log. Leaving the ``with`` block does this."""
        file, self._file = self._file, None
        if isinstance(file, LogFile):  # any other stays the caller's
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Difference(NamedTuple):
    """One value whose bits differ. ``index`` is ``cell * components + component``."""

    field: str
    index: int  # type: ignore[assignment]
    recorded: float
    replayed: float


@dataclass(frozen=True, eq=False)
class ReplayReport:
    """What ``operant.lattice.verify_replay`` found. Printing it gives a summary of one line.

    Attributes
    ----------
    ticks : int
        How many ticks were reproduced.
    first_difference : int or None
        The first tick whose hash differs or whose step failed, where 0 is the initial state. It is ``None`` if all were
        reproduced.
    reason : str
        How that tick differs.
    build : str
        The version of Operant and the platform that recorded the log.
    fields : dict of str to float32 array
        The replayed world's fields at the tick where the replay stopped.
    """

    ticks: int
    first_difference: int | None
    reason: str
    build: str
    fields: Mapping[str, NDArray[np.float32]] = field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether every tick was reproduced."""
        return self.first_difference is None

    @refuse_too_large("this replay log")
    def differences(self, recorded: Mapping[str, ArrayLike], limit: int = 100) -> list[Difference]:
        """List the values in which the replayed fields differ from those of the original run.

        Parameters
        ----------
        recorded : dict of str to array
            The original world's fields at the tick where the replay stopped. The log holds only their hash, so you must
            have kept them.
        limit : int
            The most differences to list.

        Returns
        -------
        list of named tuples
            Each has the ``field``, the ``index`` (``cell * components + component``), and the ``recorded`` and
            ``replayed`` values.
        """
        found: list[Difference] = []
        for name, ours in self.fields.items():
            theirs = real_array(recorded.get(name, ()), name, ArgumentError).astype(np.float32).ravel()
            if theirs.size != ours.size:
                raise ArgumentError(f"recorded[{name!r}] must have {ours.size} values, but has {theirs.size}")
            both_nan = np.isnan(theirs) & np.isnan(ours.ravel())
            differs = (theirs.view(np.uint32) != ours.ravel().view(np.uint32)) & ~both_nan
            odd = np.flatnonzero(differs)[: limit - len(found)]
            found += [Difference(name, int(k), float(theirs[k]), float(ours.flat[k])) for k in odd]
        return found

    def __str__(self) -> str:
        if self.ok:
            return f"{self.ticks:,} tick{'s' * (self.ticks != 1)} reproduced"
        other = "" if self.build == _build() else f". It was recorded by {self.build!r:.100}, and this is {_build()!r}"
        return f"tick {self.first_difference} differs: {self.reason}{other}"


def _lattice_of(log: Reader, given: Lattice | None) -> Lattice:
    header = log.header
    for key, kind in {"build": str, "configuration_hash": str, "seed": int, "start_hash": int}.items():
        value = header.get(key)
        if not isinstance(value, kind) or (kind is int and not (is_integer(value) and 0 <= value < 2**64)):  # type: ignore[operator]
            raise log.corrupt("the header", f"its {key} is {value!r:.80}")
    if given is None and header.get("lattice") is None:
        raise ReplayError(
            f"{log.name} does not hold its lattice, which is very large or has a propagator that is not the "
            "library's. Pass it as `lattice`, or with --lattice."
        )
    try:
        lattice = given or lattice_from_json(header["lattice"])
    except TooLargeError:
        raise
    except ConfigError as error:
        raise log.corrupt("the header's lattice", str(error)) from None
    if (ours := digest(lattice._describe())) != header["configuration_hash"]:
        raise ReplayError(
            f"{log.name} was recorded from another lattice: its configuration hash is "
            f"{header['configuration_hash']!r:.40}, but this one's is {ours!r}"
        )
    return lattice


@refuse_too_large("this replay log")
def verify_replay(file: File, lattice: Lattice | None = None) -> ReplayReport:
    """Give a log's commands to a fresh world, and check that each tick has the recorded hash.

    On the build and platform that recorded the log, every hash is reproduced. ``operant replay FILE`` does the same
    from the shell. Its exit status is 0 if every tick is reproduced, 1 if one differs, and 2 if the log cannot be used.

    Parameters
    ----------
    file : path or binary file
        A log from ``ReplayWriter``. It may end after any whole tick.
    lattice : Lattice, optional
        The lattice that was recorded, if the log does not hold it. The command takes it as ``--lattice world.py:room``.

    Returns
    -------
    ReplayReport
        How many ticks were reproduced, and the first that differs.

    Raises
    ------
    ReplayError
        If the file is not a replay log, is corrupt, is cut off within a tick, has an unknown version or was recorded
        from another lattice.

    Notes
    -----
    Reading a log never runs code from it. So a log holds its own lattice only if all the propagators are built in, and
    there are at most 256 fields, 256 propagators, 2²² values, 2²⁰ initial values, 2¹⁶ sources and 2²⁸ visits to cells
    in a tick.

    Before the replay, the lattice is compared with a hash of the recorded one. That hash covers the space, the fields,
    their initial values, ``dt``, ``queue_capacity`` and the arguments of each propagator, including those of
    ``on_reset``. For a ``PythonPropagator`` it also covers the function's code and the numbers, strings and arrays that
    it refers to, but not the state of other objects.
    """
    OrNone(Instance(Lattice)).check(lattice, "lattice", ArgumentError)
    with _opened(file) as stream:
        log = Reader(stream, str(getattr(stream, "name", "the file")))
        lattice = _lattice_of(log, lattice)
        world = LatticeBatch([lattice], clears_commands=not log.header.get("keeps_commands"))
        engine = BatchedEngine.from_env(world, 1, seed=log.header["seed"])
        ticks, first_difference = 0, None
        for frame in itertools.chain([Frame(0, log.header["start_hash"], [])], log):
            if reason := _mismatch(engine, frame):
                first_difference = frame.tick
                break
            ticks = frame.tick
    fields = {own.name: engine.field(own.name)[0].copy() for own in lattice.fields}
    return ReplayReport(ticks, first_difference, reason, log.header["build"], fields)


def _mismatch(engine: BatchedEngine, frame: Frame) -> str:
    """Play the frame, and say what is wrong with the result, if anything."""
    try:
        if frame.tick:
            engine.step_all([frame.commands])
    except StepError as error:
        return str(error)
    ours = engine.snapshot_hash(0, equal_nan=True)
    if frame.snapshot_hash == ours or frame.snapshot_hash == engine.snapshot_hash(0):  # older logs tell NaNs apart
        return ""
    return f"its hash is {ours:016x}, but the log has {frame.snapshot_hash:016x}"
