"""Worlds of fields on a lattice: diffusing heat, scent or resources, with agents among them."""

from operant._utils.modules import publish
from operant.engine import Pool, Reason, Receipt, SetField, SetFields
from operant.lattice import tasks  # noqa: F401
from operant.lattice._descriptions.lattice import Lattice
from operant.lattice._descriptions.task import LatticeTask
from operant.lattice._propagators.pointwise import AgentEmission, IdentityCopy, NoiseInjection, ResourceField, Scatter
from operant.lattice._propagators.python import PythonPropagator
from operant.lattice._propagators.spatial import (
    FlowField,
    GradientCompute,
    MorphologicalOp,
    ScalarDiffusion,
    WavePropagation,
)
from operant.lattice._replay.logfile import ReplayError
from operant.lattice.actions import Deposit, Drop, Eat, Move, PickUp
from operant.lattice.agents import Agent, Reward
from operant.lattice.drawing import draw
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator
from operant.lattice.regions import AgentDisk, AgentRect, All, Coords, Disk, Neighbours, Rect
from operant.lattice.replay import ReplayReport, ReplayWriter, verify_replay
from operant.lattice.spaces import Fcc12, Hex2D, Line1D, ProductSpace, Ring1D, Space, Square4, Square8

__all__ = [
    "Agent",
    "AgentDisk",
    "AgentEmission",
    "AgentRect",
    "All",
    "Coords",
    "Deposit",
    "Disk",
    "Drop",
    "Eat",
    "Fcc12",
    "Field",
    "FlowField",
    "GradientCompute",
    "Hex2D",
    "IdentityCopy",
    "Lattice",
    "LatticeTask",
    "Line1D",
    "MorphologicalOp",
    "Move",
    "Neighbours",
    "NoiseInjection",
    "PickUp",
    "Pool",
    "ProductSpace",
    "Propagator",
    "PythonPropagator",
    "Reason",
    "Receipt",
    "Rect",
    "ReplayError",
    "ReplayReport",
    "ReplayWriter",
    "ResourceField",
    "Reward",
    "Ring1D",
    "ScalarDiffusion",
    "Scatter",
    "SetField",
    "SetFields",
    "Space",
    "Square4",
    "Square8",
    "WavePropagation",
    "draw",
    "verify_replay",
]

publish(__name__, globals(), __all__)
