"""What a rendered frame shows."""

import numpy as np
import pytest

import operant
from operant import orbital
from operant.engine import Canvas


@pytest.fixture
def captions(monkeypatch):
    """Gives the texts in a world's frame."""
    written, write = [], Canvas.text

    def record(canvas, centre, text, *style):
        written.append(text)
        write(canvas, centre, text, *style)

    def of(envs, world=0):
        written.clear()
        envs.render_world(world)
        return list(written)

    monkeypatch.setattr(Canvas, "text", record)
    return of


def started(env, worlds=1, **arguments):
    envs = operant.make(env, worlds, seed=0, render_mode="rgb_array", **arguments)
    envs.reset()
    return envs


def test_the_scale_bar_and_the_catch_ring_are_true_to_scale(captions):
    envs = started("LadyBanditGuard-v0", catch_radius_m=250)
    envs.engine.set_field("guard_rtn", [[[0, -1000, 0, 0, 0, 0]]])
    envs.engine.set_field("bandit_rtn", [[[0, 1000, 0, 0, 0, 0]]])
    frame = envs.render_world(0).astype(int)

    def columns(colour, rows):
        return np.nonzero((np.abs(frame[rows, :550] - colour).max(axis=-1) < 30).any(axis=0))[0]

    scene = slice(30, 370)
    per_metre = (columns((0xD9, 0x44, 0x2B), scene).mean() - columns((0x1F, 0x6F, 0xD0), scene).mean()) / 2000
    assert np.ptp(columns((0x7B, 0x2F, 0xBE), scene)) == pytest.approx(2 * 250 * per_metre, abs=2)
    bar = np.nonzero(frame[388, :, 0] < 200)[0]
    assert np.argmax(np.diff(bar) > 1) == pytest.approx(200 * per_metre, abs=2)
    assert {"200 m", "catch radius 250 m", "t = 0 s"} <= set(captions(envs))


def test_a_guard_and_a_bandit_at_one_place_are_both_seen():
    envs = started("SunBlocking-v1")
    for side in "guard", "bandit":
        envs.engine.set_field(f"{side}_rtn", [[[100, 200, 0, 0, 0, 0]]])
    scene = envs.render_world(0).astype(int)[30:370, :550]
    for colour in (0x1F, 0x6F, 0xD0), (0xD9, 0x44, 0x2B):
        assert (np.abs(scene - colour).max(axis=-1) < 30).sum() >= 8


def test_the_outcome_is_shown_from_the_last_step_to_the_next_reset(captions):
    envs = started("LadyBanditGuard-v0", 3, max_horizon_s=20, catch_radius_m=[0, 1e4, 0], breach_radius_m=[0, 0, 1e4])

    def endings():
        return [captions(envs, world)[-1] for world in range(3)]

    assert endings() == ["t = 0 s"] * 3
    envs.step_no_reset(np.zeros((3, 3)))
    assert endings() == ["t = 10 s", "Caught: the guards win", "Breached: the bandits win"]
    envs.step_no_reset(np.zeros((3, 3)))
    assert endings() == ["Time is up", "Caught: the guards win", "Breached: the bandits win"]
    envs.reset()
    assert endings() == ["t = 0 s"] * 3


@pytest.mark.parametrize(
    ("arguments", "caption"),
    [
        ({"max_episode_steps": 1}, "Time is up: the guards win"),
        ({"capture_distance_m": 1e4}, "Captured: the bandits win"),
        ({"termination_fn": orbital.MaxDistanceTermination(10)}, "Out of bounds"),
        ({"termination_fn": lambda before, state, config, t: True}, "Ended"),
    ],
)
def test_each_ending_has_a_caption(captions, arguments, caption):
    envs = started("PursuitEvasion-v0", **arguments)
    envs.step_no_reset(np.zeros((1, 3)))
    assert captions(envs)[-1] == caption
