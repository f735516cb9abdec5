import sys

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Recorder, run, wobble
from gymnasium import spaces

import operant
from operant import Model
from operant.classic.cartpole import CartPole
from operant.evaluation.spec import (
    NO_ADAPTER,
    AdapterResolutionError,
    Concat,
    Custom,
    Image,
    ModelSpec,
    State,
    Tags,
    Text,
)

PICTURE = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)


class Arm(gym.Env):
    metadata = {
        "tags": Tags(
            observation={"camera": "pixels", "elbow": ("joints", slice(1, 3)), "instruction": "task"},
            action={"move": "move", "grip": "grip"},
        )
    }
    observation_space = spaces.Dict(
        pixels=spaces.Box(0, 255, (4, 4, 3), np.uint8), joints=spaces.Box(0, 99, (3,)), task=spaces.Text(20)
    )
    action_space = spaces.Dict(grip=spaces.Discrete(2), move=spaces.Box(-9, 9, (2,)))

    def reset(self, *, seed=None, options=None):
        self.seen = {"pixels": PICTURE, "joints": np.float32([1, 2, 3]) + seed, "task": f"fetch{seed}"}
        return self.seen, {}

    def step(self, action):
        return self.seen, action["move"] @ [1, 10] + 100 * action["grip"], True, False, {}


def inputs_for(inputs, trust=False, **arguments):
    seen = []

    def policy(batch):
        seen.append(batch)
        return [[2, 3, 1]] * 2

    spec = ModelSpec(inputs, actions={"move": 2, "grip": 1})
    assert run(Model(policy, spec=spec, trust_entrypoints=trust), Arm, episodes=2, **arguments).mean_reward == 132
    return seen[0]


def test_inputs_and_actions_are_matched_by_role():
    found = inputs_for(
        {
            "state": State("elbow", np.float64),
            "deep": [Concat("elbow", "joints"), Text()],
            "image": Image("camera", size=(2, 2), channels_first=True, normalize=True),
            "each": Custom(lambda raw: raw["joints"].sum() + len(raw["task"])),
            "batch": Custom(operant.batched(lambda raw: raw["joints"][:, 0])),
        }
    )
    assert (found["state"].tolist(), found["state"].dtype) == ([[2, 3], [3, 4]], np.float64)
    assert found["deep"][0].tolist() == [[2, 3, 1, 2, 3], [3, 4, 2, 3, 4]] and found["deep"][1] == ["fetch0", "fetch1"]
    assert np.array_equal(found["image"][1], PICTURE[1::2, 1::2].transpose(2, 0, 1) / np.float32(255))
    assert (found["each"].tolist(), found["batch"].tolist()) == ([12, 15], [1, 2])


@pytest.mark.parametrize("text", ["", "pick <it> up"])
def test_an_instruction_replaces_every_text_but_not_the_environments(text):
    inputs = {"a": Text(), "b": ({"c": Text("other", container="list", fallback="rest")},)}
    found = inputs_for(inputs, instruction=text, hooks=(hooks := Recorder()))
    assert found == {"a": [text] * 2, "b": ({"c": [[text]] * 2},)}
    assert hooks.events[1].read("instruction") == "fetch1" and hooks.result.instruction == text
    assert inputs_for(inputs) == {"a": ["fetch0", "fetch1"], "b": ({"c": [["rest"]] * 2},)}


def test_a_model_of_single_rows_gets_single_texts():
    class Reader(Model):
        spec = ModelSpec((Text(), Text(container="list")), actions={"grip": 1, "move": 2})

        def predict(self, inputs):
            assert inputs == ("go", ["go"])
            return [0, 5, 0]

    assert run(Reader(), Arm, episodes=3, instruction="go").mean_reward == 5


def test_a_kernels_observed_fields_are_roles_and_it_may_have_tags():
    expected = run(wobble, "CartPole-v1", episodes=9)
    by_field = Model(lambda tilt: tilt[:, 0] > 0, spec=ModelSpec(State("theta")))
    assert run(by_field, "CartPole-v1", episodes=9) == expected

    class Tagged(CartPole):
        tags = Tags(observation={"theta": 0})

    assert run(by_field, Tagged, episodes=9).episodes == run(lambda rows: rows[:, 0] > 0, CartPole, episodes=9).episodes


def test_a_tagged_environment_demands_a_spec_or_no_adapter():
    def raw(batch):
        assert batch["task"] == ["fetch0"] and batch["pixels"].shape == (1, 4, 4, 3)
        return {"move": [[1, 0]], "grip": [0]}

    with pytest.raises(AdapterResolutionError, match="NO_ADAPTER"):
        run(raw, Arm)
    assert run(Model(raw, spec=NO_ADAPTER), Arm).mean_reward == 1
    with pytest.raises(ValueError, match="must be nested as"):
        run(Model(lambda batch: {"move": [[1, 0]]}, spec=NO_ADAPTER), Arm)


@pytest.mark.parametrize(
    ("inputs", "actions", "message"),
    [
        (State("elbo"), None, "Did you mean 'elbow'"),
        (State("task"), None, "wants numbers"),
        (Text("joints"), None, "wants text"),
        (Text("goal"), None, "no text with the role 'goal'"),
        (Image("joints"), None, "wants an image"),
        (Text(), {"move": 3}, "gives 3 values for 'move', which takes 2"),
        (Text(), {"move": 2}, "leave 1 of the environment's values unset"),
    ],
)
def test_a_spec_that_does_not_fit_is_refused_before_any_hook(inputs, actions, message):
    with pytest.raises(AdapterResolutionError, match=message):
        run(Model(print, spec=ModelSpec(inputs, actions)), Arm, hooks=(hooks := Recorder()))
    assert hooks.log == []


def test_an_untrusted_entrypoint_is_never_imported(tmp_path, monkeypatch):
    witness = tmp_path / "imported"
    code = f"open({str(witness)!r}, 'w').close()\ndef first(raw): return raw['joints'][0]"
    (tmp_path / "strangers_code.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    leaf = Custom("strangers_code:first")
    for own, option in (False, None), (False, False), (True, False):
        with pytest.raises(AdapterResolutionError, match="strangers_code:first.*trust_entrypoints"):
            inputs_for(leaf, own, trust_entrypoints=option)
    with pytest.raises(TypeError, match="trust_entrypoints"):
        inputs_for(leaf, "false")
    assert not witness.exists() and "strangers_code" not in sys.modules

    for own, option in (True, None), (False, True):
        assert inputs_for(leaf, own, trust_entrypoints=option).tolist() == [1, 2]
    assert witness.exists()
    with pytest.raises(AdapterResolutionError, match="cannot be loaded"):
        inputs_for(Custom("strangers_code:second"), True)
    del sys.modules["strangers_code"]
