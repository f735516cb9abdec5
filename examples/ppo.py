"""PPO in PyTorch, on any registered id or .pyx file.

    pip install -e ".[train]"
    python examples/ppo.py CartPole-v1
    python examples/ppo.py examples/quadrotor.pyx --steps 10_000_000

The engine writes each observation straight into the rollout tensor. At a time limit the learner
bootstraps from the true last observation. In a game, all the agents share one policy.
"""

import argparse
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import tqdm

import operant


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


class Scale(nn.Module):
    """Standardizes by the mean and variance of the batches that it has been shown, or of about the last ``memory``."""

    def __init__(self, size: int, memory: float = math.inf) -> None:
        super().__init__()
        self.memory = memory
        for name, value in ("count", 0.0), ("mean", 0.0), ("variance", 1.0), ("deviation", 1.0):
            self.register_buffer(name, torch.full((size,), value))

    def show(self, batch: Tensor) -> None:
        rows = batch.reshape(-1, len(self.mean)).float()
        self.count.add_(1).clamp_(max=self.memory)
        mean, share = rows.mean(0), 1 / self.count
        variance = (rows - mean).square().mean(0)
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)
        self.deviation = (self.variance + 1e-8).sqrt()

    def forward(self, batch: Tensor) -> Tensor:
        return (batch - self.mean) / self.deviation

    def undo(self, batch: Tensor) -> Tensor:
        return batch * self.deviation + self.mean


class Categorical(nn.Module):
    """Discrete and MultiDiscrete actions. In both heads the batch axis is last, where PyTorch vectorizes."""

    def __init__(self, space: Any) -> None:
        super().__init__()
        self.shape, self.choices = space.shape, space.nvec.tolist() if space.shape else [int(space.n)]
        self.width = sum(self.choices)

    def sample(self, logits: Tensor) -> Tensor:
        ladders = [part.softmax(0).cumsum(0)[:-1] for part in logits.split(self.choices)]
        return torch.stack([(ladder < torch.rand(logits.shape[1])).sum(0) for ladder in ladders])

    def judge(self, logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Each action's log-probability, and the mean entropy."""
        logs = [part.log_softmax(0) for part in logits.split(self.choices)]
        chosen = sum(log.gather(0, action[None])[0] for log, action in zip(logs, actions, strict=True))
        return chosen, -sum((log.exp() * log).sum() for log in logs) / logits.shape[1]

    def command(self, actions: Tensor) -> np.ndarray:
        """The actions as the environment takes them."""
        return actions.numpy().T.reshape(-1, *self.shape)


class Gaussian(nn.Module):
    """Box actions, in units that put the bounds at ±1. Log-probabilities and entropy omit their constants."""

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.width, self.low, self.high = space.shape[0], space.low[:, None], space.high[:, None]
        bounded = (space.bounded_below & space.bounded_above)[:, None]
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        self.centre, self.reach = (high + low) / 2, (high - low) / 2
        self.log_deviation = nn.Parameter(torch.full((self.width, 1), -0.5))

    def sample(self, means: Tensor) -> Tensor:
        return means + self.log_deviation.exp() * torch.randn_like(means)

    def judge(self, means: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        entropy = self.log_deviation.sum()
        return -0.5 * ((actions - means) / self.log_deviation.exp()).square().sum(0) - entropy, entropy

    def command(self, actions: Tensor) -> np.ndarray:
        return (self.centre + self.reach * actions.numpy()).clip(self.low, self.high).T


class Agent(nn.Module):
    """One network for the policy and the value."""

    def __init__(self, envs: operant.AgentRows, hidden: int) -> None:
        super().__init__()
        space, inputs = envs.single_action_space, math.prod(envs.single_observation_space.shape)
        self.head = Gaussian(space) if isinstance(space, spaces.Box) else Categorical(space)
        self.inputs, self.returns = Scale(inputs), Scale(1, memory=5)  # returns change as the policy does
        layers = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, self.head.width + 1)
        for layer, gain in zip(layers, (1, 2**0.5, 0.01), strict=True):
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
        self.network = nn.Sequential(layers[0], nn.ReLU(inplace=True), layers[1], nn.ReLU(inplace=True), layers[2])

    def features(self, observations: Any) -> Tensor:
        return self.inputs(torch.as_tensor(observations).reshape(-1, len(self.inputs.mean)).float()).clamp_(-10, 10)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The head's logits or means, and the standardized value."""
        outputs = self.network(features).T.contiguous()
        return outputs[:-1], outputs[-1]

    @torch.no_grad()
    def value(self, observations: Any) -> np.ndarray:
        return self.returns.undo(self(self.features(observations))[1]).numpy()

    @torch.no_grad()
    def act(self, observations: Any) -> np.ndarray:
        return self.head.command(self.head.sample(self(self.features(observations))[0]))


class PPO:
    def __init__(self, envs: operant.AgentRows, settings: Settings) -> None:
        torch.manual_seed(settings.seed)
        self.envs, self.settings, self.steps = envs, settings, 0
        self.agent = Agent(envs, settings.hidden)
        self.optimizer = torch.optim.Adam(self.agent.parameters(), betas=(0.7, 0.99), eps=1e-5, fused=True)
        first, rewards = self.stagger()
        self.observations = torch.from_numpy(np.stack([first] * (settings.horizon + 1)))
        self.agent.inputs.show(self.observations[0])
        # The value starts at that of random play. From zero, its long drift would drown a rare reward.
        self.agent.returns.mean += float(rewards.mean()) / (1 - settings.gamma)

    @torch.no_grad()
    def stagger(self) -> tuple[np.ndarray, np.ndarray]:
        """Play at random while the worlds restart in turn. In lockstep, a rollout would show one moment only."""
        envs, head = self.envs, self.agent.head
        envs.reset(seed=self.settings.seed)
        choices = [head.command(head.sample(torch.zeros(head.width, envs.num_rows))) for _ in range(32)]
        pause = math.ceil(min(envs.max_episode_steps or 100, 1000) / 50)
        for worlds in np.array_split(np.arange(envs.num_worlds), 50):
            envs.reset_envs(worlds)
            for choice in torch.randint(len(choices), (pause,)).tolist():
                observations, rewards, *_ = envs.step(choices[choice])
        envs.episode_stats()  # forget those episodes
        return observations, rewards

    @torch.no_grad()
    def collect(self) -> dict[str, Tensor]:
        """Play ``horizon`` steps. Each tensor that is returned has a row for each step of each agent."""
        agent, envs, settings = self.agent, self.envs, self.settings
        self.observations[0] = self.observations[-1]
        slots = self.observations.numpy()  # the same memory
        thoughts, results, cut_short = [], [], []
        for t in range(settings.horizon):
            features, acting = agent.features(self.observations[t]), envs.acting
            outputs, values = agent(features)
            actions = agent.head.sample(outputs)
            _, rewards, terminated, truncated, info = envs.step(agent.head.command(actions), out=slots[t + 1])
            thoughts.append((features, outputs, actions))
            results.append((values.numpy(), rewards, terminated, truncated, acting))
            cut_short.append(info["final_obs"][truncated])
        self.steps += settings.horizon * envs.num_rows
        values, rewards, terminated, truncated, acting = map(np.stack, zip(*results, strict=True))
        values = agent.returns.undo(torch.from_numpy(values)).numpy()

        # A step leads to the next row of the rollout. But at a time limit that row is already another
        # episode's, and after a termination there is nothing more to earn.
        following = np.vstack([values[1:], agent.value(self.observations[-1])])
        following[truncated] = agent.value(np.concatenate(cut_short))
        following[terminated] = 0
        advantages = rewards + settings.gamma * following - values
        carried = np.float32(settings.gamma * settings.gae_lambda) * ~(terminated | truncated)
        for t in reversed(range(settings.horizon - 1)):
            advantages[t] += carried[t] * advantages[t + 1]

        features, outputs, actions = zip(*thoughts, strict=True)
        actions = torch.cat(actions, 1)
        return {
            "features": torch.cat(features),
            "actions": actions.T.contiguous(),
            "logs": agent.head.judge(torch.cat(outputs, 1), actions)[0],
            "advantages": torch.from_numpy(advantages.ravel()),
            "returns": torch.from_numpy((advantages + values).ravel()),
            "acting": torch.from_numpy(acting.ravel()),
        }

    def update(self, rollout: dict[str, Tensor]) -> None:
        agent, settings = self.agent, self.settings
        if not (acting := rollout.pop("acting")).all():  # an agent that has left teaches nothing
            rollout = {name: column[acting] for name, column in rollout.items()}
        deviation, mean = torch.std_mean(rollout["advantages"], correction=0)
        rollout["advantages"] = (rollout["advantages"] - mean) / (deviation + 1e-8)
        agent.returns.show(rollout["returns"])
        rollout["returns"] = agent.returns(rollout["returns"])
        count = len(rollout["returns"])
        for _ in range(settings.epochs):
            for rows in torch.randperm(count).chunk(math.ceil(count / settings.minibatch)):
                batch = {name: column.index_select(0, rows) for name, column in rollout.items()}
                outputs, values = agent(batch["features"])
                logs, entropy = agent.head.judge(outputs, batch["actions"].T)
                ratio, advantages = (logs - batch["logs"]).exp(), batch["advantages"]
                gain = torch.min(ratio * advantages, ratio.clamp(1 - settings.clip, 1 + settings.clip) * advantages)
                loss = 2 * nn.functional.mse_loss(values, batch["returns"]) - gain.mean() - settings.entropy * entropy
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
        agent.inputs.show(self.observations[-1])

    def train(self) -> Iterator[int]:
        """Yield the number of steps so far after each update."""
        while self.steps < self.settings.steps:
            self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * (1 - self.steps / self.settings.steps)
            self.update(self.collect())
            yield self.steps


def evaluate(envs: operant.AgentRows, policy: Callable[[np.ndarray], Any] | None = None) -> np.ndarray:
    """Each agent's mean return in the first episode of every world, under ``policy`` or at random."""
    observations, _ = envs.reset(seed=1_000_000)
    returns, playing = np.zeros(envs.num_rows), envs.acting.copy()
    space = batch_space(envs.single_action_space, envs.num_rows)
    space.seed(0)
    for _ in range(envs.max_episode_steps or 10_000):
        observations, rewards, terminated, truncated, _ = envs.step(policy(observations) if policy else space.sample())
        returns += playing * rewards
        playing &= ~(terminated | truncated)
        if not playing.any():
            break
    return returns.reshape(len(envs.agents), -1).mean(axis=1)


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
        output.mkdir(parents=True, exist_ok=True)
    except (operant.BatchError, operant.CompileError, OSError) as error:
        parser.error(str(error))

    torch.set_num_threads(1)  # a network this small gains little from more
    learner, curve = PPO(envs, settings), {}
    with tqdm(total=settings.steps, unit="step", unit_scale=True) as bar:
        for steps in learner.train():
            count, returns, _ = envs.episode_stats()
            if count:
                curve[steps] = list(returns.values()) if isinstance(returns, dict) else [returns]
                bar.set_postfix_str("return " + " ".join(f"{value:.4g}" for value in curve[steps]), refresh=False)
            bar.update(min(steps, settings.steps) - bar.n)

    stem = output / ("ppo-" + re.sub(r"\W+", "-", Path(name).name))
    axes = Figure(layout="constrained").add_subplot(title=f"PPO on {name}", xlabel="steps", ylabel="mean return")
    for a, agent in enumerate(envs.agents):
        axes.plot(list(curve), [returns[a] for returns in curve.values()], label=agent)
    axes.legend()
    axes.figure.savefig(f"{stem}.png")
    torch.save(learner.agent.state_dict(), f"{stem}.pt")
    for agent, trained, untrained in zip(envs.agents, evaluate(envs, learner.agent.act), evaluate(envs), strict=True):
        print(f"Mean return of {agent}: {trained:.4g} trained, {untrained:.4g} at random")
    print(f"Saved {stem}.png and {stem}.pt")


if __name__ == "__main__":
    main()
