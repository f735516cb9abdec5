"""What a batch passes on to its environments and back: attributes, states, frames and custom spaces."""

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import render_test
from pettingzoo.utils import BaseParallelWrapper, conversions
from python_envs import Musical, Recycler, Trouble, cartpole

import operant


class Staged(Musical):
    metadata = {"name": "staged", "render_modes": ["human", "ansi", "rgb_array"], "is_parallelizable": True}
    state_space = gym.spaces.Box(0, 9, (2,))

    def __init__(self, render_mode=None):
        super().__init__((9, 9, 9))
        self.render_mode, self.canvas, self.view = render_mode, np.zeros((2, 2, 3), np.uint8), np.zeros(2, np.float32)

    def state(self):
        self.view[:] = self.age
        return self.view

    def render(self):
        self.canvas[:] = self.age
        return {"ansi": str(self.age), "rgb_array": self.canvas}.get(self.render_mode)


@pytest.mark.parametrize("workers", [0, 2])
def test_states_and_frames_are_the_callers_to_keep(workers):
    envs = operant.emulate(Staged, 2, workers, render_mode="rgb_array")
    with pytest.raises(operant.ResetNeededError):
        envs.state()
    envs.reset()
    state, frames = envs.state(), envs.render()
    envs.step(np.zeros((2, 3)))
    assert envs.state().tolist() == [[1, 1]] * 2 and envs.render_world(1).all()
    assert not state.any() and not np.any(frames)
    assert state in envs.state_space and envs.single_state_space == Staged.state_space
    envs.close()


@pytest.mark.parametrize("adapter", [operant.parallel_env, operant.aec_env])
def test_one_game_has_a_state_only_if_its_environment_does(adapter):
    game, plain = adapter(Staged), adapter(Musical)
    game.reset(), plain.reset()
    assert game.state_space == Staged.state_space and game.state().tolist() == [0, 0]
    assert game.state() is not game.state() and not hasattr(plain, "state_space")
    with pytest.raises(NotImplementedError):
        plain.state()


def test_pettingzoos_render_test_passes():
    render_test(lambda **arguments: operant.aec_env(Staged, **arguments))


@pytest.mark.parametrize(
    ("env_fn", "arguments", "message"),
    [
        (Trouble, {"render_mode": "ansi"}, "does not take it"),
        (lambda **_: Staged(), {"render_mode": "ansi"}, "its environment's is None"),
        (Trouble, {"daemon": "no"}, "daemon must be True or False"),
    ],
)
def test_an_argument_that_would_have_no_effect_is_refused(env_fn, arguments, message):
    with pytest.raises(operant.ConfigError, match=message):
        operant.emulate(env_fn, **arguments)


class Forwarding(gym.Wrapper):
    def __getattr__(self, name):
        return getattr(self.env.unwrapped, name)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_attribute_is_set_where_it_is_read(workers):
    envs = operant.emulate(lambda: Forwarding(cartpole()), 1, workers)
    for name, value in {"force_mag": 0.0, "gravity": 0.0, "_max_episode_steps": 1, "note": "new"}.items():
        envs.set_attr(name, value)
    start = envs.reset(seed=0)[0]
    *_, truncated, info = envs.step([1])
    assert truncated[0] and info["final_obs"][0, 1] == pytest.approx(start[0, 1], abs=1e-6)
    assert envs.get_attr("unwrapped")[0].note == "new"
    with pytest.raises(operant.ArgumentError, match="takes no arguments"):
        envs.call("gravity", 3)
    with pytest.raises(operant.ArgumentError, match="change that in env_fn"):
        envs.set_attr("action_space", gym.spaces.Discrete(3))
    envs.close()


class Converted(pettingzoo.ParallelEnv):
    """Forwards no attributes, and keeps a copy of some, as PettingZoo's converter does."""

    unwrapped = property(lambda self: self.aec_env.unwrapped)
    observation_space, action_space = Staged.observation_space, Staged.action_space

    def __init__(self):
        self.aec_env = conversions.parallel_to_aec(Staged())
        self.possible_agents, self.render_mode = Staged.possible_agents, None


@pytest.mark.parametrize("env_fn", [lambda: BaseParallelWrapper(Staged()), Converted])
def test_a_games_attributes_are_found_through_its_wrappers(env_fn):
    envs = operant.emulate(env_fn)
    for name, value in {"stays": {"zoe": 1}, "render_mode": "ansi"}.items():
        envs.set_attr(name, value)
        assert envs.get_attr(name) == (value,) == (getattr(envs.get_attr("unwrapped")[0], name),)
    assert envs.render_mode == "ansi"


class Sentence(gym.Space):
    def __init__(self):
        super().__init__(dtype=str)

    def sample(self):
        return "é" * int(self.np_random.integers(400))


class Simplex(gym.Space):
    def __init__(self):
        super().__init__((3,), np.float32)

    def sample(self):
        return self.np_random.dirichlet(np.ones(3)).astype(np.float32)


@pytest.mark.parametrize("workers", [0, 2])
def test_custom_spaces_of_text_and_of_arrays_are_observed(workers):
    space = gym.spaces.Dict(said=Sentence(), shares=Simplex())
    envs = operant.emulate(lambda: Recycler(space), 2, workers)
    found, expected = envs.unpack(envs.reset(seed=0)[0]), Recycler(space).reset(seed=1)[0]
    assert found["said"][1] == expected["said"] and (found["shares"][1] == expected["shares"]).all()
    envs.close()
