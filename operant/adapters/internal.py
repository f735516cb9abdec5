"""What Operant's other packages may use of the adapters. It is not public, so the families may not."""

from operant.adapters._batches import AnyEnv, Batch, batch_of, is_env_fn, is_native
from operant.adapters._emulation.worker import RemoteError
from operant.adapters._ids import registered_name, resolve
from operant.adapters._infos import split_infos

__all__ = [
    "AnyEnv",
    "Batch",
    "RemoteError",
    "batch_of",
    "is_env_fn",
    "is_native",
    "registered_name",
    "resolve",
    "split_infos",
]
