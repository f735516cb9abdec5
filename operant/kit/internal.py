"""What Operant's other packages use of the kit. It is not public."""

from operant.kit._checking.shares import PARTS, percent, time_shares
from operant.kit._compiling.loader import kernels_in, names_a_file

__all__ = ["PARTS", "kernels_in", "names_a_file", "percent", "time_shares"]
