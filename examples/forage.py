"""A foraging colony in Python alone: ants find food among rocks, mark a trail to it and carry it to their nest."""

from dataclasses import replace

import numpy as np

import operant
from operant import ObsEntry
from operant.lattice import (
    Agent,
    AgentDisk,
    Deposit,
    Drop,
    Field,
    Hex2D,
    Lattice,
    LatticeTask,
    MorphologicalOp,
    PickUp,
    ScalarDiffusion,
    Scatter,
)

STEPS = 200

ground = Lattice(
    Hex2D(14, 14),
    fields=[
        Field("rock", "Static"),
        Field("nest", "Static"),
        Field("food", "Sparse"),
        Field("nest_scent"),
        Field("trail"),
        Field("ants"),
    ],
    propagators=[
        ScalarDiffusion("nest_scent", "nest_scent", 0.14, decay=0.05, walls="rock", emissions={"nest": 0.05}),
        ScalarDiffusion("trail", "trail", 0.02, decay=0.05, walls="rock"),
    ],
    dt=1.0,
    on_reset=[
        Scatter("nest", count=1),
        MorphologicalOp("nest", "nest"),  # widens it to the cells around
        Scatter("rock", count=25, avoid="nest"),
        Scatter("food", count=4, value=8, avoid=["nest", "rock"]),
    ],
)

SENSES = "rock", "ants", "nest", "food", "nest_scent", "trail"
ant = Agent(
    marker="ants",
    starts="nest",
    walls="rock",
    solid=True,
    actions=[PickUp("food"), Drop("food", on="nest", reward=1)],
    every_step=[Deposit("trail", carrying="food")],
    observes=[*(ObsEntry(name, AgentDisk(1)) for name in SENSES), "carried"],
)
# A nest in a corner has only three cells, so the other ants start anywhere.
scout = replace(ant, starts=None)
colony = LatticeTask(ground, [ant] * 3 + [scout] * 3, warmup=20, max_episode_steps=STEPS, ends_when_empty="food")

# Action 0 stays, and 1 to 6 move. These are the slots of the 3×3 window to which they lead.
HERE, AROUND = 4, [3 * (q + 1) + (r + 1) for q, r in ground.space.offsets]
PICK_UP, DROP = 7, 8


def forager(observations, rng):
    """One ant's action in each world. With food it follows the nest's scent, and without, a trail outwards."""
    windows = observations[:, :-1].reshape(-1, len(SENSES), 9).swapaxes(0, 1)
    here = dict(zip(SENSES, windows[..., HERE], strict=True))
    around = dict(zip(SENSES, windows[..., AROUND], strict=True))
    loaded = observations[:, -1] > 0

    homewards = around["nest_scent"] > here["nest_scent"][:, None]
    searching = 4 * (around["food"] > 0) + (~homewards & (around["trail"] > 0.1))
    appeal = np.where(loaded[:, None], homewards, searching) + 1.2 * rng.random(homewards.shape)
    actions = 1 + np.where(around["rock"] + around["ants"] > 0, -1, appeal).argmax(axis=1)
    actions[~loaded & (here["food"] > 0)] = PICK_UP
    actions[loaded & (here["nest"] > 0)] = DROP
    return actions


def wanderer(observations, rng):
    return rng.integers(DROP + 1, size=len(observations))


def food_delivered(policy, worlds=64, seed=0):
    """The mean for each colony, in one episode's time."""
    envs, rng, total = operant.make_multi(colony, worlds, seed=seed), np.random.default_rng(seed), 0.0
    observations, _ = envs.reset()
    for _ in range(STEPS):
        observations, rewards, *_ = envs.step({name: policy(seen, rng) for name, seen in observations.items()})
        total += sum(rewards.values()).mean()
    return total


if __name__ == "__main__":
    print(f"random: {food_delivered(wanderer):.1f}")
    print(f"scripted: {food_delivered(forager):.1f}")
