from collections.abc import Mapping, Sequence
from typing import final

from operant.lattice._arguments import FieldKey
from operant.lattice.propagator import Propagator

@final
class ScalarDiffusion(Propagator):
    def __init__(
        self,
        input_field: FieldKey,
        output_field: FieldKey,
        coefficient: float = 0.0,
        decay: float = 0.0,
        sources: Sequence[tuple[int, float]] | Mapping[int, float] = (),
        clamp_min: float | None = None,
        clamp_max: float | None = None,
        gradient_field: FieldKey | None = None,
        max_degree: int | None = None,
        *,
        linear_decay: bool = False,
        walls: FieldKey | Sequence[FieldKey] = (),
        emissions: Sequence[tuple[FieldKey, float]] | Mapping[str, float] | Mapping[int, float] = (),
    ) -> None: ...
    @property
    def walls(self) -> tuple[FieldKey, ...]: ...
    @property
    def emissions(self) -> tuple[tuple[FieldKey, float], ...]: ...

@final
class GradientCompute(Propagator):
    def __init__(self, input_field: FieldKey, output_field: FieldKey) -> None: ...

@final
class FlowField(Propagator):
    def __init__(self, potential_field: FieldKey, flow_field: FieldKey, normalize: bool = True) -> None: ...

@final
class MorphologicalOp(Propagator):
    def __init__(
        self,
        input_field: FieldKey,
        output_field: FieldKey,
        dilate: bool = True,
        radius: int = 1,
        threshold: float = 0.5,
    ) -> None: ...

@final
class WavePropagation(Propagator):
    def __init__(
        self, displacement_field: FieldKey, velocity_field: FieldKey, wave_speed: float = 1.0, damping: float = 0.0
    ) -> None: ...
