"""The compiled gradient of PPO's loss, against PyTorch's autograd in float64. The reference shares no code with it."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from policies import scrambled

from operant.learning._model.heads import LOG_DEVIATION_RANGE
from operant.learning._model.named_arrays import NamedArrays
from operant.learning._ppo.gradient import Gradient

from policy_cases import CASES, inputs_for, minigrid_play, random_policy

torch = pytest.importorskip("torch")
distributions = torch.distributions
torch.set_num_threads(1)

CLIP = 0.2
# What each term of the loss is multiplied by: the advantages, the value's error and the entropy.
TERMS = {"policy": (1, 0, 0), "value": (0, 1, 0), "entropy": (0, 0, 1), "all": (1, 0.7, 0.3)}


def nearest_entries(statistics, seen):
    """One-hot columns for the vocabulary's entries. Of two known values that are equally near, the lower counts."""
    one_hot = np.zeros((len(seen), len(statistics["category_cells"])))
    for cell, usual in enumerate(statistics["usual_values"]):
        entries = np.flatnonzero(statistics["category_cells"] == cell)
        known = sorted([(usual, -1), *zip(statistics["category_values"][entries], entries, strict=True)])
        values, entries = np.transpose(known)
        nearest = entries[np.abs(seen[:, cell, None] - values).argmin(1)].astype(int)
        one_hot[nearest >= 0, nearest[nearest >= 0]] = 1
    return one_hot


def remembered(weights, features, origins, states):
    """Each row's state. A row carries on from the one before it, unless its origin is one of ``states``."""
    result = []
    for row, origin in zip(features @ weights["memory.weight"].T + weights["memory.bias"], origins, strict=True):
        before, (gate, candidate) = result[-1] if origin < 0 else torch.tensor(states[origin]).double(), row.chunk(2)
        result.append(torch.lerp(before, candidate, gate.sigmoid()))
    return torch.stack(result)


def network(policy, weights, rows, agents, origins=None, states=None):
    """The action outputs and the standardized value, with categories and agents as one-hot columns."""
    inputs, statistics = policy._architecture.inputs, policy.statistics
    cells = np.hstack([part.reshape(len(rows), -1).astype(float) for part in inputs.packing.split(rows)])
    counts, low, is_number, is_seen = (np.concatenate(column) for column in zip(*inputs.cells, strict=True))
    numbers = (cells[:, is_number] - statistics["input_mean"]) / statistics["input_deviation"]
    features = torch.tensor(numbers.clip(-statistics["input_limit"], statistics["input_limit"]))
    one_hot = [np.eye(counts[k])[cells[:, k].astype(int) - low[k]] for k in np.flatnonzero(counts)]
    if policy.agents:
        one_hot.append(np.eye(len(policy.agents))[agents])
    if is_seen.any():
        one_hot.append(nearest_entries(statistics, cells[:, is_seen]))
    added = torch.tensor(np.hstack(one_hot)) @ weights["embedding"] if one_hot else 0
    for k in range(len(policy.hidden)):
        features = features @ weights[f"layers.{k}.weight"].T + weights[f"layers.{k}.bias"] + added
        features, added = getattr(torch, policy.activation)(features), 0
        if k == 0 and policy.memory:
            features = features + remembered(weights, features, origins, states)
    heads = [features @ weights[f"{name}.weight"].T + weights[f"{name}.bias"] for name in ("action", "value")]
    outputs = torch.cat(heads, 1) + added
    return outputs[:, :-1], outputs[:, -1]


def components(policy, weights, outputs, masks):
    """A distribution for each component of the action, and the action for which its 0 stands."""
    head = policy._architecture.head
    if head.kind == "bernoulli":
        return [(distributions.Bernoulli(logits=logits), 0) for logits in outputs.T]
    if head.kind == "gaussian":
        centre, scale = (torch.tensor(policy.statistics[name]) for name in ("action_centre", "action_scale"))
        deviations = scale * weights["log_deviation"].clamp(*LOG_DEVIATION_RANGE).exp()
        means = (centre + scale * outputs).T
        return [(distributions.Normal(mean, deviation), 0) for mean, deviation in zip(means, deviations, strict=True)]
    result, masks = [], torch.ones_like(outputs, dtype=bool) if masks is None else torch.tensor(masks)
    counts = head.counts.tolist()
    for logits, allowed, low in zip(outputs.split(counts, 1), masks.split(counts, 1), head.low, strict=True):
        allowed = allowed | ~allowed.any(1, keepdim=True)
        result.append((distributions.Categorical(logits=torch.where(allowed, logits, -torch.inf)), int(low)))
    return result


class Batch:
    """Random rows, and the reference's terms for them. The ratios fall below, within and above the clip.

    With memory the rows are cut into sequences of these lengths, over and over. Every other one starts from zeros.
    """

    def __init__(self, policy, count, masked, lengths=(5, 1, 2, 9, 3), observations=None):
        rng, head = np.random.default_rng(3), policy._architecture.head
        torch.manual_seed(0)
        random_observations, self.masks, agents = inputs_for(policy, count, masked=masked)
        observations = random_observations if observations is None else observations
        stops = np.cumsum(np.resize(lengths if policy.memory else 1, count))
        self.sequences, self.origins, self.states = np.split(np.arange(count), stops[stops < count]), None, None
        if policy.memory:
            self.states = np.float32(rng.normal(size=(len(self.sequences), policy.hidden[0])))
            self.states[1::2], self.origins = 0, np.full(count, -1, np.int32)
            self.origins[[rows[0] for rows in self.sequences]] = range(len(self.sequences))
        self.policy, self.rows = policy, policy._architecture.inputs.rows(observations)[0]
        self.agents = None if agents is None else agents.astype(np.int32)
        self.weights = {
            name: torch.tensor(array).double().requires_grad_() for name, array in policy.parameters.items()
        }
        outputs, self.values = network(policy, self.weights, self.rows, agents, self.origins, self.states)
        parts = components(policy, self.weights, outputs, self.masks)
        self.actions = np.stack([part.sample().numpy() + low for part, low in parts], 1).astype(head.dtype)
        taken, self.actions = torch.tensor(self.actions).double().T, self.actions.reshape(count, *head.shape)
        self.log_probs = sum(part.log_prob(own - low) for (part, low), own in zip(parts, taken, strict=True))
        self.entropy = sum(part.entropy() for part, _ in parts)
        ratios = rng.choice([0.5, 0.75, 0.85, 1, 1.15, 1.25, 2], count)
        self.old_log_probs = np.float32(self.log_probs.detach().numpy() - np.log(ratios))
        self.advantages, self.returns = np.float32(rng.normal(size=count)), np.float32(rng.normal(-40, 7, count))

    def reference(self, chosen, factors):
        """The gradient by name, and the mean of each term."""
        statistics = self.policy.statistics
        advantages = torch.tensor(factors[0] * self.advantages).double()
        log_ratio = self.log_probs - torch.tensor(self.old_log_probs)
        ratio = log_ratio.exp()
        target = (self.returns.astype(float) - statistics["value_mean"]) / statistics["value_deviation"]
        terms = {
            "policy_loss": -torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages),
            "value_loss": (self.values - torch.tensor(target)).square(),
            "entropy": self.entropy,
            "approx_kl": ratio - 1 - log_ratio,
        }
        means = {name: term[chosen].mean() for name, term in terms.items()}
        loss = means["policy_loss"] + factors[1] * means["value_loss"] - factors[2] * means["entropy"]
        slopes = torch.autograd.grad(loss, list(self.weights.values()), retain_graph=True)
        return dict(zip(self.weights, slopes, strict=True)), {name: mean.item() for name, mean in means.items()}

    def compiled(self, chosen, factors, threads):
        policy = self.policy
        gradient = Gradient(policy._architecture, len(self.rows), threads, False, max(map(len, self.sequences)))
        gradient.clip, gradient.value_weight, gradient.entropy_weight = CLIP, *factors[1:]
        targets = self.old_log_probs, factors[0] * self.advantages, self.returns
        gradient.bind(self.rows, self.masks, self.agents, self.actions, *targets, self.origins, self.states)
        # A full minibatch comes first, so that anything that it left behind would show.
        for rows in np.arange(len(self.rows)), chosen:
            gradient.take_means()
            gradient.compute(policy.parameters.vector, policy.statistics.vector, rows)
        slopes = NamedArrays("gradient", policy._architecture.parameter_shapes, np.float32)
        slopes.vector[:] = gradient.vector
        return slopes, gradient.take_means()

    def check(self, size, factors, threads=1):
        """A minibatch of ``size`` rows, whose last sequence may be cut short."""
        order = np.random.default_rng(size).permutation(len(self.sequences))
        chosen = np.concatenate([self.sequences[k] for k in order])[:size]
        (slopes, means), (wanted, wanted_means) = (
            self.compiled(chosen, factors, threads),
            self.reference(chosen, factors),
        )
        assert any(slope.any() for slope in wanted.values())
        for name, slope in wanted.items():
            np.testing.assert_allclose(slopes[name], slope, rtol=1e-4, atol=5e-6, err_msg=name)
        assert means == pytest.approx(wanted_means, rel=1e-4, abs=5e-6)
        return slopes


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_each_term_has_autograds_gradient(case):
    policy = random_policy(case)
    for masked in {False, policy._architecture.head.mask_size > 0}:
        batch = Batch(policy, 150, masked)
        for factors in TERMS.values():
            batch.check(131, factors)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["tanh", "agents and categories", "linear", "seen", "memory and all else"])
def test_any_size_of_minibatch_on_any_threads(case):
    batch = Batch(random_policy(case), 1100, masked=True)
    for size in 1, 2, 63, 64, 65, 257, 1027:
        one, two = (batch.check(size, TERMS["all"], threads).vector for threads in (1, 2))
        assert one.tobytes() == two.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("hidden", [(1,), (33,), (64, 64), (17, 3, 9)])
def test_gradients_through_sequences_shorter_and_longer_than_a_block(hidden, activation):
    policy = random_policy("memory", hidden=hidden, activation=activation)
    policy.parameters["memory.bias"][: hidden[0]] -= np.linspace(4, 0, hidden[0])  # so that some remember for long
    batch = Batch(policy, 640, masked=True, lengths=(63, 1, 64, 65, 2, 200, 30, 129))
    one, *others = (batch.check(640, TERMS["all"], threads) for threads in (1, 2, 3))
    assert one["memory.weight"].any() and all(one.vector.tobytes() == other.vector.tobytes() for other in others)


def test_the_gradients_of_a_policy_that_was_trained_on_minigrid():
    policy, rollout = minigrid_play()
    policy.statistics.update(value_mean=-40, value_deviation=7)
    rows = rollout.observations.swapaxes(0, 1).reshape(180, -1)
    slopes = Batch(policy, 180, masked=False, lengths=(20,), observations=rows).check(160, TERMS["all"])
    entries = slopes["embedding"][-len(policy.statistics["category_cells"]) :].any(axis=1)
    assert entries.any() and not entries[policy.statistics["category_cells"] < 0].any()


def test_the_penalty_on_means_beyond_the_bounds():
    space = Box(np.float32([-3, 0, -np.inf]), np.float32([5, np.inf, np.inf]))
    policy = scrambled(Box(-9, 9, (3,)), space, (10,))
    policy.parameters["action.weight"] *= 8
    batch, rows = Batch(policy, 150, masked=False), np.arange(150)
    outputs, _ = network(policy, batch.weights, batch.rows, None)
    excess = outputs - outputs.clamp(torch.tensor([-1, -1, -np.inf]), torch.tensor([1, np.inf, np.inf]))
    assert (excess[:, 0] > 0).any() and (excess[:, 1] < 0).any()
    wanted = torch.autograd.grad(0.3 * excess.square().sum(1).mean(), batch.weights["layers.0.weight"])[0]

    gradient = Gradient(policy._architecture, 150, 1, False)
    gradient.bound_weight = 0.3
    gradient.bind(batch.rows, None, None, batch.actions, batch.old_log_probs, 0 * batch.advantages, batch.returns)
    gradient.compute(policy.parameters.vector, policy.statistics.vector, rows)
    np.testing.assert_allclose(gradient.vector[:30].reshape(10, 3), wanted, rtol=1e-4, atol=5e-6)


@pytest.mark.parametrize("hidden", [(1,), (64, 64), (65, 33), (130, 5, 16)])
def test_any_widths(hidden):
    Batch(random_policy("agents and categories", hidden=hidden), 100, masked=False).check(99, TERMS["all"])


@pytest.mark.parametrize(
    ("ratio", "advantage", "learns"), [(0.7, 1, True), (0.7, -1, False), (1.3, 1, False), (1.3, -1, True)]
)
def test_the_clip_stops_only_a_step_that_has_gone_far_enough(ratio, advantage, learns):
    batch = Batch(random_policy("plays discrete"), 10, masked=False)
    batch.old_log_probs[:], batch.advantages[:] = batch.log_probs.detach().numpy() - np.log(ratio), advantage
    assert batch.check(10, (1, 1, 0))["action.weight"].any() == learns


def test_a_deviation_beyond_its_range_has_no_gradient():
    policy = random_policy("plays box")
    policy.parameters["log_deviation"] = LOG_DEVIATION_RANGE[1] + np.array([0.5, 0, -0.5])
    assert (Batch(policy, 50, masked=False).check(50, TERMS["all"])["log_deviation"] != 0).tolist() == [0, 1, 1]


@pytest.mark.parametrize("case", ["tanh", "agents and categories", "linear", "linear with embeddings", "seen"])
def test_the_exported_module_has_the_references_terms_and_gradients(case):
    policy = random_policy(case)
    batch, module = Batch(policy, 50, masked=True), policy.to_torch().double()
    log_probs, entropy, values = module.evaluate(torch.tensor(batch.rows), batch.actions, batch.masks, batch.agents)
    assert_same_terms_and_gradients(batch, module, log_probs, entropy, values)


@pytest.mark.parametrize("case", ["memory", "memory in one layer", "memory and all else"])
def test_the_exported_module_has_the_references_gradients_through_time(case):
    """Each of 5 worlds has 6 steps from a stored state, and then a new episode of 4."""
    policy = random_policy(case)
    batch, module = Batch(policy, 50, masked=True, lengths=(6, 4)), policy.to_torch().double()
    arrays = torch.tensor(batch.rows), batch.actions, batch.masks, batch.agents
    by_time = [None if each is None else each.reshape(5, 10, *each.shape[1:]).swapaxes(0, 1) for each in arrays]
    ended = np.tile(np.arange(10)[:, None] == 5, 5)
    terms = module.evaluate(*by_time, state=batch.states[::2], ended=ended)
    assert_same_terms_and_gradients(batch, module, *(term.T.flatten() for term in terms))


def assert_same_terms_and_gradients(batch, module, log_probs, entropy, values):
    ours = torch.stack([log_probs, entropy, (values + 40) / 7])
    wanted = torch.stack([batch.log_probs, batch.entropy, batch.values])
    torch.testing.assert_close(ours, wanted)
    ours.square().mean().backward()
    wanted.square().mean().backward()
    for name, weight in module.named_parameters():
        torch.testing.assert_close(weight.grad, batch.weights[name].grad)
