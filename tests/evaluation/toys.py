"""Environments, models and hooks whose every move can be predicted."""

import time

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

import operant


def balance(observations):
    return (observations[:, 2] + observations[:, 3] > 0).astype(int)


def wobble(observations):
    """Loses CartPole after a number of steps that depends on the start."""
    return (observations[:, 2] > 0).astype(int)


def idle(observations):
    return np.zeros((len(observations), 1))


class Counter(gym.Env):
    """Observes its seed and its step, earns its action, and terminates after ``seed`` steps (0 is never)."""

    observation_space, action_space = Box(0, np.inf, (2,), np.float64), Box(-np.inf, np.inf, (1,), np.float64)

    def __init__(self, log=None, info=None):
        self.log, self.info = [] if log is None else log, info or (lambda seed, step: {})

    def reset(self, *, seed=None, options=None):
        self.log.append(("reset", seed, options))
        self.length, self.age = seed, 0
        return np.array([seed, 0], float), {}

    def step(self, action):
        self.age += 1
        self.log.append(("step", self.length, self.age - 1))
        info = self.info(self.length, self.age)
        return np.array([self.length, self.age], float), action[0], self.age == self.length, False, info

    def close(self):
        self.log.append(("close",))


class Recorder(operant.RunHooks):
    """Keeps what it is given, and calls ``react`` with each entry of its log."""

    def __init__(self, log=None, react=lambda entry: None):
        self.log, self.react, self.events = [] if log is None else log, react, []

    def note(self, *entry):
        self.log.append(entry)
        self.react(entry)

    def on_run_start(self, context):
        self.context = context
        self.note("run_start")

    def on_episode_start(self, episode, seed):
        self.note("episode_start", episode, seed)

    def on_step(self, event):
        self.events.append(event)
        self.note("on_step", event.episode, event.step)

    def on_episode_end(self, result):
        self.note("episode_end", result.index)

    def on_run_end(self, result):
        self.result = result
        self.note("run_end")


class Listener(operant.Model):
    """Idles, and logs its lifecycle."""

    def __init__(self, log):
        self.log = log

    def predict_batch(self, observations):
        return idle(observations)

    def on_episode_end(self, episode_id):
        self.log.append(("told", episode_id))

    def close(self):
        self.log.append(("model_closed",))


def run(model, env=Counter, /, **arguments):
    """``operant.run``, with the options among its keywords."""
    options = {name: arguments.pop(name) for name in operant.RunOptions.__dataclass_fields__ if name in arguments}
    return operant.run(model, env, operant.RunOptions(**options), **arguments)


def raising(error, at):
    """A reaction for ``Recorder``."""

    def react(entry):
        if entry == at:
            raise error

    return react


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found
