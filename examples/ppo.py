"""PPO with a loss of your own in PyTorch, on any registered id or .pyx file.

    pip install -e ".[train]"
    python examples/ppo.py CartPole-v1
    python examples/ppo.py examples/quadrotor.pyx --steps 10_000_000

operant.collect plays each rollout in compiled code. PyTorch learns from it on a copy of the policy, and the
policy then takes the new weights back. In a game, agents with equal spaces share a policy.
"""

import argparse
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import batch_space
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

import operant

EVALUATION_BUDGET = 200_000_000  # steps of all worlds together, for episodes that have no time limit


@dataclass
class Settings:
    steps: int = 2_000_000  # of all agents together
    num_envs: int = 1024
    horizon: int = 16  # steps of each world between updates
    minibatch: int = 2048
    epochs: int = 1
    hidden: int = 48
    learning_rate: float = 0.006  # falls linearly to zero
    gamma: float = 0.995
    gae_lambda: float = 0.995
    clip: float = 0.2
    entropy: float = 0.01
    seed: int = 0


def advantages_of(rollout: operant.Rollout, settings: Settings) -> np.ndarray:
    """Generalized advantage estimates. ``next_values`` is already right at a time limit and after a termination."""
    advantages = (rollout.rewards + settings.gamma * rollout.next_values - rollout.values).astype(np.float32)
    carried = np.float32(settings.gamma * settings.gae_lambda) * ~(rollout.terminated | rollout.truncated)
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += carried[t] * advantages[t + 1]
    return advantages


def track(mean: Tensor, deviation: Tensor, batch: Tensor, share: float) -> None:
    """Give ``batch`` this share in a running mean and standard deviation."""
    batch_mean = batch.double().mean(0)
    variance = (batch - batch_mean).square().mean(0) + (1 - share) * (batch_mean - mean).square()
    deviation.copy_(deviation.square().lerp(variance, share).sqrt().clamp(min=1e-4))
    mean.lerp_(batch_mean, share)


class Learner:
    """Trains the policy of some agents."""

    def __init__(self, spaces: tuple[Any, Any], agents: list[str], settings: Settings) -> None:
        self.agents, self.settings, self.updates = agents, settings, 0
        hidden = settings.hidden, settings.hidden
        self.policy = operant.Policy(*spaces, hidden, settings.seed, agents=agents if len(agents) > 1 else ())
        self.policy.statistics["input_limit"] = 10
        self.module = module = self.policy.to_torch()
        for layer, gain in zip([*module.layers, module.action, module.value], (1, 2**0.5, 0.01, 0.01), strict=True):
            torch.nn.init.orthogonal_(layer.weight, gain)
        self.policy.update_from_torch(module)
        self.optimizer = torch.optim.Adam(module.parameters(), betas=(0.7, 0.99), eps=1e-5, fused=True)

    def table(self, rollouts: dict[str, operant.Rollout]) -> dict[str, Tensor]:
        """A row for each step that one of these agents took. Steps after an agent has left are dropped."""
        parts = []
        for index, agent in enumerate(self.agents):
            rollout = rollouts[agent]
            advantages = advantages_of(rollout, self.settings)
            columns = {
                "observations": rollout.observations,
                "actions": rollout.raw_actions,
                "masks": rollout.action_masks,
                "agents": np.full(advantages.shape, index),
                "log_probs": rollout.log_probs,
                "rewards": rollout.rewards,
                "advantages": advantages,
                "returns": advantages + rollout.values,
            }
            parts.append({name: column[rollout.active] for name, column in columns.items() if column is not None})
        return {name: torch.from_numpy(np.concatenate([part[name] for part in parts])) for name in parts[0]}

    def start(self, table: dict[str, Tensor]) -> None:
        """Take the first statistics from random play."""
        module = self.module
        track(module.input_mean, module.input_deviation, module.numbers(table["observations"]), 1)
        # The value starts at that of random play. From zero, its long drift would drown a rare reward.
        module.value_mean.copy_(table["rewards"].mean() / (1 - self.settings.gamma))
        self.policy.update_from_torch(module)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        module, clip = self.module, self.settings.clip
        log_probs, entropy, values = module.evaluate(
            batch["observations"], batch["actions"], batch.get("masks"), batch["agents"]
        )
        ratio, advantages = (log_probs - batch["log_probs"]).exp(), batch["advantages"]
        gain = torch.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
        error = (values - batch["returns"]) / module.value_deviation
        return (2 * error.square() - gain - self.settings.entropy * entropy).mean()

    def update(self, table: dict[str, Tensor], learning_rate: float) -> None:
        module, settings, count = self.module, self.settings, len(table["returns"])
        if not count:
            return
        self.updates += 1
        self.optimizer.param_groups[0]["lr"] = learning_rate
        deviation, mean = torch.std_mean(table["advantages"], correction=0)
        table["advantages"] = (table["advantages"] - mean) / (deviation + 1e-8)
        # Returns change as the policy does, so their statistics forget.
        track(module.value_mean, module.value_deviation, table["returns"], 1 / min(self.updates, 5))
        for _ in range(settings.epochs):
            for rows in torch.randperm(count).chunk(math.ceil(count / settings.minibatch)):
                batch = {name: column.index_select(0, rows) for name, column in table.items()}
                self.optimizer.zero_grad()
                self.loss(batch).backward()
                self.optimizer.step()
                if hasattr(module, "log_deviation"):  # beyond its range it would get no gradient, and stay there
                    module.log_deviation.data.clamp_(-5, 0)
        track(module.input_mean, module.input_deviation, module.numbers(batch["observations"]), 1 / (self.updates + 1))
        self.policy.update_from_torch(module)  # which refuses weights that are not finite


def collect(envs: operant.AgentRows, policies: dict[str, operant.Policy], steps: int) -> dict[str, operant.Rollout]:
    """A rollout for each agent, even if there is only one."""
    rollouts = operant.collect(envs.envs, policies, steps)
    return rollouts if isinstance(rollouts, dict) else {envs.agents[0]: rollouts}


class PPO:
    def __init__(self, envs: operant.AgentRows, settings: Settings) -> None:
        torch.manual_seed(settings.seed)
        self.envs, self.settings, self.steps = envs, settings, 0
        seen, played = envs.envs.single_observation_space, envs.envs.single_action_space
        is_game = isinstance(envs.envs, operant.MultiAgentVectorEnv)
        spaces = {agent: (seen[agent], played[agent]) if is_game else (seen, played) for agent in envs.agents}
        self.learners, self.policies = [], {}
        for agent, own in spaces.items():
            if agent not in self.policies:
                self.learners.append(Learner(own, [other for other in spaces if spaces[other] == own], settings))
                self.policies |= dict.fromkeys(self.learners[-1].agents, self.learners[-1].policy)

    def stagger(self) -> None:
        """Play while the worlds restart in turn. In lockstep, a rollout would show one moment only."""
        envs = self.envs
        envs.reset(seed=self.settings.seed)
        pause = math.ceil(min(envs.max_episode_steps or 100, 1000) / 50)
        for worlds in np.array_split(np.arange(envs.num_worlds), 50):
            envs.reset_envs(worlds)
            rollouts = collect(envs, self.policies, pause)
        envs.episode_stats()  # forget those episodes
        for learner in self.learners:
            if len((table := learner.table(rollouts))["rewards"]):
                learner.start(table)

    def train(self) -> Iterator[int]:
        """Yield the number of steps so far after each update."""
        settings = self.settings
        self.stagger()
        while self.steps < settings.steps:
            rollouts = collect(self.envs, self.policies, settings.horizon)
            for learner in self.learners:
                learner.update(learner.table(rollouts), settings.learning_rate * (1 - self.steps / settings.steps))
            self.steps += settings.horizon * self.envs.num_rows
            yield self.steps


def play(envs: operant.AgentRows, policies: dict[str, operant.Policy] | None) -> Iterator[tuple[Any, Any]]:
    """Each step's rewards, and who has ended, with a row for each agent of each world."""
    space = batch_space(envs.single_action_space, envs.num_rows)
    space.seed(0)
    while True:
        if policies is None:
            _, rewards, terminated, truncated, _ = envs.step(space.sample())
            yield rewards, terminated | truncated
        else:
            rollouts = collect(envs, policies, 16).values()
            ended = np.hstack([rollout.terminated | rollout.truncated for rollout in rollouts])
            yield from zip(np.hstack([rollout.rewards for rollout in rollouts]), ended, strict=True)


def evaluate(envs: operant.AgentRows, policies: dict[str, operant.Policy] | None = None) -> np.ndarray:
    """Each agent's mean return in the first episode of every world, under ``policies`` or at random."""
    envs.reset(seed=1_000_000)
    returns, playing = np.zeros(envs.num_rows), envs.playing.copy()
    limit = envs.max_episode_steps or EVALUATION_BUDGET // max(envs.num_worlds, 200)
    for _, (rewards, ended) in zip(range(limit), play(envs, policies), strict=False):
        returns += playing * rewards
        playing &= ~ended
        if not playing.any():
            break
    else:
        print(f"{playing.mean():.0%} of the episodes had not ended after {limit:,} steps, so their returns are partial")
    return returns.reshape(len(envs.agents), -1).mean(axis=1)


def save(learners: list[Learner], stem: Path) -> None:
    """If there are several policies, each goes by the name of its first agent."""
    for learner in learners:
        suffix = "" if len(learners) == 1 else "-" + re.sub(r"\W+", "-", learner.agents[0])
        learner.policy.save(f"{stem}{suffix}.safetensors")
        print(f"The policy of {', '.join(learner.agents)} is in {stem}{suffix}.safetensors")
    weights = {learner.agents[0]: learner.module.state_dict() for learner in learners}
    torch.save(weights if len(learners) > 1 else weights.popitem()[1], f"{stem}.pt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("env", nargs="?", default="CartPole-v1", help="an id, FILE.pyx or FILE.pyx:Class")
    parser.add_argument("--output", type=Path, default=Path("runs"), help="the folder for the curve and the weights")
    for name, default in asdict(Settings()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default, help=f"{default:_}")
    arguments = vars(parser.parse_args())
    name, output = arguments.pop("env"), arguments.pop("output")
    for key, value in arguments.items():
        least, limit = int(type(value) is int and key != "seed"), 1 if key in ("gamma", "gae_lambda") else math.inf
        if not least <= value < limit:
            parser.error(f"--{key.replace('_', '-')} must be at least {least} and below {limit}, but is {value}")
    settings = Settings(**arguments)
    try:
        env = operant.load_kernel(name) if ".pyx" in name else name
        envs = operant.AgentRows(env, settings.num_envs)
        ppo, curve = PPO(envs, settings), {}
        output.mkdir(parents=True, exist_ok=True)
    except (operant.BatchError, operant.CompileError, OSError) as error:
        parser.error(str(error))

    torch.set_num_threads(1)  # a network this small gains little from more
    try:
        with tqdm(total=settings.steps, unit="step", unit_scale=True) as bar:
            for steps in ppo.train():
                count, returns, _ = envs.episode_stats()
                if count:
                    curve[steps] = list(returns.values()) if isinstance(returns, dict) else [returns]
                    bar.set_postfix_str("return " + " ".join(f"{value:.4g}" for value in curve[steps]), refresh=False)
                bar.update(min(steps, settings.steps) - bar.n)
        scores = evaluate(envs, ppo.policies)
    except FloatingPointError as error:
        sys.exit(f"Training failed after {ppo.steps:,} steps, and nothing was saved: {error}")

    stem = output / ("ppo-" + re.sub(r"\W+", "-", Path(name).name))
    axes = Figure(layout="constrained").add_subplot(title=f"PPO on {name}", xlabel="steps", ylabel="mean return")
    for a, agent in enumerate(envs.agents):
        axes.plot(list(curve), [returns[a] for returns in curve.values()], label=agent)
    axes.legend()
    axes.figure.savefig(f"{stem}.png")
    save(ppo.learners, stem)
    for agent, trained, untrained in zip(envs.agents, scores, evaluate(envs), strict=True):
        print(f"Mean return of {agent}: {trained:.4g} trained, {untrained:.4g} at random")
    print(f"Saved {stem}.png and {stem}.pt")


if __name__ == "__main__":
    main()
