"""Plans a tick as a short list of instructions.

A field has one home, which never moves, and a tick changes it in place. What propagators read
is first copied to the thread's workspace. Those copies stay in cache, may be read past their
ends, and are what undoes a failed tick.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from operant.lattice._runtime.wiring import wire
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator


class Code(IntEnum):
    """As in ``_world.pyx``. A slot is a place in the workspace, and an argument one of a propagator's arrays."""

    SAVE = 0  # field, slot: copy the old values
    COPY = 1  # field, slot: copy the new values
    CLEAR = 2  # field
    PASS_SLOT = 3  # argument, slot
    PASS_FIELD = 4  # argument, field
    RUN = 5  # propagator, its first written field


class Program(NamedTuple):
    instructions: list[tuple[Code, int, int]]
    written: set[int]  # by a propagator
    floats: int  # in its slots
    arguments: int  # of the propagator that has most


def whole_vectors(floats: int) -> int:
    return floats + -floats % 16


def plan_tick(cells: int, fields: Sequence[Field], propagators: Sequence[Propagator]) -> Program:
    wirings = wire(fields, propagators)
    written = {field for wiring in wirings for field in wiring.writes}
    saves: list[tuple[Code, int, int]] = []
    rest: list[tuple[Code, int, int]] = []
    slots: dict[tuple[Code, int], int] = {}
    floats = 0

    def slot(code: Code, field: int) -> int:
        nonlocal floats
        if (code, field) not in slots:
            slots[code, field] = floats
            (saves if code == Code.SAVE else rest).append((code, field, floats))
            floats += whole_vectors(cells * fields[field].components)
        return slots[code, field]

    for field in sorted(written) if any(propagator.can_fail for propagator in propagators) else ():
        slot(Code.SAVE, field)
    finished: set[int] = set()
    for k, (propagator, wiring) in enumerate(zip(propagators, wirings, strict=True)):
        inputs = [slot(Code.COPY if field in finished else Code.SAVE, field) for field in wiring.reads]
        inputs += [slot(Code.SAVE, field) for field in wiring.reads_previous]
        rest += [(Code.PASS_SLOT, argument, place) for argument, place in enumerate(inputs)]
        for argument, (field, use) in enumerate(zip(wiring.writes, propagator.writes, strict=True), len(inputs)):
            if use.mode == "Full" and fields[field].mutability == "PerTick":
                rest.append((Code.CLEAR, field, 0))
            rest.append((Code.PASS_FIELD, argument, field))
        # Noise follows the field and not the propagator's place, so that the order changes nothing.
        rest.append((Code.RUN, k, wiring.writes[0] if wiring.writes else len(fields) + k))
        finished.update(wiring.writes)
    return Program(saves + rest, written, floats, max(sum(map(len, wiring)) for wiring in wirings))
