"""pytorch_mppi swings up a pendulum for planning.py, which gives the samples, the horizon, and plain or compiled."""

from __future__ import annotations

import math
import sys

import torch
from pytorch_mppi import MPPI
from timing import looped, serve

DT, PULL, PER_INERTIA, MAX_SPEED, MAX_TORQUE = 0.05, 15.0, 3.0, 8.0, 2.0


def dynamics(state: torch.Tensor, torque: torch.Tensor) -> torch.Tensor:
    theta, omega = state[:, 0], state[:, 1]
    omega = (omega + DT * (PULL * theta.sin() + PER_INERTIA * torque[:, 0])).clamp(-MAX_SPEED, MAX_SPEED)
    return torch.stack([theta + DT * omega, omega], dim=1)


def cost(state: torch.Tensor, torque: torch.Tensor) -> torch.Tensor:
    theta = (state[:, 0] + math.pi) % math.tau - math.pi
    return theta**2 + 0.1 * state[:, 1] ** 2 + 0.001 * torque[:, 0] ** 2


def main(samples: int, horizon: int, form: str) -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    bounds = {"u_min": torch.tensor([-MAX_TORQUE]), "u_max": torch.tensor([MAX_TORQUE])}
    planner = MPPI(dynamics, cost, 2, torch.tensor([[1.5**2]]), num_samples=samples, horizon=horizon, **bounds)
    if form == "compiled":
        planner.compile()
    state = torch.tensor([math.pi, 0.0])
    serve(looped(lambda: planner.command(state), samples * horizon))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
