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
SETUPS = (1, True), (1, False), (2, False)  # PyTorch's threads, and whether each environment has a process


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


def new_model(seed: int, threads: int, in_processes: bool) -> Any:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

    torch.set_num_threads(threads)
    processes = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}} if in_processes else {}
    envs = VecNormalize(make_vec_env(make_env, 8, seed, **processes))
    return PPO("MlpPolicy", envs, seed=seed, device="cpu", **SETTINGS)


def update_time(setup: tuple[int, bool]) -> float:
    model = new_model(0, *setup).learn(1)
    began = time.perf_counter()
    model.learn(2048, reset_num_timesteps=False).env.close()
    return time.perf_counter() - began


def main(seed: int, time_out: float = TIME_OUT) -> None:
    fastest = min(SETUPS, key=update_time)
    began, seconds, solved, mean_return = time.perf_counter(), 0.0, False, 0.0
    model = new_model(seed, *fastest)
    while seconds < time_out and not solved:
        model.learn(1, reset_num_timesteps=False)  # one rollout and its update
        seconds += time.perf_counter() - began
        mean_return = statistics.fmean([episode["r"] for episode in model.ep_info_buffer][-20:] or [0])
        solved = mean_return >= PROMISING and is_solved(model)
        began = time.perf_counter()
    model.env.close()
    print(json.dumps({"seconds": seconds, "solved": solved, "steps": model.num_timesteps, "mean_return": mean_return}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
