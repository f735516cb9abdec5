from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from operant.lattice._arguments import FieldKey
from operant.lattice.propagator import Propagator

_Arrays = list[NDArray[np.float32]]

class PythonPropagator(Propagator):
    def __init__(
        self,
        name: str,
        step_fn: Callable[[_Arrays, _Arrays, _Arrays, int, float, int], object],
        reads: Sequence[FieldKey] = (),
        reads_previous: Sequence[FieldKey] = (),
        writes: Sequence[FieldKey | tuple[FieldKey, str]] = (),
    ) -> None: ...
