"""DQN with step_no_reset and ResetMask, and why the true last observation matters.

    pip install -e ".[train]"
    python examples/dqn.py

It learns to swing a pendulum up from episodes far too short to show a whole swing. That works because a
time limit is no ending: the target bootstraps from the state in which the episode was cut off. Then it
learns again with the common mistake, which stores the next episode's start as that state.

With seeds 0 to 2, the mean returns on the whole task are -138, -139 and -137 with the true last observation,
and -231, -223 and -260 with the mistake.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn
from tqdm import trange

import operant

NUM_ENVS = 64
EPISODE_STEPS = 10  # while learning; the task itself has 200
STARTS = {"y_init": 8}  # at any speed, so that short episodes still reach every state
TORQUES = np.float32([[-2], [0], [2]])
BATCH = 256
LEARNING_RATE = 0.003  # falls linearly to zero
GAMMA = 0.98
EXPLORATION = 0.2
SCALE = 10  # rewards are divided by it


@torch.no_grad()
def greedy(q: nn.Module, observations: np.ndarray) -> np.ndarray:
    return q(torch.from_numpy(observations)).argmax(1).numpy()


def evaluate(q: nn.Module) -> float:
    """The mean return on the whole task."""
    envs = operant.make("Pendulum-v1", 256, seed=1_000_000)
    observations, _ = envs.reset()
    for _ in range(200):
        observations, *_ = envs.step_no_reset(TORQUES[greedy(q, observations)])
    return envs.episode_stats().mean_return


def train(updates: int, seed: int, true_last_observation: bool) -> dict[int, float]:
    """Take one step of every world for each update, and return some evaluations by the steps taken."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    q = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, len(TORQUES)))
    target, optimizer = copy.deepcopy(q), torch.optim.Adam(q.parameters(), fused=True)
    before, after = np.zeros((2, updates, NUM_ENVS, 3), np.float32)
    chosen, paid, final = (np.zeros((updates, NUM_ENVS), dtype) for dtype in (np.int64, np.float32, bool))
    memory = [torch.from_numpy(array).flatten(0, 1) for array in (before, chosen, paid, after, final)]  # views

    envs = operant.make("Pendulum-v1", NUM_ENVS, seed=seed, max_episode_steps=EPISODE_STEPS)
    observations, _ = envs.reset(options=STARTS)
    curve = {}
    for t in trange(updates, desc="true last observation" if true_last_observation else "next episode's start "):
        explore = random.random(NUM_ENVS) < EXPLORATION
        before[t] = observations
        chosen[t] = np.where(explore, random.integers(len(TORQUES), size=NUM_ENVS), greedy(q, observations))

        # No world restarts until it is told to, so `last` is where each action really led.
        last, paid[t], terminated, truncated, _ = envs.step_no_reset(TORQUES[chosen[t]])
        ended = operant.ResetMask.from_done_flags(terminated, truncated)
        observations, _ = envs.reset_envs(ended, options=STARTS)
        after[t] = last if true_last_observation else observations
        final[t] = terminated  # and not truncated: the future goes on beyond a time limit

        rows = torch.randint((t + 1) * NUM_ENVS, (BATCH,))
        states, actions, rewards, successors, ends = (column[rows] for column in memory)
        with torch.no_grad():  # double DQN: one network chooses and the other values
            future = target(successors).gather(1, q(successors).argmax(1, keepdim=True))[:, 0]
        values = q(states).gather(1, actions[:, None])[:, 0]
        loss = nn.functional.mse_loss(values, rewards / SCALE + GAMMA * future * ~ends)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - t / updates)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if t % 25 == 0:
            target.load_state_dict(q.state_dict())
        if (updates - 1 - t) % 200 == 0:
            curve[(t + 1) * NUM_ENVS] = evaluate(q)
    return curve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--updates", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("runs"), help="the folder for the curves")
    arguments = parser.parse_args()
    if arguments.updates < 1 or arguments.seed < 0:
        parser.error(f"--updates must be above 0 and --seed at least 0, not {arguments.updates} and {arguments.seed}")
    arguments.output.mkdir(parents=True, exist_ok=True)

    torch.set_num_threads(1)
    axes = Figure(layout="constrained").add_subplot(title="DQN on Pendulum-v1", xlabel="steps", ylabel="mean return")
    for label, right_way in ("true last observation", True), ("next episode's start", False):
        curve = train(arguments.updates, arguments.seed, right_way)
        axes.plot(list(curve), list(curve.values()), label=label)
        print(f"Mean return with the {label}: {curve[max(curve)]:.0f}")
    axes.legend()
    axes.figure.savefig(arguments.output / "dqn.png")
    print(f"Saved {arguments.output / 'dqn.png'}")


if __name__ == "__main__":
    main()
