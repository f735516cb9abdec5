import dataclasses
import functools
import pickle

import pytest

import operant
from operant.engine import is_batched


@dataclasses.dataclass(frozen=True)
class Scale:
    gain: float

    def __call__(self, x):
        return self.gain * x


def test_functions_classes_and_partials_carry_the_mark():
    class ByCall:
        @operant.batched
        def __call__(self, x):
            return x

    marked = operant.batched(lambda x, y: x + y)
    whole_class = operant.batched(type("Whole", (Scale,), {}))
    assert all(map(is_batched, [marked, functools.partial(marked, 1), ByCall(), whole_class(2.0)]))
    assert not any(map(is_batched, [abs, Scale(2.0), functools.partial(abs), None]))


@pytest.mark.parametrize("function", [Scale(2.0), Scale(2.0).__call__])
def test_what_takes_no_attribute_is_wrapped(function):
    marked = pickle.loads(pickle.dumps(operant.batched(function)))
    assert is_batched(marked) and not is_batched(function)
    assert marked(4) == 8


def test_only_callables_can_be_marked():
    with pytest.raises(TypeError, match="this is 3"):
        operant.batched(3)
