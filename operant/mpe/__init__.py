"""The multi-agent particle environments (MPE) of Mordatch and Abbeel (2017) and Lowe et al. (2017)."""

from operant.mpe.communication import SimpleCrypto, SimpleReference, SimpleSpeakerListener
from operant.mpe.navigation import Simple, SimpleAdversary, SimplePush, SimpleSpread
from operant.mpe.pursuit import SimpleTag, SimpleWorldComm

__all__ = [
    "Simple",
    "SimpleAdversary",
    "SimpleCrypto",
    "SimplePush",
    "SimpleReference",
    "SimpleSpeakerListener",
    "SimpleSpread",
    "SimpleTag",
    "SimpleWorldComm",
]
