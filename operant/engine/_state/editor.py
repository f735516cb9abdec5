"""Changes to state and parameters that come from Python: checked, and whole or not at all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._state.field import Field
from operant.engine._state.rollback import Rollback
from operant.engine._state.table import StateTable
from operant.engine._state.totals import EpisodeTotals
from operant.engine._state.watch import SETTINGS
from operant.engine.errors import ArgumentError, unknown
from operant.engine.kernel import Kernel, has_hook, layout_of

Flags = NDArray[np.bool_]


class Editor:
    """Use it with the scheduler's lock held, and then have the scheduler ``refresh``."""

    def __init__(self, kernel: Kernel, table: StateTable, totals: EpisodeTotals) -> None:
        self._kernel, self._layout, self._table, self._totals = kernel, layout_of(kernel), table, totals
        self._parameters = {field.name: field for field in self._layout.of_kind("parameter")}

    def check_params(self, new: Mapping[str, NDArray[Any]]) -> None:
        """Ask the kernel whether its parameters would fit together with these among them."""
        wrapping = self._layout.wrapping
        values = {name: new.get(name, field.view) for name, field in self._parameters.items()}
        if wrapping.check_parameters is not None:
            wrapping.check_parameters(values)
        if has_hook(self._kernel, "check_params"):
            copies = {name: np.array(value) for name, value in values.items() if name not in wrapping.parameters}
            for copy in copies.values():
                copy.flags.writeable = False
            self._kernel.check_params(**copies)

    def set_params(self, values: Mapping[str, Any], chosen: Flags | None) -> None:
        for name in values:
            if not self._parameters:
                raise ArgumentError(
                    f"set_params cannot set {name!r:.200}, because {self._layout.name} has no parameter that can "
                    "differ between worlds. Give its arguments when you make the environment."
                )
            if name not in self._parameters:
                raise ArgumentError(unknown(f"{self._layout.name} parameter", name, self._parameters))
        self.set_fields({self._parameters[name]: value for name, value in values.items()}, chosen)

    def set_fields(self, values: Mapping[Field, Any], chosen: Flags | None) -> set[str]:
        """Write state fields and parameters. Returns the kinds of the fields that changed."""
        new = {field: field.merged(field.checked(value, chosen), chosen) for field, value in values.items()}
        if parameters := {field.name: value for field, value in new.items() if field.kind == "parameter"}:
            self.check_params(parameters)
        if any(field.on_set for field in new):
            worlds = np.ones(self._layout.num_worlds, bool) if chosen is None else chosen
            return self._write_and_follow({field: (value, worlds) for field, value in new.items()})
        for field, value in new.items():
            field.view[...] = value
        return {field.kind for field in new}

    def accept_writes(self) -> set[str]:
        """Check what was written straight into watched fields, and return their kinds. If it is unsound, undo it."""
        watched = self._layout.watched
        changes = watched.changes()
        kinds = {field.kind for field in changes}
        if changes:
            try:
                self._check_writes(changes)
            except BaseException:
                watched.discard()
                raise
        if any(field.on_set for field in changes):
            writes = {field: (field.view.copy(), worlds) for field, worlds in changes.items()}
            watched.discard()
            kinds |= self._write_and_follow(writes)
        if watched.viewed:
            watched.forget_unused()
        return kinds

    def _check_writes(self, changes: Mapping[Field, Flags]) -> None:
        for field, worlds in changes.items():
            if field.kind == "state":  # as in a snapshot, a run that has overflowed may go on
                field.refuse(field.view, field.bound_faults(field.view), worlds, ArgumentError)
            elif field.kind != "derived":
                field.checked(field.view, worlds)
        if any(field.kind == "parameter" for field in changes):
            self.check_params({})

    def _write_and_follow(self, writes: Mapping[Field, tuple[NDArray[Any], Flags]]) -> set[str]:
        """Write checked values, call each field's ``on_set``, and check what those have written in turn."""
        watched, rollback = self._layout.watched, Rollback(self._table, self._totals)
        rollback.save()
        try:
            for field, (values, _) in writes.items():
                field.view[...] = values
            for field, (_, worlds) in writes.items():
                if field.on_set:
                    field.on_set(worlds.copy())
            changes = watched.changes()
            self._check_writes(changes)
        except BaseException:
            watched.discard()
            rollback.restore()
            watched.keep(True)
            raise
        return {field.kind for field in (*writes, *changes)}

    def worlds_share_settings(self) -> bool:
        """Whether ``parameter_row`` may read any world's settings for any other's."""
        if self._layout.num_worlds == 1:
            return True
        # Bits are compared, since 0.0 and -0.0 are equal but need not act alike.
        bits = (field.view.view(f"u{field.dtype.itemsize}") for field in self._layout.of_kind(*SETTINGS))
        return all((rows == rows[:1]).all() for rows in bits)
