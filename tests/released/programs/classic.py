"""A user's program, written for release 0.1: classic tasks, a subclass with callbacks, and compiled kernels."""

import copy
import zlib
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np

import operant
from operant.classic.cartpole import CartPole
from operant.classic.pendulum import Pendulum
from operant.evaluation.spec import Concat, ModelSpec, Tags


class Centred(CartPole):
    tags = Tags(observation={"cart": slice(0, 2)})

    def before_step(self, live):
        self.view("x")[live] *= np.float32(0.5)

    def after_step(self, live):
        self.view("reward")[:] -= abs(self.view("x"))

    def after_reset(self, restarted):
        self.view("theta")[restarted] = 0.125


class Forgetful(CartPole):
    """It keeps state outside its fields, which ``operant.check`` finds."""

    steps = 0

    def after_step(self, live):
        self.steps += 1
        self.view("reward")[:] = self.steps


@dataclass(frozen=True)
class Planet:
    """A description."""

    g: object

    def build_kernel(self, num_worlds, **params):
        return Pendulum(num_worlds, g=self.g, **params)

    @classmethod
    def merge(cls, planets):
        return cls(tuple(planet.g for planet in planets))


class Balancer(operant.Model):
    spec = ModelSpec({"pole": Concat("theta", "omega")})

    def predict(self, inputs, context):
        return int(inputs["pole"].sum() > 0) ^ (context.predict_seed % 3 == 0)


class Diary(operant.RunHooks):
    def __init__(self):
        self.entries = []

    def on_step(self, event):
        self.entries.append((event.episode, event.step, float(event.read("theta"))))


def balance(observations):
    return observations[:, 2] + observations[:, 3] > 0


def crc(*arrays):
    return zlib.crc32(b"".join(np.asarray(array).tobytes() for array in arrays))


def kernels():
    return operant.load(Path(__file__).with_name("rover.pyx"))


def main():
    envs = operant.make(Centred, 700, seed=1, half_length=np.arange(700, 1400) / 2048)
    obs, _ = envs.reset(options={"low": -0.125, "high": 0.125})
    for _ in range(60):
        obs, reward, terminated, truncated, info = envs.step(balance(obs) ^ (np.arange(700) % 3 == 0))
    print(crc(obs, reward, terminated, truncated), envs.episode_stats())

    env = gym.make("operant/Acrobot-v1")
    env.reset(seed=2)
    print(crc(*(env.step(k % 3)[0] for k in range(40))))

    rovers = operant.make(kernels().Rover, 300, seed=3, threads=2, render_mode="rgb_array")
    obs, info = rovers.reset(options={"spread": 2})
    for step in range(70):
        if step == 20:
            rovers.set_params(mask=range(0, 300, 7), mass=0.5)
        obs, reward, terminated, truncated, info = rovers.step(np.where(obs[:, 0] > 0, 0, 2))
    print(crc(obs, reward, terminated, truncated, info["distance"], info["action_mask"]), rovers.episode_stats())
    print(rovers.render_world(5).shape, rovers.engine.kernel.name, crc(rovers.engine.kernel.ticks()))

    twin = copy.deepcopy(rovers.engine)
    twin.reset_all(range(300))
    twin.set_field("stuck", True, mask=[4, 200])
    try:
        twin.step_all(np.ones(300, int))
    except operant.StepError as error:
        print([int(world) for world in error.worlds], "stuck" in str(error), crc(error.result.tick_ids))

    convoy = operant.parallel_env(kernels().Convoy)
    convoy.reset(seed=4)
    while convoy.agents:
        results = convoy.step({agent: np.float32([0.25 if agent == "red" else -0.5]) for agent in convoy.agents})
        print({agent: float(reward) for agent, reward in results[1].items()}, convoy.agents)

    diary = Diary()
    result = Balancer().run("CartPole-v1", operant.RunOptions(episodes=5, hooks=diary), num_envs=2)
    print(result.columns["steps"].tolist(), result.mean_reward, crc(diary.entries))
