"""PufferLib's own trainer on 1,024 native worlds. Its dashboard shows the progress.

pip install -e ".[train]" && sh scripts/install-pufferlib.sh
python examples/puffer_ppo.py [ID] [STEPS] [PufferEnv | Serial | Multiprocessing]
"""

import functools
import sys

import pufferlib.models
import pufferlib.vector
import torch
from matplotlib.figure import Figure
from pufferlib import pufferl

import operant


def main(env="CartPole-v1", steps=2_000_000, backend="PufferEnv"):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    copies = 1 if backend == "PufferEnv" else 2
    creator = functools.partial(operant.puffer_env, env, 1024 // copies, log_interval=32)
    vecenv = pufferlib.vector.make(creator, backend=backend, num_envs=copies, overwork=True)

    config = pufferl.load_config("default")["train"]
    config |= {"env": env, "device": "cpu", "optimizer": "adam", "use_rnn": False, "data_dir": "runs"}
    config |= {"total_timesteps": int(steps), "bptt_horizon": 32, "minibatch_size": 2048, "gamma": 0.98}
    trainer = pufferl.PuffeRL(config, vecenv, pufferlib.models.Default(vecenv.driver_env, hidden_size=64))
    curve = {}
    try:
        while trainer.global_step < int(steps):
            if returns := trainer.evaluate().get("episode_return"):
                curve[trainer.global_step] = returns[-1]
            trainer.train()
    finally:
        trainer.close()

    axes = Figure(layout="constrained").add_subplot(title=env, xlabel="steps", ylabel="mean return")
    axes.plot(list(curve), list(curve.values()))
    axes.figure.savefig("runs/pufferlib.png")
    print(f"Mean return: {curve[max(curve)]:.4g}" if curve else "No episode has ended.")


if __name__ == "__main__":
    arguments, sys.argv[1:] = sys.argv[1:], []  # load_config reads the command line too
    main(*arguments)
