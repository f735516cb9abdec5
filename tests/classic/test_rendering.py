import gymnasium as gym
import numpy as np
import pytest

import operant

from support import TASKS, python

DARK_ORANGE, GRAY = (255, 140, 0), (128, 128, 128)


def centre_of(frame, colour):
    rows, columns = np.nonzero((frame == colour).all(axis=2))
    return columns.mean() / frame.shape[1], rows.mean() / frame.shape[0]


@pytest.mark.parametrize(
    ("task", "field", "left", "right"),
    [
        ("CartPole-v1", "x", -2, 2),
        ("CartPole-v1", "theta", -1.5, 1.5),
        ("MountainCar-v0", "position", -1.1, 0.4),
        ("MountainCarContinuous-v0", "position", -1.1, 0.4),
        ("Pendulum-v1", "theta", 1.5, -1.5),
        ("Acrobot-v1", "theta1", -1.5, 1.5),
    ],
)
def test_frames_show_each_worlds_state(task, field, left, right):
    envs = operant.make(task, 2, seed=0, render_mode="rgb_array")
    envs.reset()
    envs.engine.set_field(field, [left, right])
    first, second = envs.render()
    assert first.dtype == np.uint8
    assert first.shape == second.shape == ((400, 600, 3) if "Car" in task else (500, 500, 3))
    assert centre_of(first, DARK_ORANGE)[0] < 0.45 < 0.55 < centre_of(second, DARK_ORANGE)[0]


def test_the_hill_is_drawn_where_the_car_drives():
    env = gym.make("operant/MountainCar-v0", render_mode="rgb_array")
    env.reset(seed=0)
    rows, columns = np.nonzero((env.render() == GRAY).all(axis=2)[:, :500])
    x, height = columns / 600 * 1.95 - 1.275, 1.3 - rows / 400 * 1.3
    assert np.ptp(x) > 1.5
    np.testing.assert_allclose(height, 0.55 + 0.45 * np.sin(3 * x), atol=0.02)


@pytest.mark.parametrize("task", TASKS)
def test_absurd_states_still_render(task):
    envs = operant.make(task, render_mode="rgb_array")
    envs.reset()
    envs.engine.set_field(0, 3e38)
    assert envs.render()[0].ndim == 3


@pytest.mark.slow
def test_human_mode_draws_in_a_window():
    pytest.importorskip("pygame")
    code = """
        import gymnasium as gym, pygame
        env = gym.make("operant:operant/CartPole-v1", render_mode="human")
        env.reset(seed=0)
        env.step(0)
        print((pygame.surfarray.array3d(pygame.display.get_surface()) == (255, 140, 0)).all(axis=2).sum())
        env.close()
    """
    assert int(python(code, SDL_VIDEODRIVER="dummy").stdout.split()[-1]) > 100


def test_other_render_modes():
    envs = operant.make("CartPole-v1")
    envs.reset()
    assert envs.render() is None
    with pytest.raises(operant.ConfigError, match="HumanRendering"):
        operant.make("CartPole-v1", render_mode="human")
    with pytest.raises(operant.ResetNeededError):
        operant.make("CartPole-v1", render_mode="rgb_array").render()
