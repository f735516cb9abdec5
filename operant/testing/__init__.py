"""Test a kernel against the Python environment that it was ported from."""

from operant._utils.modules import publish
from operant.testing._compare import Comparison, compare
from operant.testing._differences import MismatchError
from operant.testing._worlds import World

__all__ = ["Comparison", "MismatchError", "World", "compare"]

publish(__name__, globals(), __all__)
