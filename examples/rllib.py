"""Ray RLlib's PPO, sampling from Operant's vector entry point, and then scored by operant.run.

pip install "ray[rllib]" torch
python examples/rllib.py [ITERATIONS]
"""

import sys

import torch
from ray.rllib.algorithms.ppo import PPOConfig

import operant
from operant.evaluation.cluster import local_ray

ENV = "operant/CartPole-v1"
ITERATIONS = int(sys.argv[1]) if len(sys.argv) > 1 else 10

config = (
    PPOConfig()
    # With "operant:" in front, Gymnasium imports the package in each of Ray's workers, which registers the id.
    .environment(f"operant:{ENV}")
    # One native batch for each runner, in place of a Python loop over 32 environments.
    .env_runners(num_env_runners=1, num_envs_per_env_runner=32, gym_env_vectorize_mode="vector_entry_point")
    .training(lr=1e-3, train_batch_size_per_learner=4096, minibatch_size=256, num_epochs=6, lambda_=0.95)
    .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False})
    .debugging(seed=0)
)

with local_ray(num_cpus=2):
    algorithm = config.build_algo()
    runners = algorithm.env_runner_group
    print("Sampling from", *runners.foreach_env_runner(lambda one: repr(one.env.unwrapped), local_env_runner=False))
    for iteration in range(1, ITERATIONS + 1):
        sampled = algorithm.train()["env_runners"]
        steps, mean = sampled["num_env_steps_sampled_lifetime"], sampled["episode_return_mean"]
        print(f"Iteration {iteration}: {steps:,.0f} steps, mean return {mean:.1f}", flush=True)
    module = algorithm.get_module()
    algorithm.stop()


def greedy(observations):
    return module.forward_inference({"obs": torch.from_numpy(observations)})["action_dist_inputs"].argmax(dim=1)


print(operant.run(greedy, ENV, operant.RunOptions(episodes=1000)))
