"""Score three guards on each orbital -v1 id: one that coasts, one that burns at random, and a scripted one.

Run it with `python examples/orbital_baselines.py`.
"""

import operant
from operant import orbital


def scores(key, episodes):
    """A result for each guard, over the seeds from 0."""
    env_id, options = key.title().replace("_", "") + "-v1", operant.RunOptions(episodes=episodes)
    guards = orbital.ZeroControl(), operant.RandomModel(), orbital.scripted_guard(key)
    return [operant.run(guard, env_id, options) for guard in guards]


if __name__ == "__main__":
    print("| Id | Coast | Random | Scripted |\n|---|---|---|---|")
    for key in list(orbital.GameKey)[1:]:
        results = scores(key, 1000)
        cells = [f"{r.mean_reward:,.1f} ± {r.reward_stderr:,.1f} ({r.success_rate:.0%})" for r in results]
        print("|", " | ".join([f"`{results[0].env.removeprefix('operant/')}`", *cells]), "|")
