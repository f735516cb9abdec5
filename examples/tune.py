"""A search for PPO's settings with Ray Tune, which stops bad trials early. The winner is then tried on fresh seeds.

pip install "ray[tune]"
python examples/tune.py [ENV] [--trials N] [--steps N] [--seeds N]
"""

import argparse
import contextlib
from pathlib import Path

import numpy as np
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

import operant
from operant.evaluation.cluster import local_ray

SPACE = {
    "learning_rate": tune.loguniform(3e-4, 3e-2),
    "entropy": tune.loguniform(1e-4, 0.1),
    "gae_lambda": tune.uniform(0.8, 0.98),
    "epochs": tune.choice([1, 2, 4]),
}
STAGES = 8  # a trial is scored after each eighth of its steps
SEARCH_EPISODES, FRESH_EPISODES = range(10**9, 10**9 + 200), range(2 * 10**9, 2 * 10**9 + 1000)


def score(policy, env, episodes):
    """The mean return, which in a game is also the mean over the agents."""
    result = operant.run(policy, env, operant.RunOptions(seeds=episodes), progress=False)
    return float(result.columns["reward"].mean())


def trial(settings, env, steps):
    reported = 0

    def report(state):
        nonlocal reported
        stage = min(STAGES, STAGES * state.steps // steps)
        if stage > reported:
            reported = stage
            # If the scheduler stops the trial, this call does not return.
            tune.report({"stage": stage, "steps": state.steps, "score": score(state.policy, env, SEARCH_EPISODES)})

    operant.train(env, steps=steps, seed=0, threads=1, callback=report, **settings)


def search(env, trials, steps):
    """After a quarter of the steps, and again after half, only the better half of the trials goes on."""
    scheduler = ASHAScheduler(time_attr="stage", max_t=STAGES, grace_period=STAGES // 4, reduction_factor=2)
    tuner = tune.Tuner(
        tune.with_parameters(trial, env=env, steps=steps),
        param_space=SPACE,
        tune_config=tune.TuneConfig(
            metric="score", mode="max", scheduler=scheduler, num_samples=trials, reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=str(Path("runs/tune").resolve()), verbose=0),
    )
    np.random.seed(0)  # Tune draws the settings from NumPy's global stream
    return [result for result in tuner.fit() if result.error is None]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("env", nargs="?", default="Acrobot-v1")
    parser.add_argument("--trials", type=int, default=16)
    parser.add_argument("--steps", type=int, default=500_000, help="of a trial that is not stopped")
    parser.add_argument("--seeds", type=int, default=5, help="on which the winner is trained again")
    arguments = parser.parse_args()
    if min(arguments.trials, arguments.steps, arguments.seeds) < 1:
        parser.error("--trials, --steps and --seeds must be at least 1")
    env, steps = arguments.env, arguments.steps
    try:
        history = operant.train(env, steps=1).history
    except operant.ConfigError as error:
        parser.error(str(error))
    if "vs_random" in history:
        parser.error(f"{env} is learned by self-play, whose mean return says nothing. Make score() use an opponent.")

    # To search on a cluster, call ray.init(address) first.
    with contextlib.nullcontext() if ray.is_initialized() else local_ray():
        results = search(env, arguments.trials, steps)
    finished = [result for result in results if result.metrics["stage"] == STAGES]
    if not finished:
        raise SystemExit("No trial finished. Their errors are in runs/tune.")
    for result in results:
        print(f"Trial: {result.metrics['score']:.1f} after {result.metrics['steps']:,} steps, with {result.config}")
    best = max(finished, key=lambda result: result.metrics["score"])
    print(f"Stopped {len(results) - len(finished)} of {len(results)} trials early.")
    print(f"Winner: {best.metrics['score']:.1f}, with {best.config}")

    # The best of many noisy scores is too high, so report one from seeds and episodes that the search did not use.
    for name, settings in ("winner", best.config), ("defaults", {}):
        runs = (operant.train(env, steps=steps, seed=seed, **settings) for seed in range(1, arguments.seeds + 1))
        scores = [score(run.policy, env, FRESH_EPISODES) for run in runs]
        print(f"Fresh seeds, {name}: mean {np.mean(scores):.1f}, of", *(f"{value:.1f}" for value in scores))


if __name__ == "__main__":
    main()
