"""Takes, checks and restores snapshots. docs/reference/formats.md#snapshots describes their format."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._state import plain
from operant.engine._state.identity import Identity
from operant.engine._state.snapshot_v1 import upgrade
from operant.engine._state.stored import Stored
from operant.engine._state.table import StateEntry, StateTable, Writer
from operant.engine._state.totals import EpisodeTotals, Sums
from operant.engine.arguments import first
from operant.engine.errors import ArgumentError
from operant.engine.kernel import Kernel, layout_of

VERSION = 2

# The engine keeps a tick as its distance from a clock. A snapshot has the tick itself.
_TICK, _KERNEL_TICK = "engine/tick", "engine/kernel_tick"
_STORED_AS = {"engine/episode_start": _TICK, "engine/kernel_start": _KERNEL_TICK}


class Snapshots:
    """Reads and writes the snapshots of one engine, with its lock held."""

    def __init__(
        self, kernel: Kernel, table: StateTable, totals: EpisodeTotals, limit: int | None, identity: Identity
    ) -> None:
        self._layout, self._totals = layout_of(kernel), totals
        self._limit, self._identity = limit, identity
        self._entries = {_STORED_AS.get(entry.key, entry.key): entry for entry in table.entries}

    def take(self, clock: int, for_pickle: bool = False) -> dict[str, Any]:
        """With ``for_pickle``, Python objects are kept as they are, and not as JSON."""
        identity, sums = self._identity, self._totals.read()
        state: dict[str, Any] = {
            "version": VERSION,
            "environment": identity.environment,
            "code": identity.code,
            "max_episode_steps": self._limit or -1,
            "tables": identity.tables,
            **{f"rules/{name}": digest for name, digest in identity.rules.items()},
            **{f"arguments/{name}": digest for name, digest in identity.settings.items()},
            "totals/episodes": sums.episodes,
            "totals/steps": sums.steps,
        }
        for agent, (total, error) in enumerate(sums.returns):
            state[f"totals/return/{agent}"], state[f"totals/return_error/{agent}"] = total, error
        for key, entry in self._entries.items():
            if key in (_TICK, _KERNEL_TICK):
                state[key] = np.subtract(clock if key == _TICK else 0, entry.rows, dtype=np.int64)
            elif entry.writer is Writer.CALLBACK and not for_pickle:
                state[key] = np.array([plain.encode(item) for item in entry.rows], bytes)
            else:
                state[key] = entry.rows.copy()
        return state

    def checked(self, state: object, from_pickle: bool = False) -> tuple[dict[str, NDArray[Any]], Sums]:
        """A snapshot's arrays and totals, if it fits this engine. A pickle's environment is not compared."""
        stored = Stored.of(state)
        version = stored.scalar("version", int)
        if version not in (1, VERSION):
            raise ArgumentError(
                f"the snapshot's version is {version}, but this engine's is {VERSION}. "
                "A newer Operant may have written it."
            )
        if version == 1:
            upgrade(stored, self._layout, self._entries, from_pickle)
        else:
            self._check_environment(stored, from_pickle)
        stored.expect("max_episode_steps", self._limit or -1)
        stored.expect("tables", self._identity.tables)
        if version == VERSION and not from_pickle:
            self._check_rules(stored)
        sums = self._read_totals(stored)
        arrays = {key: self._read(stored, key, entry, from_pickle) for key, entry in self._entries.items()}
        if not from_pickle:
            self._check_arguments(stored, arrays)
        stored.skip("rules/", "arguments/")
        stored.refuse_unread()
        ticks = arrays[_TICK]
        _check_ticks(_TICK, ticks, self._limit)
        if _KERNEL_TICK in arrays:
            _check_ticks(_KERNEL_TICK, arrays[_KERNEL_TICK], self._layout.max_episode_steps)
        # Compiled code takes a flag to be 0 or 1, and never steps on from an end.
        ended = (arrays["engine/ended"] != 0) | (arrays["engine/terminated"] != 0) | (ticks == (self._limit or -1))
        if _KERNEL_TICK in arrays:
            ended |= arrays[_KERNEL_TICK] == (self._layout.max_episode_steps or -1)
        arrays["engine/ended"] = ended
        if "engine/departed" in arrays:
            arrays["engine/departed"] = arrays["engine/departed"] != 0
        return arrays, sums

    def _check_environment(self, stored: Stored, from_pickle: bool) -> None:
        environment, code = stored.scalar("environment", str), stored.scalar("code", str)
        if not (from_pickle or self._identity.is_environment(environment, code)):
            raise ArgumentError(
                f"the snapshot's environment is {environment!r:.80}, but this engine's is "
                f"{self._identity.environment!r}"
            )

    def _check_rules(self, stored: Stored) -> None:
        theirs = {name: stored.scalar(f"rules/{name}", str) for name in stored.names("rules/")}
        self._refuse(self._identity.differing_rules(theirs))

    def _check_arguments(self, stored: Stored, arrays: Mapping[str, NDArray[Any]]) -> None:
        """An argument counts only if both sides know its value, and it cannot have gone into a parameter."""
        if any((arrays[f"field/{field.name}"] != field.view).any() for field in self._identity.computed):
            return
        differing = [
            name
            for name, digest in self._identity.settings.items()
            if stored.get(f"arguments/{name}", str) not in (None, digest)
        ]
        self._refuse(differing, ". If that changes no trajectory, have the kernel list what does in declare_rules.")

    def _refuse(self, differing: list[str], remedy: str = "") -> None:
        if differing:
            raise ArgumentError(
                f"the snapshot must come from {self._identity.environment} under the same rules, "
                f"but it differs from this engine in {', '.join(differing):.200}{remedy}"
            )

    def _read_totals(self, stored: Stored) -> Sums:
        counts = {key: stored.scalar(key, int) for key in ("totals/episodes", "totals/steps")}
        for key, count in counts.items():
            if not 0 <= count < 2**63:
                raise ArgumentError(f"the snapshot's {key} is {count}, but must be 0 to {2**63 - 1}")
        returns = [
            (stored.scalar(f"totals/return/{agent}", float), stored.scalar(f"totals/return_error/{agent}", float))
            for agent in range(len(self._layout.agents))
        ]
        return Sums(counts["totals/episodes"], counts["totals/steps"], returns)

    def _read(self, stored: Stored, key: str, entry: StateEntry, from_pickle: bool) -> NDArray[Any]:
        if entry.writer is Writer.CALLBACK:
            return _read_objects(stored, key, entry, from_pickle)
        field = entry.field
        if field is not None and field.formerly is not None and key not in stored:
            return field.merged(field.formerly, None)
        values = stored.array(key, entry.rows.dtype, entry.rows.shape)
        if field is None:
            if values.tobytes() != entry.rows.tobytes():
                raise ArgumentError(f"the snapshot's {key} must equal this engine's, but has other values")
        elif field.kind == "parameter":
            field.checked(values)
        else:  # a run that overflowed may still be saved
            field.refuse(values, field.bound_faults(values), None, ArgumentError)
        return values

    def restore(self, arrays: Mapping[str, NDArray[Any]], sums: Sums, clock: int) -> None:
        for key, entry in self._entries.items():
            if key in (_TICK, _KERNEL_TICK):
                entry.rows[...] = (clock if key == _TICK else 0) - arrays[key]
            elif entry.writer is not Writer.NOBODY:
                entry.rows[...] = arrays[key]
        self._totals.write(sums)


def _check_ticks(key: str, ticks: NDArray[Any], limit: int | None) -> None:
    most = limit or 2**62
    if (outside := (ticks < 0) | (ticks > most)).any():
        (row,) = first(outside)
        raise ArgumentError(f"the snapshot's {key}[{row}] is {ticks[row]}, but must be 0 to {most}")


def _read_objects(stored: Stored, key: str, entry: StateEntry, from_pickle: bool) -> NDArray[np.object_]:
    texts = stored.read(key)
    if isinstance(texts, np.ndarray) and texts.dtype == object and from_pickle:
        return stored.array(key, texts.dtype, entry.rows.shape)
    if not isinstance(texts, np.ndarray) or texts.dtype.kind != "S" or texts.shape != entry.rows.shape:
        raise ArgumentError(f"the snapshot's {key} must be bytes with shape {entry.rows.shape}, but is {texts!r:.80}")
    assert entry.initial is not None
    objects = np.empty(len(texts), object)
    for world, text in enumerate(np.asarray(texts).tolist()):
        try:
            objects[world] = plain.decode(text) if text else entry.initial()
        except ValueError as error:
            raise ArgumentError(f"the snapshot's {key}[{world}] cannot be read: {error}") from error
    if stored.is_current and not all(texts):
        warnings.warn(
            f"the snapshot's {key} was not plain data (numbers, strings, arrays and containers), so it could not be "
            "saved, and starts from its initial value. A pickle would have kept it.",
            stacklevel=5,
        )
    return objects
