"""From Python 3.14, annotations are evaluated only when something asks for them, and so may name anything."""

import sys

import pytest

PROGRAM = """
import gymnasium, operant
from operant.classic.cartpole import CartPole
from operant.planning import CEM

class Heavy(CartPole):
    def __init__(self, num_worlds: Count, extra: list[Mass] = 2.0):
        super().__init__(num_worlds)

class Pusher:
    def __init__(self, side: Side):
        self.side = side

    def predict(self, observation: Tensor, context: Context = None) -> Tensor:
        return self.side

class Pole(gymnasium.envs.classic_control.CartPoleEnv):
    def __init__(self, render_mode: Mode = None):
        super().__init__(render_mode=render_mode)

class Search(CEM):
    def __init__(self, env: Id, *, samples: Count = 32):
        super().__init__(env, horizon=2, samples=samples, seed=0)

def run(model, env):
    return operant.run(model, env, operant.RunOptions(episodes=1, max_episode_steps=2))
"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("operant.make(Heavy).extra", 2.0),
        ("run(Pusher(1), 'CartPole-v1').model", "Pusher(side=1)"),
        ("run(Pusher(1), Pole).model", "Pusher(side=1)"),
        ("operant.emulate(Pole, render_mode='rgb_array').render_mode", "rgb_array"),
        ("run(Search('CartPole-v1'), 'CartPole-v1').model[:17]", "Search(samples=32"),
    ],
)
def test_annotations_may_name_what_was_never_imported(expression, expected):
    deferral = "" if sys.version_info >= (3, 14) else "from __future__ import annotations"
    exec(f"{deferral}\nimport gymnasium.envs.classic_control\n{PROGRAM}", names := {"__name__": __name__})
    assert eval(expression, names) == expected
