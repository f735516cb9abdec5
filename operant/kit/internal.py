"""What Operant's other packages use of the kit. It is not public."""

from operant.kit._compiling.loader import kernels_in, names_a_file

__all__ = ["kernels_in", "names_a_file"]
