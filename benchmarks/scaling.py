"""CartPole's rate against the batch size, beside whichever peers are installed. It draws the manual's plot."""

from __future__ import annotations

import importlib.util
from pathlib import Path

import gymnasium as gym
from classic import envpool_runner, ours
from report import main, row

from operant._utils.machine import usable_cpus
from operant.cli._timing import rates, readable, vector_runner

PLOT = Path(__file__).parent.parent / "docs/images/scaling.png"
SIZES = [4**k for k in range(11)]
MOST_FOR_ENVPOOL = 16_384  # it takes minutes to build more


def cartpole(seconds: float) -> None:
    curves: dict[str, dict[int, float]] = {}
    for n in SIZES:
        runners = {
            "Operant, default threads": ours("CartPole-v1", n, None),
            "Operant, one thread": ours("CartPole-v1", n, 1),
            "Gymnasium's NumPy vector": vector_runner(gym.make_vec("CartPole-v1", n, "vector_entry_point")),
        }
        if importlib.util.find_spec("envpool") and n <= MOST_FOR_ENVPOOL:
            runners["EnvPool"] = envpool_runner("CartPole-v1", n, n, min(n, usable_cpus()))
        rate = rates(runners, seconds / 2)
        for name, value in rate.items():
            curves.setdefault(name, {})[n] = value
        default, single, *_ = rate.values()
        peer = max(list(rate)[2:], key=rate.__getitem__)
        both = f"{readable(default)} ({readable(single)} on one thread)"
        row(f"A batch of {n:,}", both, f"{readable(rate[peer])} ({peer})", f"{default / rate[peer]:.3g}×")
    if importlib.util.find_spec("matplotlib"):
        draw(curves)


def draw(curves: dict[str, dict[int, float]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=100, layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.loglog(list(curve), list(curve.values()), marker="o", markersize=4, label=name)
    axes.set(xlabel="CartPoles in the batch", ylabel="Steps a second")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(lambda value, _: readable(value))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(PLOT)


if __name__ == "__main__":
    main(__doc__, cartpole)
