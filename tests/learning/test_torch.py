import copy
import io
import pickle

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Discrete, Text
from gymnasium.vector.utils import batch_space, iterate
from policies import scrambled

import operant
from operant import ArgumentError, ConfigError, Policy
from operant._utils.trees import tree_map
from operant.learning import NotFiniteError

from policy_cases import (
    ACTIONS,
    CASES,
    OBSERVATIONS,
    VECTOR,
    assert_same_actions,
    cue_policy,
    inputs_for,
    minigrid_play,
    observations_of,
    random_policy,
)
from support import assert_same, named_in

torch = pytest.importorskip("torch")
nn = torch.nn
torch.set_num_threads(1)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_module_gives_our_actions(case):
    policy = random_policy(case)
    module, inputs = policy.to_torch(), policy._architecture.inputs
    for masked in False, True:
        observations, mask, agent = inputs_for(policy, 101, masked=masked)
        wanted = policy(observations, mask, agent=agent)
        packed = torch.tensor(inputs.rows(observations)[0])
        nested = inputs.packing.unpack(packed)
        others = [None if array is None else torch.tensor(array) for array in (mask, agent)]
        with torch.no_grad():
            assert_same_actions(module(observations, mask, agent), wanted)
            assert_same_actions(module(nested, *others), wanted)
            assert_same_actions(module(packed, *others), wanted)
            assert_same_actions(module(packed.numpy(), mask, agent), wanted)
            for rows in 3, slice(0):
                some = [None if other is None else other[rows] for other in others]
                actions = module(tree_map(lambda part, rows=rows: part[rows], nested), *some)
                assert_same_actions(actions, tree_map(lambda part, rows=rows: part[rows], wanted))


def test_the_module_carries_a_state_on_minigrid():
    policy, rollout = minigrid_play()
    module, ours, theirs = policy.to_torch().requires_grad_(False), None, None
    for observations in [*rollout.observations, inputs_for(policy, 9)[0]]:  # and then values that it has never seen
        actions, ours = policy(observations, state=ours)
        exported, theirs = module(observations, state=theirs)
        assert_same_actions((exported, theirs), (actions, ours))
    one = tree_map(lambda part: part[4], observations)
    assert_same_actions(module(one, state=ours[4]), policy(one, state=ours[4]))


def evaluate_whole(module, rollout, observations, agent=None):
    ended, masks = rollout.terminated | rollout.truncated, rollout.action_masks
    terms = module.evaluate(
        observations, rollout.raw_actions, masks, agent, state=rollout.initial_state, ended=ended, active=rollout.active
    )
    assert rollout.initial_state.any() and ended[:-1].any()
    np.testing.assert_allclose(terms[0].detach(), rollout.log_probs, atol=1e-5)
    np.testing.assert_allclose(terms[2].detach(), np.where(rollout.active, rollout.values, 0), atol=1e-5)


def test_evaluate_agrees_with_a_rollout_of_minigrid():
    policy, rollout = minigrid_play()
    for observations in rollout.observations, torch.tensor(rollout.observations):
        evaluate_whole(policy.to_torch(), rollout, observations)
        evaluate_whole(policy.to_torch(), rollout, policy.unpack(observations))


@pytest.mark.parametrize("name", ["TicTacToe-v3", "Party"])
def test_evaluate_holds_the_state_while_an_agent_is_not_active(name, probes):
    envs = operant.make_multi(probes.Party if name == "Party" else name, 16, seed=0)
    spaces_of = envs.single_observation_space, envs.single_action_space
    policy = scrambled(*(each[envs.agents[0]] for each in spaces_of), (9, 5), agents=envs.agents, memory=True)
    envs.reset()
    operant.collect(envs, policy, 3)
    rollouts = operant.collect(envs, policy, 45)
    assert not all(rollout.active.all() for rollout in rollouts.values())
    for k, (agent, rollout) in enumerate(rollouts.items()):
        if rollout.initial_state.any():
            evaluate_whole(policy.to_torch(), rollout, rollout.observations, agent)
            evaluate_whole(policy.to_torch(), rollout, rollout.observations, torch.full((45, 16), k))
    assert any(rollout.initial_state.any() for rollout in rollouts.values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ended": None}, "has memory, so evaluate needs"),
        ({"ended": np.zeros(6, bool)}, r"ended must have shape \(time, world\)"),
        ({"ended": np.zeros((2, 3))}, "ended must be booleans"),
        ({"active": np.ones((3, 2), bool)}, r"active must have shape \(2, 3\)"),
        ({"state": np.zeros((2, 19))}, r"state must have shape \(3, 19\)"),
        ({"observations": torch.zeros(6, 5)}, r"observations must begin with the axes \(2, 3\)"),
        ({"raw_actions": np.zeros(6, int)}, "raw_actions must begin with the axes"),
    ],
)
def test_bad_sequences_are_named(arguments, message):
    good = {"observations": torch.zeros(2, 3, 5), "raw_actions": np.zeros((2, 3), int), "ended": np.zeros((2, 3), bool)}
    with pytest.raises(ArgumentError, match=message):
        random_policy("memory").to_torch().evaluate(**good | arguments)


def test_a_module_follows_the_vocabulary_in_its_buffers():
    policy = random_policy("seen alone")
    module = Policy(**policy._architecture.arguments()).to_torch()
    module.load_state_dict(policy.to_torch().state_dict())
    observations = observations_of(policy.observation_space, 50)
    module.usual_values[0] = policy.statistics["usual_values"][0] = 200
    with torch.no_grad():
        assert_same_actions(module(torch.tensor(observations)), policy(observations))
    with pytest.raises(ConfigError, match="categorical inputs must be the same"):
        Policy(policy.observation_space, policy.action_space, (19, 7), categorical=False).update_from_torch(module)


def test_a_module_cast_to_float32_still_takes_wide_inputs():
    policy, observations = scrambled(Box(-9, 9, (2,), np.int64), Discrete(5)), np.arange(-9, 9).reshape(9, 2)
    assert_same(policy.to_torch().float()(observations).numpy(), policy(observations))


def test_a_cue_on_top_of_a_billion_is_seen():
    assert cue_policy().to_torch()(1e9 + torch.tensor([[0], [1], [0]], dtype=torch.float64)).tolist() == [0, 1, 0]


@pytest.mark.parametrize("space", ["discrete", "multi-discrete", "multi-binary", "box", "double box", "party"])
def test_evaluate_agrees_with_a_rollout(space, probes):
    if space == "party":
        envs, agent = operant.make_multi(probes.Party, 16, seed=0), "max"
        policy = Policy(envs.single_observation_space[agent], Discrete(2), (9,), agents=envs.agents)
    else:
        envs, agent = operant.make(probes.Echo, 16, seed=0, space=ACTIONS[space]), None
        policy = Policy(envs.single_observation_space, ACTIONS[space], (9,))
        policy.statistics["input_deviation"] = 100 if space == "double box" else 3
    policy.parameters["action.weight"] *= 50
    policy.statistics.update(value_mean=3, value_deviation=2)
    envs.reset()
    rollout = operant.collect(envs, policy, 5)
    rollout = rollout[agent] if agent else rollout
    active, masks = rollout.active, rollout.action_masks
    log_probs, _, values = policy.to_torch().evaluate(
        rollout.observations[active], rollout.raw_actions[active], None if masks is None else masks[active], agent
    )
    np.testing.assert_allclose(log_probs.detach(), rollout.log_probs[active], atol=1e-5)
    np.testing.assert_allclose(values.detach(), rollout.values[active], atol=1e-5)


def test_a_masked_action_has_probability_0_and_the_gradients_stay_finite():
    policy = random_policy("plays discrete")
    module, observations = policy.to_torch(), observations_of(VECTOR, 3)
    mask = np.array([[0, 0, 1, 0, 0], [0, 0, 0, 0, 0], [1, 0, 1, 0, 0]])
    log_probs, entropy, _ = module.evaluate(observations, [1, 1, 1], mask)
    unmasked = module.evaluate(observations, [1, 1, 1])
    assert log_probs[0] == entropy[0] == 0 and (log_probs[1], entropy[1]) == (unmasked[0][1], unmasked[1][1])
    assert module.evaluate(observations[2], 0, mask[2])[0].exp() == 0
    (1e6 * (log_probs + entropy).sum()).backward()
    assert module.action.weight.grad.any() and all(weight.grad.isfinite().all() for weight in module.parameters())


def test_the_module_is_a_copy_and_leaves_the_random_stream_alone():
    policy, stream = random_policy("agents and categories"), torch.get_rng_state()
    module = policy.to_torch()
    assert torch.equal(stream, torch.get_rng_state())
    assert {name for name, _ in module.named_parameters()} == set(policy.parameters)
    assert {name for name, _ in module.named_buffers()} == set(policy.statistics)
    for tensor in module.state_dict().values():
        tensor += 0.5
    before = random_policy("agents and categories")
    assert_same([policy.parameters, policy.statistics], [before.parameters, before.statistics])

    views = dict(policy.parameters)
    policy.update_from_torch(module)
    assert_same({**views, **policy.statistics}, {name: tensor.numpy() for name, tensor in module.state_dict().items()})


@pytest.mark.parametrize("case", ["agents and categories", "memory and all else"])
def test_the_module_can_be_copied_pickled_and_stored(case):
    policy = random_policy(case)
    module, stored = policy.to_torch(), io.BytesIO()
    torch.save(module.state_dict(), stored)
    fresh = Policy(**policy._architecture.arguments()).to_torch()
    fresh.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    observations, _, agent = inputs_for(policy, 5)
    for other in fresh, copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        torch.testing.assert_close(other(observations, agent=agent), module(observations, agent=agent), rtol=0, atol=0)
        policy.update_from_torch(other)
    assert [name for name in named_in(pickle.dumps(module)) if "operant" in name] == ["operant._compat:TorchPolicy"]


def test_numbers_are_what_the_statistics_apply_to():
    grid = torch.tensor([[[1, 0], [5, -300], [200, 3]]])
    assert random_policy("sees grid").to_torch().numbers(grid).tolist() == [[0, -300, 200]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observations": torch.zeros(2, 4)}, r"observations must have shape \(2, 5\), but has \(2, 4\)"),
        ({"observations": torch.zeros(2, 3, 5)}, "observations must have shape"),
        ({"raw_actions": torch.zeros(2, 1)}, r"raw_actions must have shape \(2,\)"),
        ({"observations": {"a": torch.zeros(2, 5)}}, "observations must be one tensor"),
        ({"raw_actions": [3, 4]}, r"raw_actions\[1\] must be in Discrete\(5, start=-1\), but is \[4\]"),
        ({"raw_actions": [0.5, 1]}, r"raw_actions\[0\] must be in"),
        ({"agent": [0, -1]}, "agent must be from 0 to 2"),
        ({"mask": torch.ones(1, 5)}, r"mask must have shape \(2, 5\)"),
        ({"state": torch.zeros(2, 19)}, "state must be None, since this policy has no memory"),
        ({"agent": None}, "needs agent="),
        ({"agent": "mex"}, "Did you mean 'max'"),
        ({"agent": torch.zeros(3, dtype=int)}, "agent must be a name, an index or 2 indices"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    good = {"observations": torch.zeros(2, 5), "raw_actions": torch.zeros(2, dtype=int), "agent": "max"}
    with pytest.raises(ArgumentError, match=message):
        random_policy("agents").to_torch().evaluate(**good | arguments)


def other_module(action_space=ACTIONS["box"], **arguments):
    return Policy(VECTOR, action_space, **{"hidden": (19, 7), **arguments}).to_torch()


def changed(name, value):
    module = other_module()
    setattr(module, name, value)
    return module


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: nn.Linear(5, 3), ConfigError, "what to_torch.. gave, but is a Linear"),
        (lambda: other_module(hidden=(19,)), ConfigError, r"hidden must be \(19, 7\)"),
        (lambda: other_module(activation="tanh"), ConfigError, "activation must be 'relu'"),
        (lambda: other_module(memory=True), ConfigError, "memory must be False"),
        (lambda: other_module(Box(-1, 1, (3,))), ConfigError, "other spaces"),
        (lambda: changed("extra", nn.Linear(1, 1)), ConfigError, "extra.weight"),
        (lambda: changed("value", nn.Linear(7, 2)), ConfigError, "value.weight must have shape"),
        (lambda: changed("value", nn.Linear(7, 1, bias=False)), ConfigError, "lacks value.bias"),
        (lambda: changed("log_deviation", nn.Parameter(torch.zeros(3) / 0)), NotFiniteError, "module's.*log_deviation"),
        (lambda: changed("log_deviation", nn.Parameter(torch.ones(3).double() * 1e300)), NotFiniteError, "is inf"),
        (lambda: changed("action_scale", torch.zeros(3)), ConfigError, "action_scale.*above 0"),
    ],
)
def test_a_wrong_module_changes_nothing(make, error, message):
    policy, before = random_policy("plays box"), random_policy("plays box")
    with pytest.raises(error, match=message):
        policy.update_from_torch(make())
    assert_same([policy.parameters, policy.statistics], [before.parameters, before.statistics])


def flattened(space, observations):
    rows = iterate(batch_space(space, 101), observations)
    return torch.tensor(np.array([spaces.flatten(space, row) for row in rows], np.float32))


@pytest.mark.parametrize("name", ["vector", "image", "grid", "discrete", "multi-discrete", "multi-binary", "nested"])
@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh, None])
def test_a_plain_stack_gives_the_same_means(name, activation):
    torch.manual_seed(0)
    space, actions = OBSERVATIONS[name], Box(np.float32([-9, 0, -np.inf]), np.float32([1, 0.1, np.inf]))
    observations = observations_of(space, 101)
    inputs = flattened(space, observations)
    first = nn.Linear(inputs.shape[1], 11 if activation else 3)
    first.weight.data /= inputs.abs().amax(0)
    stack = first
    if activation:
        shared = activation()
        middle = nn.Sequential(nn.Linear(11, 6, bias=False), nn.Identity(), shared)
        stack = nn.Sequential(nn.Flatten(), first, shared, middle, nn.Linear(6, 3))
    policy = Policy.from_torch(stack, space, actions)
    assert policy.hidden == ((11, 6) if activation else ()) and not policy.parameters["value.weight"].any()
    assert_same_actions(policy(observations), stack(inputs).detach().numpy().clip(actions.low, actions.high))


def test_a_plain_stack_gives_the_same_choices():
    class Network(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 5))

    torch.manual_seed(0)
    stack, observations = Network().double(), observations_of(VECTOR, 101)
    logits = stack(torch.tensor(observations).double()).detach().numpy()
    assert_same(Policy.from_torch(stack, VECTOR, Discrete(5, start=2))(observations), logits.argmax(1) + 2)
    assert_same(Policy.from_torch(stack, VECTOR, spaces.MultiBinary(5))(observations), (logits > 0).astype(np.int8))


class Residual(nn.Sequential):
    def forward(self, inputs):
        return inputs + super().forward(inputs)


def hooked():
    layer = nn.Linear(5, 2)
    layer.register_forward_hook(lambda module, inputs, outputs: -outputs)
    return layer


def spoiled():
    layer = nn.Linear(5, 2)
    layer.bias.data[1] = np.nan
    return layer


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [nn.Linear(5, 4), nn.Sequential(nn.GELU()), nn.Linear(4, 2)], r"module\[1\]\[0\] is a GELU"),
        (lambda: [Residual(nn.Linear(5, 5)), nn.ReLU(), nn.Linear(5, 2)], r"module\[0\] is a Residual"),
        (lambda: [nn.Linear(5, 4), nn.Linear(4, 2)], "straight after another"),
        (lambda: [nn.ReLU(), nn.Linear(5, 2)], "must come straight after a Linear"),
        (lambda: [nn.Linear(5, 2), nn.Tanh()], "ends with a Tanh"),
        (lambda: [nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)], "Tanh after a ReLU"),
        (lambda: [nn.Flatten(0), nn.Linear(5, 2)], "every axis but the batch's"),
        (lambda: [nn.Linear(4, 2)], "must take 5 inputs"),
        (lambda: [nn.Linear(5, 3)], "must have 2 outputs"),
        (lambda: [nn.Linear(5, 4), nn.ReLU(), nn.Linear(3, 2)], r"takes 3 inputs, but module\[0\] gives 4"),
        (lambda: [nn.Linear(5, 2, device="meta")], "must hold real numbers"),
        (lambda: [nn.LazyLinear(2)], "forward hook"),
        (lambda: [hooked()], "forward hook"),
        (lambda: [spoiled()], r"module\[0\].bias\[1\] is nan"),
        (list, "has none"),
    ],
)
def test_any_other_network_is_refused_by_name(layers, message):
    with pytest.raises(ConfigError, match=message):
        Policy.from_torch(nn.Sequential(*layers()), VECTOR, Discrete(2))


def test_text_and_things_that_are_not_modules_are_refused():
    with pytest.raises(ConfigError, match="is Text"):
        Policy.from_torch(nn.Linear(3, 2), Text(3), Discrete(2))
    with pytest.raises(ConfigError, match="module is a OrderedDict"):
        Policy.from_torch(nn.Linear(5, 2).state_dict(), VECTOR, Discrete(2))


def test_an_empty_batch_of_mixed_dtypes_gives_no_actions():
    module = Policy(spaces.Dict(place=Box(-1, 1, (2,)), room=Discrete(3)), Discrete(4)).to_torch()
    observations = {"place": np.zeros((0, 2), np.float32), "room": np.zeros(0, np.int64)}
    assert module(observations).shape == (0,)
    assert [terms.shape for terms in module.evaluate(observations, np.zeros(0, np.int64))] == [(0,)] * 3


def test_the_policy_takes_back_what_the_module_has_learned():
    envs = operant.make("CartPole-v1", 8, seed=0)
    envs.reset()
    policy = Policy(envs.single_observation_space, envs.single_action_space)
    module, rollout = policy.to_torch(), operant.collect(envs, policy, 32)
    observations = rollout.observations[rollout.active]
    log_probs, _, values = module.evaluate(observations, rollout.raw_actions[rollout.active])
    ((values - 1) ** 2 - log_probs).mean().backward()
    torch.optim.SGD(module.parameters(), lr=0.01).step()
    policy.update_from_torch(module)
    learned = module.evaluate(observations, rollout.raw_actions[rollout.active])[2].detach().numpy()
    assert np.abs(learned - 1).mean() < np.abs(values.detach().numpy() - 1).mean()
    np.testing.assert_allclose(policy.value(observations), learned, atol=1e-5)
