"""What Operant's other packages may use of the adapters. It is not public, so the families may not."""

from operant.adapters._batches import Batch, batch_of, is_env_fn, is_native
from operant.adapters._custom_spaces import standard_space
from operant.adapters._emulation.env import emulated_backend_of
from operant.adapters._emulation.messages import RemoteError
from operant.adapters._ids import registered_name, resolve
from operant.adapters._infos import batch_infos, original_key, split_infos
from operant.adapters._packing import ActionPacking, Leaf, ObservationPacking
from operant.adapters._row_spaces import ActionRows, ObservationRows

__all__ = [
    "ActionPacking",
    "ActionRows",
    "Batch",
    "Leaf",
    "ObservationPacking",
    "ObservationRows",
    "RemoteError",
    "batch_infos",
    "batch_of",
    "emulated_backend_of",
    "is_env_fn",
    "is_native",
    "original_key",
    "registered_name",
    "resolve",
    "split_infos",
    "standard_space",
]
