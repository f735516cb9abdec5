"""Plans a tick as a short list of instructions.

A field has one home, which never moves, and a tick changes it in place. What propagators read
is first copied to the thread's workspace. Those copies stay in cache, may be read past their
ends, and are what undoes a failed tick.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

from operant.lattice._runtime.wiring import Wiring
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator


class Opcode(IntEnum):
    """As in ``lattice_kernel.pyx``. A slot is a place in the workspace; an argument is one of a propagator's arrays."""

    SAVE = 0  # field, slot: copy the old values
    COPY = 1  # field, slot: copy the new values
    CLEAR = 2  # field
    APPLY_COMMANDS = 3  # field
    PASS_SLOT = 4  # argument, slot
    PASS_FIELD = 5  # argument, field
    RUN = 6  # propagator, the number of its random stream


class Program(NamedTuple):
    instructions: list[tuple[Opcode, int, int]]
    written: set[int]  # the fields that have a writer
    slot_floats: int  # in all its slots
    max_arguments: int  # of any one propagator


def padded_length(floats: int) -> int:
    """Rounded up to whole cache lines."""
    return floats + -floats % 16


def plan_tick(
    cells: int,
    fields: Sequence[Field],
    propagators: Sequence[Propagator],
    wirings: Sequence[Wiring],
    clears_commands: bool = False,
    left_out: Collection[int] = (),
) -> Program:
    """With ``clears_commands``, a ``Full`` write always starts as zero, as some stored replay logs need.

    The propagators at the places ``left_out`` do not run, and their fields keep their old values.
    """
    written = {field for wiring in wirings for field in wiring.writes}
    saves: list[tuple[Opcode, int, int]] = []
    rest: list[tuple[Opcode, int, int]] = []
    slots: dict[tuple[Opcode, int], int] = {}
    floats = 0

    def slot(code: Opcode, field: int) -> int:
        nonlocal floats
        if (code, field) not in slots:
            slots[code, field] = floats
            (saves if code == Opcode.SAVE else rest).append((code, field, floats))
            floats += padded_length(cells * fields[field].components)
        return slots[code, field]

    if any(propagator.can_fail for propagator in propagators):
        for field in sorted(written.difference(*(wirings[k].writes for k in left_out))):
            slot(Opcode.SAVE, field)
    finished: set[int] = set()
    for k, wiring in enumerate(wirings):
        if k in left_out:
            continue
        inputs = [slot(Opcode.COPY if field in finished else Opcode.SAVE, field) for field in wiring.reads]
        inputs += [slot(Opcode.SAVE, field) for field in wiring.reads_previous]
        rest += [(Opcode.PASS_SLOT, argument, place) for argument, place in enumerate(inputs)]
        rest += [(Opcode.CLEAR, field, 0) for field in wiring.cleared]
        if not clears_commands:
            rest += [(Opcode.APPLY_COMMANDS, field, 0) for field in wiring.cleared_unread]
        rest += [(Opcode.PASS_FIELD, argument, field) for argument, field in enumerate(wiring.writes, len(inputs))]
        # Noise follows the field and not the propagator's place, so that the order changes nothing.
        rest.append((Opcode.RUN, k, wiring.writes[0] if wiring.writes else len(fields) + k))
        finished.update(wiring.writes)
    arguments = max(len(wiring.reads + wiring.reads_previous + wiring.writes) for wiring in wirings)
    return Program(saves + rest, written, floats, arguments)
