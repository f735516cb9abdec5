"""Evaluate a guard policy over 1,000 seeds of lady-bandit-guard, and animate its typical win.

Run it with `python examples/orbital_evaluate.py episode.gif`. The animation needs the `plot` extra.
"""

import argparse

import numpy as np

import operant
from operant.orbital import (
    BySide,
    ConstantMass,
    ICSpec,
    MinSeparation,
    OrbitalGymEnv,
    Outcome,
    RelativeEllipse,
    RolloutScene,
    lbg_episode_metrics,
    make_lady_bandit_guard,
    save_animation,
    tree_map,
)
from operant.orbital.policies import GlideslopeToLady
from operant.orbital.rollout import rollout

# Two guards circle the lady, and a bandit starts anywhere on a wider ellipse.
guards = RelativeEllipse(radial_ellipse_m=300, mass_sampler=ConstantMass(10))
bandits = RelativeEllipse(radial_ellipse_m=700, sigma_radial_ellipse_m=100)
starts = ICSpec(guards, bandits, validators=[MinSeparation(200)])
config = make_lady_bandit_guard(n_guards=2, ic_sampler=starts, catch_radius_m=30, breach_radius_m=20)
env = OrbitalGymEnv(config)


@operant.batched
def block(policy_state, view, seed, t):
    """The policy under test: each guard makes for a point just ahead of the bandit on its way to the lady."""
    seen = view.reshape(len(view), 2, 3, 6)  # world, observer, object, state
    error = 0.9 * seen[:, :, 2] - seen[:, [0, 1], [0, 1]]
    return env.guard_command_cls(dv=0.003 * error[..., :3] + 0.25 * error[..., 3:]), policy_state


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", nargs="?", default="episode.gif", help="a GIF or video file")
parser.add_argument("--dpi", type=int, default=80)
arguments = parser.parse_args()

intruder = GlideslopeToLady(
    max_dv_mps=0.25, dt=config.dt, n_opponents=2, mean_motion=env.mean_motion, state_dim=6, avoidance_gain_mps=0.5
)
traj = rollout(env, BySide(guard=block, bandit=intruder), None, seed=range(1000), n_steps=config.max_steps)
metrics = lbg_episode_metrics(traj, config)

print("outcome   episodes  mean steps  guards' Δv (m/s)")
for outcome in Outcome:
    if (chosen := metrics.outcome == outcome).any():
        steps, spent = metrics.steps[chosen].mean(), metrics.dv_guard[chosen].mean()
        print(f"{outcome.name:9} {chosen.sum():8} {steps:11.1f} {spent:17.1f}")

catches = np.flatnonzero(metrics.outcome == Outcome.CATCH)
seed = catches[np.argsort(metrics.steps[catches])[len(catches) // 2]]
episode = tree_map(lambda array: array[seed], traj)
scene = RolloutScene(episode, config, mode="2d", show_thrust=True, title_prefix=f"Seed {seed},")
print("Saved", save_animation(scene, arguments.output, dpi=arguments.dpi))
