"""Stable-Baselines3's PPO on 64 native worlds.

    pip install -e ".[sb3,train]"
    python examples/sb3_ppo.py [ID] [STEPS]
"""

import sys
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from tqdm import tqdm

import operant

env = sys.argv[1] if len(sys.argv) > 1 else "CartPole-v1"
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 200_000

envs = operant.sb3_env(env, 64)
model = PPO("MlpPolicy", envs, n_steps=32, batch_size=512, n_epochs=5, learning_rate=0.002, seed=0)
curve = {}


def report(*_):
    bar.update(min(model.num_timesteps, steps) - bar.n)
    if model.ep_info_buffer and model.num_timesteps % (32 * envs.num_envs) == 0:
        curve[model.num_timesteps] = fmean(episode["r"] for episode in model.ep_info_buffer)
    return True


with tqdm(total=steps, unit="step", unit_scale=True) as bar:
    model.learn(steps, report)
print(f"Mean return: {evaluate_policy(model, operant.sb3_env(env, 100, seed=1), 100)[0]:.4g}")

Path("runs").mkdir(exist_ok=True)
axes = Figure(layout="constrained").add_subplot(title=env, xlabel="steps", ylabel="mean return")
axes.plot(list(curve), list(curve.values()))
axes.figure.savefig("runs/sb3.png")
