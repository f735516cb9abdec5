import threading
import time

import numpy as np
import pytest
from evaluation.toys import Counter, Recorder, run

import operant
from operant.evaluation._inference.action_queue import Prefetcher


class Planner(operant.Model):
    """Each action is 100 times the step that it was planned from, plus its place in the chunk."""

    def __init__(self, length=8, **settings):
        super().__init__(**settings)
        self.length, self.log, self.memory = length, [], np.zeros((64, length, 1))

    def predict_chunk_batch(self, observations, context):
        self.log += [("plan", row.episode_id, int(step)) for row, (_, step) in zip(context, observations, strict=True)]
        chunks = self.memory[: len(observations)]  # reused, as a model may
        chunks[:] = 100 * observations[:, 1, None, None] + np.arange(self.length)[:, None]
        return chunks

    def on_episode_end(self, episode_id):
        self.log.append(("told", episode_id))


def played(model, episode=0, **arguments):
    """For each step, the step that its action was planned from and the action's place."""
    run(model, hooks=(hooks := Recorder()), **arguments)
    return [divmod(int(event.action[0]), 100) for event in hooks.events if event.episode == episode]


@pytest.mark.slow
@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize(
    ("horizon", "lead", "planned_from"),
    [
        (4, 0, [0, 4, 8]),
        (4, 1, [0, 2, 6]),
        (4, 2, [0, 1, 5]),
        (4, 3, [0, 0, 4]),
        (4, 2**32 - 1, [0, 0, 4]),
        (1, 1, [0, 0, 1]),
        (1, 5, [0, 0, 1]),
    ],
)
@pytest.mark.filterwarnings("ignore:prefetch_lead")
def test_the_schedule(horizon, lead, planned_from, num_envs):
    """The episode in question starts late, beside others that are in the middle of their chunks."""
    options = {"seeds": [5, 7, 2, 3 * horizon, 6], "execution_horizon": horizon, "prefetch_lead": lead}
    found = played(Planner(), 3, num_envs=num_envs, **options)
    assert found == [(step, place) for step in planned_from for place in range(horizon)]


def test_a_call_holds_only_the_rows_that_need_a_plan():
    run(model := Planner(), seeds=[1, 4, 4], num_envs=2, execution_horizon=3)
    assert model.log == [
        *[("plan", 0, 0), ("plan", 1, 0), ("told", 0), ("plan", 2, 0)],
        *[("plan", 1, 3), ("told", 1), ("plan", 2, 3), ("told", 2)],
    ]


def test_a_short_chunk_brings_the_next_plan_forward():
    class Ragged(operant.Model):
        def predict_chunk(self, observation):
            return [[100 * observation[1] + place] for place in range(2 if observation[0] == 5 else 9)]

    for lead, second, third in (0, 2, 4), (1, 0, 2):
        with pytest.warns(UserWarning, match="shorter than the execution_horizon of 4"):
            found = played(Ragged(), seeds=[5, 6], execution_horizon=4, prefetch_lead=lead)
        assert found == [(0, 0), (0, 1), (second, 0), (second, 1), (third, 0)]


def test_chunks_that_are_refused():
    with pytest.raises(ValueError, match="empty chunk"):
        run(Planner(0), execution_horizon=2)
    with pytest.raises(ValueError, match="execution_horizon is 9, but the model's native_chunk is only 8"):
        run(Planner(native_chunk=8), episodes=0, execution_horizon=9)
    with pytest.raises(ValueError, match="has 8 steps, but the model's native_chunk is 6"):
        run(Planner(native_chunk=6), execution_horizon=2)
    assert run(Planner(native_chunk=8), seeds=[2], execution_horizon=8).mean_reward == 1


def test_a_model_without_chunks_warns_and_plans_every_step():
    with pytest.warns(UserWarning, match="no chunk method") as caught:
        result = run(lambda rows: rows[:, 1:], seeds=[4], execution_horizon=3)
    assert caught[0].filename.endswith("toys.py")
    assert (result.mean_reward, result.execution_horizon, len(result.advisories)) == (0 + 1 + 2 + 3, 1, 1)


def test_a_lead_as_long_as_the_horizon_warns_and_is_recorded():
    with pytest.warns(UserWarning, match="prefetch_lead is 2"):
        result = run(Planner(), seeds=[1], execution_horizon=2, prefetch_lead=2)
    assert (result.execution_horizon, result.prefetch_lead) == (2, 2)


@pytest.mark.filterwarnings("ignore:prefetch_lead")
def test_a_prefetched_answer_survives_the_reuse_of_its_memory():
    memory = np.zeros((3, 1))

    def model(observations):
        memory[: len(observations), 0] = observations.sum(axis=1)
        return memory[: len(observations)]

    results = [run(model, seeds=[1, 5, 2, 3, 4], num_envs=n, prefetch_lead=1) for n in (1, 3)]
    assert results[0] == results[1] and results[0].episodes[1].reward == 5 + 5 + 6 + 7 + 8


def test_prediction_overlaps_stepping():
    """The second plan and the step after it was asked for each wait for the other."""
    meeting, threads = threading.Barrier(2, timeout=30), set()

    class Waiting(Planner):
        def predict_chunk_batch(self, observations, context):
            threads.add(threading.current_thread())
            if context[0].predict_index == 1:
                meeting.wait()
                assert observations.tolist() == [[6, 2]]
            return super().predict_chunk_batch(observations, context)

    env = Counter(info=lambda seed, step: {"met": meeting.wait()} if step == 4 else {})
    assert run(Waiting(), env, seeds=[6], execution_horizon=4, prefetch_lead=1).complete
    assert len(threads) == 1 and threading.current_thread() not in threads


def test_with_a_full_lead_the_model_starts_its_next_plan_before_the_last_is_collected(monkeypatch):
    began, collect = threading.Event(), Prefetcher.result

    class Eager(Planner):
        def predict_chunk_batch(self, observations, context):
            if context[0].predict_index == 1:
                began.set()
            return super().predict_chunk_batch(observations, context)

    monkeypatch.setattr(Prefetcher, "result", lambda self, future: began.wait(30) and collect(self, future))
    assert played(Eager(), seeds=[3], execution_horizon=2, prefetch_lead=1) == [(0, 0), (0, 1), (0, 0)]


def test_a_model_that_has_raised_is_not_asked_for_the_plan_behind():
    class Failing(Planner):
        def predict_chunk_batch(self, observations):
            self.log.append("plan")
            raise KeyError("no plan")

    with pytest.raises(KeyError, match="no plan"):
        run(model := Failing(), seeds=[3], execution_horizon=2, prefetch_lead=1)
    assert model.log == ["plan", ("told", 0)]


def test_a_pending_plan_completes_and_is_dropped_before_the_model_is_told():
    class Slow(Planner):
        def predict_chunk_batch(self, observations, context):
            time.sleep(0.02)
            return super().predict_chunk_batch(observations, context)

    found = played(model := Slow(), 1, seeds=[3, 1], num_envs=1, execution_horizon=4, prefetch_lead=1)
    assert model.log == [("plan", 0, 0), ("plan", 0, 2), ("told", 0), ("plan", 1, 0), ("told", 1)]
    assert found == [(0, 0)]


@pytest.mark.slow
@pytest.mark.parametrize("lead", [0, 2, 4])
def test_chunked_results_do_not_depend_on_the_batch(lead):
    class Dithering(operant.Model):
        def predict_chunk_batch(self, observations, execution_horizon, context):
            return (context.predict_seed[:, None] >> np.arange(execution_horizon) & 1) ^ (observations[:, 2:3] > 0)

    options = {"episodes": 40, "execution_horizon": 5, "prefetch_lead": lead}
    one, *others = (run(Dithering(), "CartPole-v1", num_envs=n, **options) for n in (1, 7, 4096))
    assert others == [one, one] and one.reward_std > 0
