"""Notices what Python code writes straight into a field, before compiled code trusts it."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._state.bits import changed_fields
from operant.engine._state.field import Field, differing_rows

SETTINGS = ("parameter", "derived", "option")  # the kinds that `parameter_row` indexes


def _needs_watching(field: Field) -> bool:
    if field.kind == "state":
        return field.low is not None or field.high is not None or field.on_set is not None
    return field.kind in (*SETTINGS, "action")


class WatchedFields:
    """Keeps a copy of each field that Python can write to, as the engine last left it.

    A field is watched while any view of it is alive, and one call longer, so that other calls pay nothing.
    """

    def __init__(self) -> None:
        self.settings: dict[Field, NDArray[Any]] = {}
        self.stepped: dict[Field, NDArray[Any]] = {}  # state and actions, which every step changes
        self._lent: weakref.WeakValueDictionary[Field, NDArray[Any]] = weakref.WeakValueDictionary()
        self._permanent: set[Field] = set()
        self.viewed: set[Field] = set()  # those of which a view may be alive

    def _watch(self, field: Field) -> None:
        if field not in self._copies_for(field):
            self._copies_for(field)[field] = field.storage.copy()

    def _copies_for(self, field: Field) -> dict[Field, NDArray[Any]]:
        return self.settings if field.kind in SETTINGS else self.stepped

    def watch_always(self, fields: list[Field]) -> None:
        """Have these compared at every call and after every callback, whether or not there is a view of them."""
        self._permanent.update(fields)
        for field in fields:
            self._watch(field)

    def lend(self, field: Field) -> NDArray[Any]:
        """A writable view, batch axis first."""
        if not _needs_watching(field):
            return field.view.view()
        self._watch(field)
        self.viewed.add(field)
        # Every view of this array, however it is sliced, keeps it alive: its own base is not an array.
        root = self._lent.get(field)
        if root is None:
            root = self._lent[field] = np.asarray(field.view.data)
        return root.view()

    def changes(self) -> dict[Field, NDArray[np.bool_]]:
        """The fields that differ from their copies, each with a flag for the worlds that do."""
        written = changed_fields(self.settings) + changed_fields(self.stepped)
        return {
            field: differing_rows(field.view, field.batch_first(self._copies_for(field)[field])) for field in written
        }

    def keep(self, settings_too: bool) -> None:
        """Accept what the fields hold now, by updating the copies."""
        for field, copy in (self.settings | self.stepped if settings_too else self.stepped.copy()).items():
            copy[...] = field.storage

    def discard(self) -> None:
        for field, copy in (self.settings | self.stepped).items():
            field.storage[...] = copy

    def forget_unused(self) -> None:
        """Stop watching the fields whose views have all gone. What was written to them must have been checked."""
        for field in [field for field in self.viewed if field not in self._lent]:
            self.viewed.remove(field)
            if field not in self._permanent:
                del self._copies_for(field)[field]
