"""The propagators that their settings describe completely, by the names that replay logs give them."""

from operant.lattice._propagators.pointwise import AgentEmission, IdentityCopy, NoiseInjection, ResourceField
from operant.lattice._propagators.spatial import (
    FlowField,
    GradientCompute,
    MorphologicalOp,
    ScalarDiffusion,
    WavePropagation,
)
from operant.lattice.propagator import Propagator

LIBRARY: dict[str, type[Propagator]] = {
    kind.__name__: kind
    for kind in (
        *(AgentEmission, IdentityCopy, NoiseInjection, ResourceField),
        *(FlowField, GradientCompute, MorphologicalOp, ScalarDiffusion, WavePropagation),
    )
}
