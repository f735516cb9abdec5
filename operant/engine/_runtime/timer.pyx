"""Adds up the time that the tiles spend in each hook."""

cimport cython

from operant._utils.arrays cimport address

import numpy as np

ACCOUNTS = ("step", "observe", "reset", "derive", "wrappers", "outputs", "callbacks")  # in the order of Account


@cython.final
cdef class HookTimer:
    def __init__(self):
        self.memory = np.zeros((1, NUM_ACCOUNTS))

    def start(self, layout):
        self.memory, self.tile_size = np.zeros((layout.num_tiles, NUM_ACCOUNTS)), layout.tile_size
        self.seconds = <double*>address(self.memory)

    def stop(self):
        self.seconds = NULL

    def totals(self):
        return dict(zip(ACCOUNTS, self.memory.sum(axis=0).tolist()))
