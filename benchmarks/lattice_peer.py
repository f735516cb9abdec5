"""murk's half of lattice.py, which runs it on one core in an interpreter that has that package."""

from __future__ import annotations

import sys

import murk
import numpy as np
from timing import Runner, looped, serve


def diffusion(space: str, side: int, worlds: int, with_commands: bool) -> Runner:
    configs = [murk.Config() for _ in range(worlds)]
    for seed, config in enumerate(configs):
        if space == "Hex2D":
            config.set_space_hex2d(side, side)
        else:
            config.set_space_square4(side, side, murk.EdgeBehavior.Absorb)
        config.add_field("heat", murk.FieldType.Scalar, murk.FieldMutability.PerTick)
        config.set_dt(1.0)
        config.set_seed(seed)
        murk.ScalarDiffusion(0, 0, coefficient=0.1, sources=[(0, 10.0)], max_degree=6).register(config)
    batch = murk.BatchedWorld(configs, [murk.ObsEntry(0)])
    output, mask = np.empty(worlds * side**2, np.float32), np.empty(worlds * side**2, np.uint8)
    commands = [[murk.Command.set_field(0, [i % side, 3], 5.0)] if with_commands else [] for i in range(worlds)]
    for _ in range(10 * side):  # until the heat has spread, so that no subnormal number slows it
        batch.step_and_observe(commands, output, mask)
    return looped(lambda: batch.step_and_observe(commands, output, mask), output.size)


if __name__ == "__main__":
    space, side, worlds, with_commands = sys.argv[1:]
    serve(diffusion(space, int(side), int(worlds), with_commands == "True"))
