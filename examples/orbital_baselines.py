"""Score three guards on each orbital -v1 id: one that coasts, one that burns at random, and a scripted one.

Run it with `python examples/orbital_baselines.py`.
"""

import numpy as np

import operant
from operant import orbital


def station_keeper(offset, **scenario):
    """A guard that regulates to a fixed offset (radial, along-track, normal) from the bandit."""
    regulator = orbital.LQRFeedback(max_dv_mps=0.5, n_vehicles=1, **scenario)
    shift = np.concatenate([np.zeros(6), offset, np.zeros(3)])  # the view has the guard's state, then the bandit's

    def guard(observations):
        return regulator(None, observations + shift)[0].dv[:, 0]

    return guard


def scripted_guard(key):
    config = orbital.make_learnable(key)
    scenario = {"dt": config.dt, "n_opponents": 1, "mean_motion": config.mean_motion, "command_cls": config.command_cls}
    match key:
        case "pursuit_evasion":
            shy = {"avoidance_gain_mps": 10, "avoidance_sigma_m": 1600}
            return orbital.GlideslopeToLady(max_dv_mps=0.5, state_dim=6, **shy, **scenario)
        case "lady_bandit_guard":
            return orbital.LQRFeedback(max_dv_mps=0.5, to_origin=True, **scenario)
        case "get_off_my_lawn":
            return orbital.GlideslopeIntercept(max_dv_mps=0.3, state_dim=6, **scenario)
    return station_keeper((0, 0, 500) if key == "sun_blocking" else (-500, 0, 0), **scenario)


def scores(key, episodes):
    """A result for each guard, over the seeds from 0."""
    env_id, options = key.title().replace("_", "") + "-v1", operant.RunOptions(episodes=episodes)
    guards = orbital.ZeroControl(), operant.RandomModel(), scripted_guard(key)
    return [operant.run(guard, env_id, options) for guard in guards]


if __name__ == "__main__":
    print("| Id | Coast | Random | Scripted |\n|---|---|---|---|")
    for key in list(orbital.GameKey)[1:]:
        results = scores(key, 1000)
        cells = [f"{r.mean_reward:,.1f} ± {r.reward_stderr:,.1f} ({r.success_rate:.0%})" for r in results]
        print("|", " | ".join([f"`{results[0].env.removeprefix('operant/')}`", *cells]), "|")
