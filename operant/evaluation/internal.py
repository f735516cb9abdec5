"""What the command line needs of this package, beyond its public API."""

from operant.evaluation._inference.bound import refuse_emulated
from operant.evaluation._options import as_view
from operant.evaluation._result.formats import result_suffix
from operant.evaluation._result.text import printable
from operant.evaluation._viewer.progress import TerminalCodes, on_terminal, terminal_size

__all__ = ["TerminalCodes", "as_view", "on_terminal", "printable", "refuse_emulated", "result_suffix", "terminal_size"]
