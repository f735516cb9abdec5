"""What Operant's other packages may use of the adapters. It is not public, so the families may not."""

from operant.adapters._batches import is_native
from operant.adapters._emulation.infos import split_infos
from operant.adapters._emulation.worker import Raised

__all__ = ["Raised", "is_native", "split_infos"]
