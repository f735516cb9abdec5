"""A task of one's own from a lattice: graze a meadow of hexagons that grows back slowly."""

import numpy as np

import operant
from operant import ObsEntry
from operant.lattice import Agent, AgentDisk, Field, Hex2D, Lattice, LatticeTask, ResourceField, Reward

meadow = Lattice(
    Hex2D(10, 10),
    fields=[Field("grass", initial=1.0), Field("sheep")],
    propagators=[ResourceField("grass", "sheep", consumption_rate=1.0, regrowth_rate=0.01)],
    dt=1.0,
)
sheep = Agent(
    marker="sheep",
    reward=Reward(fields={"grass": 1.0}),
    observes=[ObsEntry("grass", AgentDisk(1))],
    bounds=(0, 1),
)
operant.register("Forage-v0", LatticeTask(meadow, [sheep], max_episode_steps=100))

# Where each action leads in the 3×3 window. Action 0 stays.
SLOTS = [4] + [3 * (q + 1) + (r + 1) for q, r in meadow.space.offsets]


def mean_return(policy):
    envs = operant.make("Forage-v0", num_envs=1024, seed=0)
    observations, _ = envs.reset()
    for _ in range(100):
        observations, *_ = envs.step(policy(observations))
    return envs.episode_stats().mean_return


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print(f"random: {mean_return(lambda seen: rng.integers(7, size=len(seen))):.1f}")
    print(f"greedy: {mean_return(lambda seen: seen[:, SLOTS[1:]].argmax(axis=1) + 1):.1f}")
