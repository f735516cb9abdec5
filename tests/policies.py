"""Policies whose every weight matters, and the same network written plainly in float64."""

import hashlib

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

import operant


def scrambled(*arguments, **keywords):
    policy, random = operant.Policy(*arguments, **keywords), np.random.default_rng(5)
    for name, array in policy.parameters.items():
        array[...] = random.normal(0, 0.8 / np.sqrt(max(array.shape[-1], 4)), array.shape) - (name == "log_deviation")
    statistics = policy.statistics
    statistics["input_mean"] = random.normal(0, 0.1, statistics["input_mean"].shape)
    statistics["input_deviation"] = random.uniform(0.5, 2, statistics["input_mean"].shape)
    statistics.update(input_limit=3, value_mean=7, value_deviation=2)
    return policy


def outputs_of(policy, numbers, embeddings=None):
    """The action head's outputs and the values, from each row's numbers and its rows of the embedding."""
    weights, statistics = {k: v.astype(float) for k, v in policy.parameters.items()}, policy.statistics
    weights["last.weight"] = np.vstack([weights["action.weight"], weights["value.weight"]])
    weights["last.bias"] = np.append(weights["action.bias"], weights["value.bias"])
    x = (np.asarray(numbers, float) - statistics["input_mean"]) / statistics["input_deviation"]
    x = x.clip(-statistics["input_limit"], statistics["input_limit"])
    for k, layer in enumerate([*(f"layers.{k}" for k in range(len(policy.hidden))), "last"]):
        x = x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]
        if k == 0 and embeddings is not None:
            x = x + weights["embedding"][embeddings].sum(axis=-2)
        if layer != "last":
            x = np.tanh(x) if policy.activation == "tanh" else x.clip(0)
    return x[..., :-1], statistics["value_mean"] + statistics["value_deviation"] * x[..., -1]


def log_probs_of(policy, outputs, raw_actions, masks=None):
    from scipy import special, stats

    space, statistics = policy.action_space, policy.statistics
    raw = raw_actions.reshape(*outputs.shape[:-1], -1)
    if isinstance(space, MultiBinary):
        return stats.bernoulli.logpmf(raw, special.expit(outputs)).sum(-1)
    if isinstance(space, Box):
        mean = statistics["action_centre"] + statistics["action_scale"] * outputs
        deviation = statistics["action_scale"] * np.exp(policy.parameters["log_deviation"].clip(-5, 0))
        return stats.norm.logpdf(raw, mean, deviation).sum(-1)
    assert isinstance(space, Discrete | MultiDiscrete)
    counts, chosen = np.ravel(space.n if isinstance(space, Discrete) else space.nvec), raw - np.ravel(space.start)
    parts = np.split(outputs if masks is None else np.where(masks, outputs, -np.inf), counts.cumsum()[:-1], -1)
    logs = [special.log_softmax(part, -1) for part in parts]
    return sum(np.take_along_axis(log, chosen[..., c, None], -1)[..., 0] for c, log in enumerate(logs))


# Between them they use discrete and continuous actions, both activations, embeddings, odd widths and several tiles.
# The board game has self-play and a critic.
PINNED_RUNS = {
    "CartPole-v1": {"hidden": (64, 64), "num_envs": 600, "minibatch": 1000},
    "Pendulum-v1": {"hidden": (20, 50), "num_envs": 130, "minibatch": 512, "activation": "tanh"},
    "HexPursuit-v0": {"hidden": (9,), "num_envs": 70, "minibatch": 300, "self_play": False},
    "TicTacToe-v3": {"hidden": (12,), "num_envs": 140, "minibatch": 300, "pool": 3},
    "MiniGrid-MemoryS7-v0": {"hidden": (70, 13), "num_envs": 200, "minibatch": 1000, "memory": True},
}


def weights_hash(name, threads):
    settings = {"steps": 12_000, "horizon": 5, "epochs": 2, "learning_rate": 0.01, "gamma": 0.9, "gae_lambda": 0.9}
    settings |= {"clip": 0.2, "entropy": 0.01, "value_weight": 1, **PINNED_RUNS[name]}
    policy = operant.train(name, seed=3, threads=threads, preset=False, **settings).policy
    arrays = [*policy.parameters.values(), *policy.statistics.values()]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]
