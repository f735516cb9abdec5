"""Stable-Baselines3's half of hard_tasks.py: PPO on the real MiniGrid, until it reaches the score or runs out of time.

It needs no Operant. Its last line is JSON.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from typing import Any

DOOR_KEY, GOAL = "MiniGrid-DoorKey-8x8-v0", 0.95
PROMISING = 0.5  # until its episodes in training return this much, neither learner is scored
TIME_OUT = 120

# From hyperparams/ppo.yml of RL Baselines3 Zoo, for DoorKey-5x5, with 8 normalized environments. The rest are defaults.
SETTINGS = {"n_steps": 128, "batch_size": 64, "n_epochs": 10, "learning_rate": 2.5e-4, "ent_coef": 0.0}


def make_env() -> Any:
    """The view alone. The mission never changes, and FlatObsWrapper would spend 2,688 inputs on it."""
    import gymnasium as gym
    from minigrid.wrappers import ImgObsWrapper

    return gym.wrappers.FlattenObservation(ImgObsWrapper(gym.make(DOOR_KEY)))


def is_solved(model: Any) -> bool:
    """Over 1,000 fresh episodes, which end early once the goal is out of reach or the first 20 are hopeless."""
    env, normalize, total = make_env(), model.get_vec_normalize_env().normalize_obs, 0.0
    for episode in range(1, 1001):
        observation, over = env.reset(seed=1_000_000 + episode)[0], False
        while not over:
            action = model.predict(normalize(observation), deterministic=True)[0]
            observation, reward, terminated, truncated, _ = env.step(action)
            total, over = total + reward, terminated or truncated
        if episode - total > (4 if episode <= 20 else 1000 * (1 - GOAL)):
            return False
    return True


def main(seed: int, time_out: float = TIME_OUT) -> None:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    PPO("MlpPolicy", make_env(), device="cpu")  # imports what training needs
    began, seconds, solved, mean_return = time.perf_counter(), 0.0, False, 0.0
    envs = VecNormalize(make_vec_env(make_env, 8, seed))
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu", **SETTINGS)
    while seconds < time_out and not solved:
        model.learn(1, reset_num_timesteps=False)  # one rollout and its update
        seconds += time.perf_counter() - began
        mean_return = statistics.fmean([episode["r"] for episode in model.ep_info_buffer][-20:] or [0])
        solved = mean_return >= PROMISING and is_solved(model)
        began = time.perf_counter()
    print(json.dumps({"seconds": seconds, "solved": solved, "steps": model.num_timesteps, "mean_return": mean_return}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
