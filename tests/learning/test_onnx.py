import sys

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from operant import ConfigError, Policy, collect, make
from operant._utils.spaces import nest
from operant.learning import NotFiniteError

from policy_cases import CASES, VECTOR, assert_same_actions, cue_policy, inputs_for, minigrid_play, random_policy

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.onnx"


def session_of(policy, path, **options):
    policy.to_onnx(path, **options)
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])


def run(session, policy, observations, mask=None, agent=None, state=None):
    inputs = policy._architecture.inputs
    feed = {name: value for name, value in [("mask", mask), ("agent", agent)] if value is not None}
    for leaf, part in zip(inputs.packing.leaves, inputs.packing.split(inputs.rows(observations)[0]), strict=True):
        feed[".".join(map(str, ["observations", *leaf.path]))] = np.ascontiguousarray(part)
    if not policy.memory:
        return nest(policy.action_space, iter(session.run(None, feed)))
    feed["state"] = np.zeros((len(part), policy.hidden[0]), np.float32) if state is None else state
    *actions, state = session.run(None, feed)
    assert session.get_outputs()[-1].name == "next_state"
    return nest(policy.action_space, iter(actions)), state


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_onnx_runtime_gives_our_actions(case, path):
    policy = random_policy(case)
    for masked in {False, policy._architecture.head.mask_size > 0}:
        session = session_of(policy, path, mask=masked)
        for rows in 1, 101:
            observations, mask, agent = inputs_for(policy, rows, masked=masked)
            wanted = policy(observations, mask, agent=agent)
            assert_same_actions(run(session, policy, observations, mask, agent), wanted)
            if policy.memory:
                later = policy(observations, mask, agent=agent, state=wanted[1])
                assert_same_actions(run(session, policy, observations, mask, agent, wanted[1]), later)


def test_a_policy_that_was_trained_on_minigrid(path):
    policy, rollout = minigrid_play()
    session, ours, theirs = session_of(policy, path), None, None
    for observations in [*rollout.observations, inputs_for(policy, 9)[0]]:  # and then values that it has never seen
        actions, ours = policy(observations, state=ours)
        exported, theirs = run(session, policy, observations, state=theirs)
        assert_same_actions((exported, theirs), (actions, ours))


def test_a_plain_model_takes_observations_alone_and_needs_no_pytorch(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    session = session_of(cue_policy(), path)
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("observations", ["batch", 1])]
    assert session.run(["actions"], {"observations": 1e9 + np.array([[0.0], [1], [0]])})[0].tolist() == [0, 1, 0]
    assert session.run(["actions"], {"observations": np.zeros((0, 1))})[0].shape == (0,)
    model = onnx.load(path)
    assert (model.ir_version, [opset.version for opset in model.opset_import]) == (7, [13])


def test_the_parts_of_nested_actions_are_named(path):
    names = [each.name for each in session_of(random_policy("plays nested choices"), path).get_outputs()]
    assert names == ["actions.b", "actions.a.0", "actions.a.1"]


def test_the_first_of_equal_choices_wins(path):
    policy = Policy(VECTOR, Discrete(4), ())
    policy.parameters["action.weight"] = 0
    observations, mask, _ = inputs_for(policy, 50, masked=True)
    actions = run(session_of(policy, path, mask=True), policy, observations, mask)
    assert actions.tolist() == policy(observations, mask).tolist() == mask.argmax(1).tolist()


def test_a_value_that_is_no_category_takes_no_other_categorys_embedding(path):
    policy = Policy(Discrete(3), Box(-1, 1, ()), ())
    policy.parameters.update({"embedding": 0.5, "action.bias": 0.25})
    (actions,) = session_of(policy, path).run(None, {"observations": np.array([-1, 0, 2, 3])})
    assert actions.tolist() == [0.25, 0.75, 0.75, 0.25]


def test_a_refused_export_writes_nothing(path):
    policy = random_policy("plays box")
    with pytest.raises(ConfigError, match="only discrete choices can be masked"):
        policy.to_onnx(path, mask=True)
    with pytest.raises(ConfigError, match="both be called 'observations.a.b'"):
        Policy(Dict({"a.b": VECTOR, "a": Dict(b=VECTOR)}), Discrete(2)).to_onnx(path)
    with pytest.raises(ConfigError, match=r"action_space\['a'\] is empty"):
        Policy(VECTOR, Dict(a=Box(0, 1, (0,)), b=VECTOR)).to_onnx(path)
    policy.parameters["action.bias"] = np.nan
    with pytest.raises(NotFiniteError, match="action.bias"):
        policy.to_onnx(path)
    assert not path.exists()


@pytest.mark.parametrize("form", ["dict", "tuple", "nested", "discrete"])
def test_a_kernels_nested_observations_feed_both_exports(games, form, path):
    envs = make(games.Corridor, 40, seed=0, form=form)
    envs.reset()
    policy = Policy(envs.single_observation_space, envs.single_action_space)
    policy.parameters["action.weight"] *= 100
    rows = collect(envs, policy, 5).observations[-1]
    observations = policy.unpack(rows)
    assert_same_actions(run(session_of(policy, path), policy, observations), policy(observations))
    torch = pytest.importorskip("torch")
    assert_same_actions(policy.to_torch()(torch.from_numpy(rows)).numpy(), policy(observations))
