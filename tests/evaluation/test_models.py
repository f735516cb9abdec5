import gc
import weakref

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Counter, Recorder, idle, run
from gymnasium import spaces
from python_envs import NESTED_ACTIONS, Recycler

import operant
from operant import Model


class One(Model):
    memory = np.zeros(1)

    def predict(self, observation):
        self.memory[0] = observation.sum()
        return self.memory


class Batch(Model):
    def predict_batch(self, observations):
        return observations.sum(axis=1, keepdims=True)


class Chunk(Model):
    def predict_chunk(self, observation):
        return [[observation.sum()], [-1]]


class ChunkBatch(Model):
    def predict_chunk_batch(self, observations):
        return np.stack([observations.sum(axis=1, keepdims=True), -np.ones((len(observations), 1))], axis=1)


@pytest.mark.parametrize("kind", [One, Batch, Chunk, ChunkBatch])
def test_one_method_gives_the_other_three(kind):
    model, batch, tail = kind(), np.array([[1.0, 2], [3, 4]]), [[-1]] * (kind in (Chunk, ChunkBatch))
    assert np.array_equal(model.predict(batch[0]), [3])
    assert np.array_equal(model.predict_batch(batch), [[3], [7]])
    assert np.array_equal(model.predict_chunk(batch[0]), [[3], *tail])
    assert np.array_equal(model.predict_chunk_batch(batch), [[[3], *tail], [[7], *tail]])
    result = model.run(Counter, operant.RunOptions(seeds=[2, 3]), num_envs=2)
    assert result.columns["reward"].tolist() == [2 + 3, 3 + 4 + 5] and result == run(kind, seeds=[2, 3])


def test_the_lifecycle():
    log = []

    class Loaded(Batch):
        def __init__(self):
            self.name = "set"

        def load(self):
            log.append(self.name)

    model = Loaded()
    run(model, seeds=[1])
    run(model, seeds=[1])
    assert log == ["set"]
    with pytest.raises(TypeError, match="defines reset"):
        type(Model)("Wrong", (Model,), {"reset": lambda self: None})


def test_a_wrapped_policys_reset_is_its_end_callback():
    log = []

    class Policy:
        def predict(self, observation):
            return [1]

        def reset(self):
            log.append("reset")

    class Told(Policy):
        def reset(self, episode_id):
            log.append(episode_id)

    assert run(Model(Policy()), seeds=[2, 1]).mean_reward == 1.5
    run(Told(), seeds=[2, 1])
    assert log == ["reset", "reset", 1, 0]


def test_context_counts_plans_and_its_state_lives_as_long_as_the_episode():
    class Memory:
        pass

    rows, memories = [], []

    class Stateful(Model):
        def predict(self, observation, context):
            if context.predict_index == 0:
                assert context.state == {}
                context.state["memory"] = memory = Memory()
                memories.append(weakref.ref(memory))
            context["state"]["calls"] = calls = context.state.get("calls", 0) + 1
            rows.append((context.episode_id, context.episode_seed, context.predict_index, context.predict_seed))
            return [calls]

    def react(entry):
        if entry == ("on_step", 0, 2):
            gc.collect()
            assert [memory() is None for memory in memories] == [False, True, False]

    result = run(Stateful(), seeds=[3, 1, 3], num_envs=2, hooks=Recorder(react=react))
    assert result.columns["reward"].tolist() == [6, 1, 6]
    first, _, again = ([row[1:] for row in rows if row[0] == episode] for episode in range(3))
    assert first == again and [row[:2] for row in first] == [(3, 0), (3, 1), (3, 2)]
    assert len({row[3] for row in rows}) == 4


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (3, TypeError, "a model must be a function of a batch"),
        (Model(), TypeError, "predict_batch"),
        (type("Called", (Model,), {"__call__": idle})(), TypeError, "wrap a policy or define .* Called does neither"),
        ({"agent_0": idle}, ValueError, "model must be one model"),
        ("runs/maze", TypeError, r"'runs/maze' is not callable.* Pass operant.Policy.load\(path\)"),
        (lambda rows: [0.0], ValueError, r"the model's result must have shape \[2, 1\].*but has \(1,\)"),
        (lambda rows: None, ValueError, "the model's result"),
        (type("Empty", (Model,), {"predict_batch": lambda *_: None})(), ValueError, "the result of predict_batch"),
        (lambda rows: idle(rows) + np.nan, ValueError, "nan"),
    ],
)
def test_a_model_that_cannot_work(model, error, message):
    log = []
    with pytest.raises(error, match=message):
        run(model, lambda: Counter(log), seeds=[1, 2])
    assert not any(entry[0] == "step" for entry in log)


def test_a_fraction_is_never_rounded_to_a_discrete_action():
    with pytest.raises(ValueError, match="0.7"):
        run(lambda rows: np.full(len(rows), 0.7), "CartPole-v1")


def test_a_tensor_is_as_good_as_an_array():
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(3, 1)

    def model(observations):
        return layer(torch.from_numpy(observations))

    expected = run(lambda rows: model(rows).detach().numpy(), "Pendulum-v1", episodes=2)
    assert run(model, "Pendulum-v1", episodes=2) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "space",
    [
        NESTED_ACTIONS,
        spaces.Discrete(3, start=-7),
        spaces.MultiDiscrete([[2, 3]], start=[[5, 0]]),
        spaces.Box(2, 4, (2,), np.int8),
        spaces.Box(np.float32([-np.inf, 3, -np.inf]), np.float32([np.inf, np.inf, -5])),
    ],
)
def test_the_random_model_fills_any_action_space(space):
    def score(**arguments):
        return run(operant.RandomModel(), lambda: Recycler(action_space=space), episodes=30, **arguments)

    assert score(num_envs=1) == score(hooks=(hooks := Recorder()))  # Recycler refuses an action outside its space
    assert np.ptp([gym.spaces.flatten(space, event.action) for event in hooks.events], axis=0).all()


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        (lambda: operant.make("CartPole-v1", 2), {"threads": 1}, "threads has no effect"),
        ("CartPole-v1", {"view": operant.View(port=9000)}, "view.port has no effect"),
        ("CartPole-v1", {"view": operant.View("http", 0, format="png", quality=9)}, "view.quality has no effect"),
    ],
)
def test_a_setting_that_can_have_no_effect_warns(env, arguments, message):
    with pytest.warns(UserWarning, match=message):
        run(operant.RandomModel(), env, episodes=0, **arguments)


def test_a_render_mode_among_the_params_reaches_a_native_environment():
    assert run(operant.RandomModel(), "CartPole-v1", params={"render_mode": "rgb_array"}).complete
    with pytest.raises(ValueError, match="render_mode"):
        run(operant.RandomModel(), "CartPole-v1", params={"render_mode": "rgb"})
