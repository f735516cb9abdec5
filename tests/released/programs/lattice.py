"""A user's program, written for release 0.1: a lattice with compiled and Python propagators, a task and a log."""

import io
import zlib
from pathlib import Path

import numpy as np

import operant
from operant import BatchedEngine, ObsEntry, ObsSpec
from operant.lattice import (
    Agent,
    AgentDisk,
    Field,
    Lattice,
    LatticeTask,
    Pool,
    PythonPropagator,
    ReplayWriter,
    Reward,
    SetField,
    SetFields,
    Square4,
    verify_replay,
)


def grow(reads, reads_previous, writes, tick_id, dt, cell_count):
    (fuel,) = reads_previous
    writes[0][:] = fuel + np.float32(dt / 4) * fuel * (1 - fuel)


def warmth(fields, cells):
    return np.take_along_axis(fields["fire"], cells, axis=1)


def burnt(fields, cells):
    return warmth(fields, cells)[:, 0] > 0.75


def forest():
    wildfire = operant.load(Path(__file__).with_name("wildfire.pyx")).Wildfire
    fields = [Field("fire", initial=np.eye(30)[7]), Field("fuel", initial=0.5), Field("wind", "Static", 2, 0.5)]
    growth = PythonPropagator("grow", grow, reads_previous=["fuel"], writes=[("fuel", "Full")])
    return Lattice(Square4(5, 6, "Wrap"), fields, [growth, wildfire("fire", "fuel", "wind")], dt=0.5)


def patrol():
    ranger = Agent(goals=[(0, 0)], reward=Reward(step=-0.125, goal=2), observes=[ObsEntry("fire", AgentDisk(1))])
    return LatticeTask(forest(), [ranger], warmup=2, max_episode_steps=15, reward_fn=warmth, terminated_fn=burnt)


def crc(*arrays):
    return zlib.crc32(b"".join(np.asarray(array).tobytes() for array in arrays))


def main():
    spec = ObsSpec([ObsEntry("fire", AgentDisk(2), pool=Pool("Mean", 2, 2), normalize=(0, 2))])
    engine = BatchedEngine.from_env(forest(), 6, seed=1, obs_spec=spec)
    output, mask = np.empty((6, 1, engine.obs_output_len), np.float32), np.empty((6, 1, engine.obs_mask_len), np.uint8)
    file = io.BytesIO()
    log = ReplayWriter(file, engine, world=2)
    for tick in range(8):
        commands = [[SetField("fire", (tick % 6, 1), 0.25), SetField("wind", (0, 0), 1)]] * 6
        result = engine.step_and_observe(commands, output, mask, centres=np.ones((6, 1, 2), int))
        log.record(commands)
    print(crc(output, mask), engine.snapshot_hash(2), [int(receipt.reason_code) for receipt in result.receipts[0]])
    print(verify_replay(io.BytesIO(file.getvalue()), forest()).ok)

    try:
        engine.step_all(SetFields("fire", [(0, 0)], values=-2.0, worlds=[3]))
    except operant.StepError as error:
        print([int(world) for world in error.worlds], [engine.world_tick(world) for world in range(6)])

    envs = operant.make(patrol(), 40, seed=2)
    envs.reset()
    for step in range(25):
        obs, reward, terminated, truncated, _ = envs.step((np.arange(40) + step // 3) % 5)
    print(crc(obs, reward, terminated, truncated), envs.episode_stats())
