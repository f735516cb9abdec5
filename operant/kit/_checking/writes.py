"""The check of what each hook writes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine.internal import Entry, attribute_bytes, differing_rows, has_callbacks
from operant.kit._checking.builds import compiled_classes
from operant.kit._checking.outcomes import DECLARE_IT, Fault, Outcomes, Tested
from operant.kit._checking.trial import SEEDS, Trial, observed_trees

_WRITABLE = {
    "reset": ("state", "info", "output"),
    "step": ("state", "info", "output"),
    "observe": ("output", "info"),
    "derive": ("derived",),
}
_OBSERVE_WRITES = (
    "`observe` may run any number of times in a step, so it may write only `output` and `info` fields, and may not "
    "draw random numbers. Move that code to `step` or `reset`."
)
_HOOKS_WRITE = (
    "Parameters, options, actions and tables are read-only. Only `derive` may write derived fields, and it may write "
    "nothing else. Use a local variable, or declare the field with `self.state(...)`."
)


def writable_arrays(trial: Trial) -> dict[str, tuple[str, NDArray[Any]]]:
    """The kind and the values of everything that a hook could write."""
    layout = trial.layout
    engine_fields = [field for name, field in layout.internals.items() if name in ("reward", "terminated", "leaving")]
    return {
        **{field.name: (field.kind, field.view) for field in layout.fields.values()},
        **{field.name: ("info", field.view) for field in engine_fields},
        **{f"the action of {agent}": ("action", field.view) for agent, field in layout.actions.items()},
        **{name: ("table", table[None]) for name, table in layout.tables.items() if table.size},
        "the random stream": ("state", layout.internals["stream"].view),
    }


def hooks(env: Entry, steps: int) -> Outcomes:
    """Call each hook for one world at a time, and see what else it wrote."""
    trial = Trial(env, SEEDS).skip(1)
    kernel, arrays = trial.engine.kernel, writable_arrays(trial)
    if not compiled_classes(type(kernel)):
        return
    found: dict[tuple[str, str], tuple[str, str]] = {}
    for attempt in range(min(steps, 40)):
        world = (7 * attempt + 1) % len(SEEDS)
        for hook in "step", "observe", "reset", "derive":
            before = {name: array.copy() for name, (_, array) in arrays.items()}
            attributes = attribute_bytes(kernel)
            trial.scheduler.call_hook(hook, world)
            if attribute_bytes(kernel) != attributes:
                found[hook, ""] = f"`{hook}` writes a C attribute of the class, which all worlds share.", DECLARE_IT
            for name, (kind, array) in arrays.items():
                rows = np.flatnonzero(differing_rows(before[name], array))
                if rows.size and kind not in _WRITABLE[hook]:
                    problem = f"`{hook}` changes {name}" + ("." if " " in name else f", which is declared by `{kind}`.")
                    found[hook, name] = problem, (_OBSERVE_WRITES if hook == "observe" else _HOOKS_WRITE)
                elif (others := rows[rows != world]).size:
                    found[hook, name] = (
                        f"`{hook}` for world {world} writes {name} of world {others[0]}.",
                        "Index fields with the `i` of `for i in range(start, stop)`. The world is the last index of a "
                        "field that has a `shape`, or the first with `world_major=True`.",
                    )
            for name, (kind, array) in arrays.items():
                if kind != "table":
                    array[...] = before[name]
            trial.scheduler.take_failures()
        trial.skip(1 + steps // 100)
    yield from (Fault(*fault) for fault in found.values())
    yield Tested()


def outputs(env: Entry, steps: int) -> Outcomes:
    """Says nothing unless an observed output is never computed, as when `observe` is misspelt."""
    trial = Trial(env, SEEDS)
    if has_callbacks(trial.engine.kernel):
        return
    layout = trial.layout
    observed = {part.field.name for tree in observed_trees(layout).values() for part in tree.parts(layout.fields)}
    zero = [field for field in layout.of_kind("output") if field.name in observed and not field.view.any()]
    for field in zero:
        field.view[0] = 1
    trial.scheduler.call_hook("observe", 0)
    if unwritten := [field.name for field in zero if (field.view[0] == 1).all()]:
        yield Fault(
            f"These outputs are observed, but no `observe` hook writes them: {', '.join(unwritten)}.",
            "Compute them in `cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:`, or look "
            "for a misspelt name.",
        )
