"""A set of worlds, packed 64 to a word."""

cimport cython
from libc.stdint cimport uint64_t

from operant._utils cimport ndarray as cnp
from operant.engine._runtime.flags cimport pack_flags
from operant.engine._runtime.system cimport count_ones, trailing_zeros

import numpy as np

from operant._utils.modules import picklable
from operant.engine.arguments import real_array, whole_number
from operant.engine.errors import ArgumentError

cnp.import_array()


cdef cnp.ndarray flag_row(flags, name):
    array = real_array(flags, name)
    if array.ndim != 1:
        raise ArgumentError(f"{name} must have one flag for each world, but has shape {array.shape}")
    return np.ascontiguousarray(array, bool)


@cython.final
cdef class ResetMask:
    """A set of worlds, such as those to reset. It starts empty.

    Anything that takes a ``mask`` takes one. Iterating over it gives its indices in order, ``np.asarray`` gives a
    boolean for each world, and it is true if it holds any world.

    Parameters
    ----------
    num_envs : int
        The size of the batch.

    Examples
    --------
    >>> from operant import ResetMask
    >>> mask = ResetMask.from_done_flags([True, False, False], [False, False, True])
    >>> list(mask), mask.count()
    ([0, 2], 2)
    """

    cdef readonly Py_ssize_t num_envs
    cdef cnp.ndarray memory
    cdef uint64_t* words
    cdef Py_ssize_t num_words

    def __cinit__(self, num_envs):
        self.num_envs = whole_number(num_envs, "num_envs", 0, 2**40)
        self.num_words = (self.num_envs + 63) // 64
        self.memory = np.zeros(self.num_words, "<u8")
        self.words = <uint64_t*>cnp.PyArray_DATA(self.memory)

    @staticmethod
    def from_done_flags(terminated, truncated):
        """Return the set of worlds that have terminated or been truncated.

        Parameters
        ----------
        terminated, truncated : bool arrays of shape (num_envs,), or dicts of them by agent
            The flags that ``step`` returned. With dicts, a world is in the set only if all its agents have ended.
        """
        if isinstance(terminated, dict) and isinstance(truncated, dict) and terminated.keys() == truncated.keys():
            by_agent = [np.logical_or(terminated[agent], truncated[agent]) for agent in terminated]
            terminated = truncated = np.all(by_agent, axis=0)
        cdef cnp.ndarray first = flag_row(terminated, "terminated"), second = flag_row(truncated, "truncated")
        cdef Py_ssize_t k, n = len(first)
        if len(second) != n:
            raise ArgumentError(f"terminated has {n} flags, but truncated has {len(second)}")
        cdef ResetMask mask = ResetMask(n)
        cdef const unsigned char* a = <const unsigned char*>cnp.PyArray_DATA(first)
        cdef const unsigned char* b = <const unsigned char*>cnp.PyArray_DATA(second)
        for k in range(0, n, 64):
            mask.words[k // 64] = pack_flags(a + k, min(64, n - k)) | pack_flags(b + k, min(64, n - k))
        return mask

    cdef Py_ssize_t checked(self, index) except -1:
        return whole_number(index, "index", 0, self.num_envs - 1)

    def set(self, index):
        """Add the world with this index."""
        cdef Py_ssize_t i = self.checked(index)
        self.words[i // 64] |= <uint64_t>1 << i % 64

    def clear(self, index=None):
        """Remove the world with this index, or all worlds if none is given."""
        cdef Py_ssize_t i
        if index is None:
            self.memory.fill(0)
        else:
            i = self.checked(index)
            self.words[i // 64] &= ~(<uint64_t>1 << i % 64)

    def is_set(self, index):
        """Return whether the world with this index is in the set."""
        cdef Py_ssize_t i = self.checked(index)
        return <bint>(self.words[i // 64] >> i % 64 & 1)

    def any(self):
        """Return whether the set holds any world."""
        cdef Py_ssize_t k
        for k in range(self.num_words):
            if self.words[k]:
                return True
        return False

    def count(self):
        """Return the number of worlds in the set."""
        cdef Py_ssize_t k, total = 0
        for k in range(self.num_words):
            total += count_ones(self.words[k])
        return total

    def __iter__(self):
        cdef Py_ssize_t k
        cdef uint64_t bits
        for k in range(self.num_words):
            bits = self.words[k]
            while bits:
                yield 64 * k + trailing_zeros(bits)
                bits &= bits - 1

    def __bool__(self):
        return self.any()

    def __array__(self, dtype=None, copy=None):
        if copy is False:
            raise ValueError("a ResetMask is packed, so it cannot become an array without a copy")
        flags = np.unpackbits(self.memory.view(np.uint8), count=self.num_envs, bitorder="little").view(bool)
        return flags if dtype is None else flags.astype(dtype)

    def __eq__(self, other):
        if not isinstance(other, ResetMask):
            return NotImplemented
        return self.num_envs == other.num_envs and np.array_equal(self.memory, (<ResetMask>other).memory)

    def __reduce__(self):
        return rebuild_mask, (np.asarray(self),)

    def __repr__(self):
        return f"<ResetMask: {self.count()} of {self.num_envs} set>"


@picklable
def rebuild_mask(flags):
    return ResetMask.from_done_flags(flags, flags)
