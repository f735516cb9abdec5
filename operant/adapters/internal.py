"""What Operant's other packages may use of the adapters. It is not public, so the families may not."""

from operant.adapters._batches import is_native
from operant.adapters._emulation.worker import RemoteError
from operant.adapters._infos import split_infos

__all__ = ["RemoteError", "is_native", "split_infos"]
