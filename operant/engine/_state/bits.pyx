"""A comparison that costs little enough for every step."""

from libc.string cimport memcmp

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address

cnp.import_array()


def changed_fields(dict copies not None):
    """The fields whose storage differs from its copy. Both are contiguous."""
    return [field for field, copy in copies.items()
            if memcmp(address(field.storage), address(copy), cnp.PyArray_NBYTES(copy))]
