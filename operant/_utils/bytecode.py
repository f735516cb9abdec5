"""Reads compiled Python for digests. Snapshots store those, so what Python 3.11 gives here must not change."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from types import CodeType

_CONSTANT_OPERATIONS = ("LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST")


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Its own, and then those of the functions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def constants_of(code: CodeType) -> list[object]:
    """From Python 3.14 a slice can be a constant. It is given as text, since digests do not look inside one."""
    return [repr(constant) if _has_slice(constant) else constant for constant in code.co_consts]


def code_summary(code: CodeType) -> object:
    """The names, constants and operators in some code. Unlike its bytes, they seldom vary between Pythons."""
    steps = list(instructions(code))
    has_loop = any(each.opname == "GET_ITER" for each in steps)  # Pythons lay those out differently
    skipped = set(_constants_new_in_3_14(steps))
    tokens: list[object] = []
    for at, each in enumerate(steps):
        if each.opcode in dis.hasname or each.opname == "COMPARE_OP":
            tokens.append(each.argval)
        elif each.opname in _CONSTANT_OPERATIONS and at not in skipped:
            tokens += [(part,) for part in _unfolded(each.argval) if isinstance(part, int | float | str)]
        elif each.opname in ("UNARY_NEGATIVE", "BINARY_OP") and each.argrepr != "[]":
            tokens.append(each.argrepr)
        elif each.opname.startswith("LOAD_FAST") and not has_loop:  # one instruction may load two
            tokens += [code.co_varnames.index(name) for name in each.argrepr.split(", ") if name in code.co_varnames]
    return set(tokens) if has_loop else tokens


def _has_slice(constant: object) -> bool:
    return isinstance(constant, slice) or (isinstance(constant, tuple) and any(map(_has_slice, constant)))


def _unfolded(constant: object) -> list[object]:
    """The constants from which earlier Pythons build an index such as ``[1:, 0]``."""
    if isinstance(constant, slice):
        return [constant.start, constant.stop, constant.step]
    if isinstance(constant, tuple) and _has_slice(constant):
        return [part for item in constant for part in _unfolded(item)]
    return [constant]


def _constants_new_in_3_14(steps: list[dis.Instruction]) -> Iterator[int]:
    """The places of the results of an inlined ``any`` or ``all``, and of a dict's keys, which were one tuple."""
    for at, each in enumerate(steps):
        if isinstance(each.argval, bool) and steps[at - 1].opname == "POP_ITER":
            yield at
        elif each.opname == "BUILD_MAP" and each.argval > 1 and "BUILD_CONST_KEY_MAP" not in dis.opmap:
            keys = _operands(steps, at, 2 * each.argval)[::2]
            if all(steps[key].opname in _CONSTANT_OPERATIONS for key in keys):
                yield from keys


def _operands(steps: list[dis.Instruction], at: int, count: int) -> list[int]:
    """The place of the instruction that completes each of the ``count`` values which the one at ``at`` takes.

    It does not follow branches, which Pythons lay out differently anyway.
    """
    places: list[int] = []
    pushed = 0  # between the instruction at hand and `at`
    while at > 0 and len(places) < count:
        at -= 1
        if pushed == len(places):
            places.append(at)
        pushed += dis.stack_effect(steps[at].opcode, steps[at].arg)
    return places[::-1]
