"""A policy that remembers its episode on itself scores the same however it is run."""

import threading
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Recorder, idle, run

import operant
from operant import Model

SEEDS = [3, 1, 4, 2, 5]
TRIANGLES = [6, 1, 10, 3, 15]  # what `Counter` pays a policy that plays 1, 2, 3, ...


class Counting:
    def __init__(self):
        self.steps = self.resets = 0

    def reset(self):
        self.steps = 0
        self.resets += 1

    def predict(self, observation):
        self.steps += 1
        return [self.steps]


class Locked(Counting):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class Callable:
    steps = 0

    def reset(self, seed=None):
        self.steps = 0

    def __call__(self, observations):
        self.steps += 1
        return np.full((len(observations), 1), self.steps)


class Told(Model):
    steps, predict = 0, Counting.predict

    def on_episode_end(self, episode_id):
        self.start_over()

    def start_over(self):
        self.steps = 0


class Clearing(Model):
    def load(self):
        self.seen = []

    def on_episode_end(self, episode_id):
        self.seen.clear()

    def predict(self, observation, context):
        self.seen.append(observation)
        return [len(self.seen)]


class Popping(Model):
    def load(self):
        self.memory = {}

    def on_episode_end(self, episode_id):
        self.memory.pop("steps")

    def predict(self, observation):
        self.memory["steps"] = self.memory.get("steps", 0) + 1
        return [self.memory["steps"]]


class Overwriting(Popping):
    def on_episode_end(self, episode_id):
        self.memory["steps"] = 0


class Noting(Model):
    """Uses the id, but not to keep episodes apart."""

    steps = 0

    def on_episode_end(self, episode_id):
        self.last_ended, self.steps = episode_id, 0

    def predict(self, observation, context):
        self.steps += 1
        return [self.steps]


class Indexed(Model):
    def predict(self, observation, context):
        self.steps = self.steps + 1 if context.predict_index else 1
        return [self.steps]


class Mixed(Counting, Model):
    pass


def enclosed():
    steps = 0

    class Enclosed:
        def reset(self):
            nonlocal steps
            steps = 0

        def predict(self, observation):
            nonlocal steps
            steps += 1
            return [steps]

    return Enclosed()


KINDS = Counting, Locked, Callable, Told, Clearing, Popping, Overwriting, Noting, Indexed, Mixed


@pytest.mark.parametrize("make", [*KINDS, enclosed, lambda: Model(Model(Counting()))])
@pytest.mark.parametrize("num_envs", [None, 1, 3])
def test_each_episode_has_its_own_memory(make, num_envs):
    result = run(make(), seeds=SEEDS, num_envs=num_envs)
    assert result.columns["reward"].tolist() == TRIANGLES
    assert ["one episode at a time" in note for note in result.advisories] == [True] * (num_envs != 1)


def test_the_callers_own_object_plays_and_is_reset_once_for_each_episode():
    run(policy := Counting(), seeds=SEEDS)
    assert policy.resets == len(SEEDS)


def test_a_method_that_is_given_without_its_object_and_reset_gets_a_warning():
    with pytest.warns(UserWarning, match="one method of a Callable, which is therefore never reset"):
        run(Callable().__call__, seeds=SEEDS)
    assert not run(Stateless().predict_batch, seeds=SEEDS).advisories


class Balancer:
    last = None

    def reset(self):
        self.last = None

    def predict_chunk(self, observation):
        rate, self.last = 0 if self.last is None else observation[2] - self.last, observation[2]
        return [int(observation[2] + 8 * rate > 0), int(observation[3] > 0)]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"execution_horizon": 2}, {"execution_horizon": 2, "prefetch_lead": 1}])
def test_a_batch_that_is_already_built(options):
    def score(env):
        return run(Balancer(), env, episodes=6, max_episode_steps=60, **options).episodes

    def cartpole():
        return gym.make("CartPole-v1")

    assert score(operant.make("CartPole-v1", 5, threads=2)) == score(operant.make("CartPole-v1", 1))
    with closing(operant.emulate(cartpole, 4, workers=0 if options else 2)) as envs:
        assert score(envs) == score(cartpole())


class Keyed(Model):
    def load(self):
        self.steps = {}

    def predict(self, observation, context):
        self.steps[context.episode_id] = self.steps.get(context.episode_id, 0) + 1
        return [self.steps[context.episode_id]]

    def on_episode_end(self, episode_id):
        del self.steps[episode_id]


class Stateless:
    def reset(self):
        """There is nothing to forget."""

    def predict_batch(self, observations):
        return idle(observations)


class Tallying(Model):
    ended, predict_batch = 0, Stateless.predict_batch

    def on_episode_end(self, episode_id):
        self.ended += 1


class Logging(Tallying):
    def load(self):
        self.log = []

    def on_episode_end(self, episode_id):
        self.log.append("ended")


class KeyedBatch(Model):
    def load(self):
        self.seen = {}

    def predict_batch(self, observations, context):
        return [[len(self.seen.setdefault(row.episode_id, []))] for row in context]

    def on_episode_end(self, episode_id):
        self.seen[episode_id].clear()


@pytest.mark.parametrize("model", [Keyed, KeyedBatch, Stateless, Tallying, Logging])
def test_a_model_that_shares_nothing_keeps_its_batch(model):
    result = run(model, seeds=SEEDS, hooks=(hooks := Recorder()))
    assert hooks.context.num_envs == len(SEEDS) and not result.advisories


class Leaving(Counting):
    """Leaves the party at its third action."""

    def predict(self, observation):
        return int(super().predict(observation) == [3])


class KeyedLeaving(Keyed):
    def predict(self, observation, context):
        return int(super().predict(observation, context) == [3])


@pytest.mark.parametrize("kind", [Leaving, KeyedLeaving])
def test_agents_do_not_share_memory(probes, kind):
    agents, policy = ["zoe", "max", "ada"], kind()
    expected = run(lambda rows, context: context.predict_index == 2, probes.Party, episodes=3).episodes
    for model in kind, policy, dict.fromkeys(agents, policy), {agent: Model(policy) for agent in agents}:
        assert run(model, probes.Party, episodes=3).episodes == expected


@pytest.mark.parametrize(("make", "reason"), [(Locked, "cannot be copied"), (enclosed, "kept outside it")])
def test_memory_that_agents_would_have_to_share_is_refused(probes, make, reason):
    with pytest.raises(TypeError, match=f"plays several agents, but .*{reason}.*a separate one for each agent"):
        run(make(), probes.Party, hooks=(hooks := Recorder()))
    assert hooks.log == []


def test_a_model_that_can_tell_its_agents_apart_may_be_shared_in_a_dict(probes):
    class Aware(Locked):
        def predict(self, observation, context):
            return 1

    with pytest.warns(UserWarning, match="keep them apart by context.agent"):
        assert run(dict.fromkeys(["zoe", "max", "ada"], Aware()), probes.Party).episodes[0].steps == 1
