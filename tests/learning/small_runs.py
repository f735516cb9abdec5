"""Runs that take milliseconds. ``python -m learning.small_runs``, from tests/, stores the newest sample again."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from python_envs import Musical

import operant

from support import assert_same

SAMPLES = Path(__file__).with_name("samples")
FILES = ["checkpoint.safetensors", "curve.png", "history.csv", "policy.safetensors", "settings.json"]
UPDATE = 64  # steps, with one agent
SMALL = {"num_envs": 8, "horizon": 8, "minibatch": 32, "epochs": 1, "hidden": (8,), "steps": 6 * UPDATE}
SAMPLE = SMALL | {"seed": 3, "params": {"gravity": 5.0, "max_episode_steps": 20}}  # of the run of version 1
GAME = SMALL | {"steps": 24 * UPDATE, "self_play": True, "pool": 2, "policies": {"adversary_0": "chasers"}}


def train(env="CartPole-v1", **arguments):
    return operant.train(env, **SMALL | arguments)


def stop_at(steps):
    return lambda state: state.steps >= steps


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def assert_same_policy(a, b):
    assert_same([dict(a.parameters), dict(a.statistics)], [dict(b.parameters), dict(b.statistics)])


def assert_same_run(a, b):
    assert (a.steps, a.settings) == (b.steps, b.settings)
    assert_same(a.history, b.history)
    ours, theirs = (each if isinstance(each, dict) else {"": each} for each in (a.policy, b.policy))
    assert list(ours) == list(theirs)
    for agent in ours:
        assert_same_policy(ours[agent], theirs[agent])
        assert ours[agent].trained_on == theirs[agent].trained_on


class Doors(gym.Env):
    """The mask allows two of four doors. The last always pays 1, and one that is not allowed costs 1,000."""

    observation_space, action_space = Box(0, 10, (1,)), Discrete(4)
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, length=5, reward=None, log=None, render_mode=None):
        self.length, self.reward, self.render_mode = length, reward, render_mode
        self.log = [] if log is None else log

    def look(self):
        self.mask = np.int8([self.age % 3 == 0, self.age % 3 == 1, self.age % 3 == 2, 1])
        return np.float32([self.age % 10]), {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        self.log.append(seed)
        self.age, self.total = 0, 0
        return self.look()

    def step(self, action):
        reward = float(action == 3) if self.mask[action] else -1000.0
        self.age, self.total = self.age + 1, self.total + reward
        observation, info = self.look()
        return observation, reward if self.reward is None else self.reward(), self.age == self.length, False, info

    def render(self):
        """Black, once a door that is not allowed has been tried."""
        return np.full((4, 6, 3), 255 - 16 * (self.age % 8) if self.total >= 0 else 0, np.uint8)

    def close(self):
        self.log.append("closed")


class Unequal(Musical):
    """Two kinds of agent. Their names would be bad names for files."""

    possible_agents = ["../up", "=1+1,\n", ".._up"]

    def action_space(self, agent):
        return Discrete(2 if agent == ".._up" else 3)

    def reset(self, seed=None, options=None):
        return super().reset(seed, options)[0], {}


if __name__ == "__main__":
    shutil.rmtree(SAMPLES / "game-version-2", ignore_errors=True)
    earlier = train("MPE-SimpleTag-v4").policies["adversary_1"]
    opponents, output = {"adversary_1": earlier, "adversary_2": "random"}, SAMPLES / "game-version-2"
    operant.train("MPE-SimpleTag-v4", **GAME, opponents=opponents, output=output, callback=stop_at(12 * UPDATE))
