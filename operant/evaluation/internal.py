"""What the command line needs of this package, beyond its public API."""

from operant.evaluation._options import as_view
from operant.evaluation._result.formats import result_suffix
from operant.evaluation._result.text import printable
from operant.evaluation._viewer.progress import TerminalCodes, on_terminal, terminal_size

__all__ = ["TerminalCodes", "as_view", "on_terminal", "printable", "result_suffix", "terminal_size"]
