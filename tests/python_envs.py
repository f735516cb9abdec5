"""Python environments to emulate."""

import copy
import os
import time

import gymnasium as gym
import numpy as np
import pettingzoo
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

import operant


def cartpole():
    return gym.make("CartPole-v1", max_episode_steps=15)


def overwrite(target, source):
    """Write a nested value into another of its shape, in place wherever that is possible."""
    if isinstance(target, dict):
        target.update({key: overwrite(target[key], source[key]) for key in target})
    elif isinstance(target, tuple):
        return tuple(overwrite(*pair) for pair in zip(target, source, strict=True))
    elif isinstance(target, np.ndarray):
        target[...] = source
    else:
        return source
    return target


NESTED = spaces.Dict(
    picture=Box(0, 255, (3, 3, 1), np.uint8),
    body=spaces.Tuple([Box(-1, 1, (2,)), Discrete(5, start=-2), spaces.Dict(lit=MultiBinary(3))]),
    far=Box(-1e300, 1e300, (), np.float64),
    dials=MultiDiscrete([[2, 3], [4, 5]]),
    on=Box(0, 1, (2,), bool),
)
NESTED_ACTIONS = spaces.Dict(turn=Discrete(3, start=1), more=spaces.Tuple([Box(-1, 1, (2,)), MultiBinary(2)]))


class Recycler(gym.Env):
    """Observes samples of any space, always in the same arrays and with the same info dict."""

    def __init__(self, observation_space=NESTED, action_space=NESTED_ACTIONS):
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))
        self.observation, self.info = self.observation_space.sample(), {"trail": np.zeros(2)}
        self.actions = []

    def look(self):
        self.observation = overwrite(self.observation, self.observation_space.sample())
        self.info["trail"][:] = self.np_random.random(2)
        return self.observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.last_reset, self.age = (seed, options), 0
        return self.look(), self.info

    def step(self, action):
        assert action in self.action_space
        self.actions.append(action)
        self.age += 1
        reward = spaces.flatten(self.action_space, action).astype(float) @ self.np_random.random(
            spaces.flatdim(self.action_space)
        )
        return self.look(), reward, self.np_random.random() < 0.2, self.age == 5, self.info


class Trouble(gym.Env):
    """Counts its steps. The actions are: go on, raise, die, sleep, and wait for a file."""

    observation_space, action_space = Box(0, np.inf, (1,)), Discrete(5)
    gate = closing_note = None

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return [0], {}

    def step(self, action):
        if action == 1:
            raise KeyError("the lost key")
        if action == 2:
            os._exit(3)
        if action == 3:
            print("asleep", flush=True)
            time.sleep(600)
        while action == 4 and not self.gate.exists():
            time.sleep(0.005)
        self.count += 1
        return [self.count], 1, False, False, {"count": self.count}

    def pid(self):
        return os.getpid()

    def close(self):
        if self.closing_note:
            self.closing_note.touch()


class Musical(pettingzoo.ParallelEnv):
    """Player k starts at 10 (k + 1), counts up, earns its action plus k, and leaves after ``stays[k]`` steps.

    The second one is truncated and the others terminate.
    """

    metadata = {"name": "musical"}
    possible_agents = ["zoe", "max", "ada"]

    def __init__(self, stays=(3, 1, 2)):
        self.stays = dict(zip(self.possible_agents, stays, strict=True))

    def observation_space(self, agent):
        return Box(0, 100, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def look(self):
        return {agent: np.float32([10 * self.possible_agents.index(agent) + 10 + self.age]) for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.agents, self.age = self.possible_agents[:], 0
        return self.look(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        self.age += 1
        leaving = {agent: self.age == self.stays[agent] for agent in self.agents}
        result = (
            dict(reversed(self.look().items())),
            {agent: action + self.possible_agents.index(agent) for agent, action in actions.items()},
            {agent: left and agent != "max" for agent, left in leaving.items()},
            {agent: left and agent == "max" for agent, left in leaving.items()},
            {agent: {"age": self.age} for agent in self.agents},
        )
        self.agents = [agent for agent in self.agents if not leaving[agent]]
        return result


class Late(Musical):
    """Zoe starts alone, Ada joins after one step, and Max never comes."""

    def reset(self, seed=None, options=None):
        self.agents, self.age = ["zoe"], 0
        return self.look(), {}

    def step(self, actions):
        result = super().step(actions)
        if self.age == 1:
            self.agents.append("ada")
            result[0].update(self.look())
        return result


class Scripted(gym.Env):
    """Counts its steps. ``on_step`` and ``on_reset`` may raise, or return changes to the result by name."""

    observation_space, action_space = spaces.Dict(a=Discrete(99), b=Discrete(99)), Discrete(2)

    def __init__(self, on_step=None, on_reset=None):
        self.on_step, self.on_reset, self.steps, self.seeds, self.is_closed = on_step, on_reset, 0, [], False

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        result = {"observation": {"a": 0, "b": 0}, "info": {}} | ((self.on_reset and self.on_reset(self)) or {})
        return tuple(result.values())

    def step(self, action):
        changes = (action and self.on_step and self.on_step(self)) or {}
        self.steps += 1
        observation = {"a": self.steps, "b": self.steps}
        result = {"observation": observation, "reward": 1, "terminated": False, "truncated": False, "info": {}}
        return tuple((result | changes).values())

    def close(self):
        self.is_closed = True


def scripted(on_step=None, count=3, workers=0, on_reset=None, **arguments):
    """A batch that has been reset, in which the action 1 runs ``on_step``."""
    envs = operant.emulate(lambda: Scripted(on_step, on_reset), count, workers, **arguments)
    envs.reset()
    return envs
