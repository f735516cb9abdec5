import dataclasses
import enum
import math
from fractions import Fraction

import numpy as np
import pytest

from operant._utils.validation import Boolean, Choice, Instance, Integer, OrNone, Real, check_fields, real_array

Mode = enum.Enum("Mode", {"NEXT": "NextStep", "SAME": "SameStep"})


class Refused(Exception):
    pass


@pytest.mark.parametrize(
    ("constraint", "value", "plain"),
    [
        (Integer(1, 3), np.uint8(3), 3),
        (Integer(-(2**63)), -(2**63), -(2**63)),
        (Real(0, 1), np.float32(0.5), 0.5),
        (Real(), Fraction(1, 4), 0.25),
        (Real(positive=True, finite=False), 10**400, math.inf),
        (Boolean(), np.True_, True),
        (Instance(list, tuple), (1,), (1,)),
        (Choice(Mode, ignore="_-"), "same_step", Mode.SAME),
        (Choice(Mode), Mode.NEXT, Mode.NEXT),
        (Choice(["Wrap", "Clamp"]), "WRAP", "Wrap"),
        (OrNone(Integer(0)), None, None),
    ],
)
def test_an_allowed_value_comes_back_plain(constraint, value, plain):
    found = constraint.check(value, "x", Refused)
    assert (found, type(found)) == (plain, type(plain))


@pytest.mark.parametrize(
    ("constraint", "value", "wrong_type", "message"),
    [
        (Integer(1, 2000), 0, False, "x must be an integer from 1 to 2,000, but is 0"),
        (Integer(0), np.uint64(2**63), False, "x must be an integer from 0 to 9,223,"),
        (Integer(0, 1), True, True, "but is True"),
        (Integer(0, 1), 1.0, True, "but is 1.0"),
        (Real(0, 1), math.nan, False, "x must be a finite number of at least 0 and at most 1, but is nan"),
        (Real(), np.float32("inf"), False, "x must be a finite number, but"),
        (Real(positive=True, finite=False), 0, False, "x must be a number above 0, but is 0"),
        (Real(), "1", True, "but is '1'"),
        (Boolean(), 1, True, "x must be True or False, but is 1"),
        (Instance(list, tuple), 1, True, "x must be a list or tuple, but is 1"),
        (Instance(str, wanted="a name"), 1, True, "x must be a name, but is 1"),
        (Choice(Mode), "same_step", False, "Did you mean 'SameStep'. The choices are NextStep, SameStep."),
        (Choice(["png"], exact=True), "PNG", False, "unknown x 'PNG'"),
        (Choice(["png"]), ["png"], True, "unknown x"),
        (OrNone(Integer(0)), "", True, "but is ''"),
    ],
)
def test_a_refusal_has_the_callers_type_and_says_what_was_wanted(constraint, value, wrong_type, message):
    with pytest.raises(Refused, match=message):
        constraint.check(value, "x", Refused)
    with pytest.raises(TypeError if wrong_type else Refused, match=message):
        constraint.check(value, "x", Refused, TypeError)


def test_an_integer_that_python_will_not_print_is_refused_like_any_other():
    with pytest.raises(Refused, match="too large to show"):
        Integer(0).check(10**5000, "x", Refused)


def test_the_fields_of_a_frozen_dataclass_are_checked_and_made_plain():
    view = dataclasses.make_dataclass("View", ["port"], frozen=True)(np.int16(80))
    check_fields(view, {"port": Integer(0, 80)}, Refused)
    assert type(view.port) is int
    with pytest.raises(Refused, match=r"view\.port must be"):
        check_fields(view, {"port": Integer(0, 79)}, Refused, prefix="view.")


@pytest.mark.parametrize(
    ("constraint", "bad", "wanted"),
    [
        (Real(), math.inf, "finite"),
        (Real(finite=False), math.nan, "a number"),
        (Real(positive=True), 0.0, "above 0"),
        (Real(low=1), 0.5, "at least 1"),
        (Real(high=1), 1.5, "at most 1"),
    ],
)
def test_the_first_bad_element_is_named(constraint, bad, wanted):
    constraint.check_array(np.ones((2, 2)), "x", Refused)
    with pytest.raises(Refused, match=rf"x\[1, 0\] is {bad}, but must be {wanted}"):
        constraint.check_array(np.array([[1, 1], [bad, bad]]), "x", Refused)


def test_real_array_copies_nothing_and_refuses_what_is_not_numbers():
    values = np.arange(3)
    assert real_array(values, "x", Refused) is values
    for bad, message in ([1, "a"], r"x\[1\] is 'a'"), ([[1], [1, 2]], "regular"), (np.ma.masked_all(2), "masked"):
        with pytest.raises(Refused, match=message):
            real_array(bad, "x", Refused)
    with pytest.raises(Refused, match=r"x must be one array of numbers, but is a dict with the keys \['agent_0'\]"):
        real_array({"agent_0": values}, "x", Refused)
