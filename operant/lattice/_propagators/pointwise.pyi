from collections.abc import Sequence
from typing import final

from operant.lattice._arguments import FieldKey
from operant.lattice.propagator import Propagator

@final
class AgentEmission(Propagator):
    def __init__(
        self, presence_field: FieldKey, emission_field: FieldKey, intensity: float = 1.0, additive: bool = True
    ) -> None: ...

@final
class ResourceField(Propagator):
    def __init__(
        self,
        field: FieldKey,
        presence_field: FieldKey,
        consumption_rate: float = 1.0,
        regrowth_rate: float = 0.1,
        capacity: float = 1.0,
        logistic: bool = False,
    ) -> None: ...

@final
class IdentityCopy(Propagator):
    def __init__(self, field: FieldKey) -> None: ...

@final
class NoiseInjection(Propagator):
    def __init__(
        self, field: FieldKey, noise_type: str = "gaussian", scale: float = 0.1, seed_offset: int = 0
    ) -> None: ...

@final
class Scatter(Propagator):
    def __init__(
        self,
        field: FieldKey,
        count: int | None = None,
        value: float | tuple[float, float] = 1.0,
        *,
        probability: float = 1.0,
        within: FieldKey | Sequence[FieldKey] = (),
        avoid: FieldKey | Sequence[FieldKey] = (),
    ) -> None: ...
