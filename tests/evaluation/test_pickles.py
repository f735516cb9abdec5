"""What a run hands to hooks and models can be stored, now and by the first release."""

import pickle
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from evaluation.toys import balance, run

import operant

RELEASED = Path(__file__).with_name("samples") / "first-release.pickle"


def collect():
    """Pickles by name, each made while the run was live. ``RELEASED`` holds those of the first release."""
    found = {}

    class Keeping(operant.RunHooks):
        def on_run_start(self, context):
            found["run_context"] = pickle.dumps(context)

        def on_step(self, event):
            found["event"] = pickle.dumps(event)

    def policy(observations, context):
        found["contexts"] = pickle.dumps(context)
        return balance(observations)

    result = run(policy, "CartPole-v1", seeds=[5], max_episode_steps=3, hooks=Keeping())
    with pytest.raises(OverflowError) as caught:
        operant.RunOptions(episodes=2**70)
    return found | {"episodes": pickle.dumps(result.episodes), "error": pickle.dumps(caught.value)}


@pytest.mark.parametrize("released", [False, True])
def test_events_contexts_and_episodes_open(released):
    stored = pickle.loads(RELEASED.read_bytes()) if released else collect()
    found = {name: pickle.loads(data) for name, data in stored.items()}
    assert found["event"].step == 2 and found["event"].read("theta") == found["event"].observation[2]
    assert found["run_context"].read(np.arange(4), "omega") == 3
    assert (found["contexts"][0].episode_seed, found["contexts"][0].predict_seed) == (5, 7967731339341917010)
    assert found["episodes"] == run(balance, "CartPole-v1", seeds=[5], max_episode_steps=3).episodes
    assert isinstance(found["error"], ValueError) and isinstance(found["error"], OverflowError)


def test_an_event_can_be_pickled_after_its_environment_is_closed():
    class Keeping(operant.RunHooks):
        def on_step(self, event):
            self.event = event

    run(balance, "CartPole-v1", max_episode_steps=1, hooks=(hooks := Keeping()))
    assert pickle.loads(pickle.dumps(hooks.event)).read("theta") == hooks.event.observation[2]


def test_a_model_class_that_travels_by_value_still_loads_itself():
    class Local(operant.Model):
        def load(self):
            self.policy = balance

    assert pickle.loads(cloudpickle.dumps(Local))().run("CartPole-v1") == run(balance, "CartPole-v1")
