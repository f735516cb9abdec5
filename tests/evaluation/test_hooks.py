import pickle
import threading

import numpy as np
import pytest
from evaluation.toys import Counter, Listener, Recorder, balance, idle, raising, run

import operant
from operant.evaluation._rollout import loop


def test_the_order_of_one_episode():
    log = []
    run(Listener(log), Counter(log), seeds=[2], hooks=Recorder(log), close_env=True)
    assert log == [
        ("run_start",),
        ("reset", 2, None),
        ("episode_start", 0, 2),
        *[("step", 2, 0), ("on_step", 0, 0), ("step", 2, 1), ("on_step", 0, 1)],
        ("episode_end", 0),
        ("told", 0),
        ("run_end",),
        ("close",),
    ]


def test_a_batch_steps_events_come_in_index_order():
    log = []
    run(Listener(log), seeds=[1, 2, 1], num_envs=2, hooks=Recorder(log))  # episode 2 is in the first world
    assert log[-7:-1] == [
        *[("on_step", 1, 1), ("on_step", 2, 0)],
        *[("episode_end", 1), ("told", 1), ("episode_end", 2), ("told", 2)],
    ]


def test_an_event_owns_its_arrays_and_has_its_own_info():
    def model(observations):
        actions = observations[:, 1:] + 10
        observations[:] = -1
        return actions

    def info(seed, step):
        return {"deep": {"trail": np.array([seed, step])}} if seed == 2 else {"name": "odd"}

    run(model, lambda: Counter(info=info), seeds=[2, 1], hooks=(hooks := Recorder()))
    first, other, last = hooks.events
    assert (first.episode, first.seed, first.step, first.reward, first.terminated) == (0, 2, 0, 10, False)
    assert (last.step, last.reward, last.terminated, last.truncated) == (1, 11, True, False)
    assert [event.observation.tolist() for event in hooks.events] == [[2, 0], [1, 0], [2, 1]]
    assert [event.action.tolist() for event in hooks.events] == [[10], [10], [11]]
    assert first.observation.flags.owndata and first.action.flags.owndata
    assert other.info == {"name": "odd"} and list(first.info) == ["deep"]
    assert first.info["deep"]["trail"].tolist() == [2, 1] and first.predict_ms > 0 < first.step_ms


def test_the_context_describes_the_environment():
    run(balance, "CartPole-v1", episodes=5, num_envs=3, max_episode_steps=1, hooks=(hooks := Recorder()))
    context, event, envs = hooks.context, hooks.events[0], operant.make("CartPole-v1")
    assert (context.num_envs, context.episodes, context.frame_sources, context.view_url) == (3, 5, ("render",), None)
    assert context.observation_space == envs.single_observation_space
    assert context.action_space == envs.single_action_space
    assert "theta" in context.roles and event.read("theta") == context.read(event.observation, "theta")
    assert event.read("theta") == event.observation[2]
    with pytest.raises(ValueError, match="Did you mean 'theta'"):
        event.read("thetta")


def test_events_are_built_only_for_on_step(monkeypatch):
    class Ends(operant.RunHooks):
        def on_episode_end(self, result):
            ends.append(result)

    ends = []
    monkeypatch.setattr(loop, "StepEvent", None)
    assert run(idle, seeds=[1, 2], hooks=Ends()).episodes == ends


class Trouble(Exception):
    pass


@pytest.mark.parametrize("lead", [0, 1])
@pytest.mark.parametrize("kind", [Trouble, KeyboardInterrupt])
@pytest.mark.parametrize("culprit", ["hook", "model", "env"])
@pytest.mark.filterwarnings("ignore:prefetch_lead")
def test_a_failure_propagates_and_everything_is_put_away(culprit, kind, lead):
    """Episodes 0 and 2 finish, 1 and 3 are open, and 4 never starts."""
    log, error = [], kind()

    def trip(who, seed, step):
        if who == culprit and (seed, step) == (7, 2):
            raise error
        return {}

    class Model(Listener):
        def predict_batch(self, observations):
            for seed, step in observations:
                trip("model", seed, step)
            return idle(observations)

    hooks = Recorder(log, lambda entry: entry[:2] == ("on_step", 3) and trip("hook", 7, entry[2]))
    envs = operant.emulate(lambda: Counter(log, lambda seed, step: trip("env", seed, step)), 2)
    with pytest.raises(kind) as caught:
        run(Model(log), envs, seeds=[1, 0, 2, 7, 1], hooks=hooks, close_env=True, prefetch_lead=lead)
    assert caught.value is error and error.partial_result is hooks.result
    assert [entry[1] for entry in log if entry[0] == "episode_end"] == [0, 2]
    assert [entry for entry in log if entry[0] in ("told", "run_end", "close", "model_closed")] == [
        *[("told", episode) for episode in (0, 2, 1, 3)],
        *[("run_end",), ("close",), ("close",)],
    ]
    result = hooks.result
    assert [episode.index for episode in result.episodes] == [0, 2]
    assert (result.num_episodes, result.total_steps, result.complete, result.reproducible) == (1, 1, False, False)
    assert "1 of 5, INCOMPLETE (1 more finished" in str(result)


@pytest.mark.slow
def test_an_environments_failure_names_the_seed(coin):
    with pytest.raises(operant.StepError, match="(?s)told to fail.*seed -4"):
        run(lambda rows, context: 2 * (context.episode_seed < 0), coin, seeds=[1, -4])
    envs = operant.emulate(lambda: Counter(info=lambda seed, step: {"x": 1 / (seed - 3)}), 2, workers=1)
    with pytest.raises(ZeroDivisionError, match="(?s)In worker process.*seed 3"):
        run(idle, envs, seeds=[1, 3], close_env=True)


@pytest.mark.parametrize(
    ("at", "told"),
    [(("run_start",), []), (("episode_start", 0, 1), [0]), (("episode_end", 0), [0]), (("run_end",), [0])],
)
def test_whichever_hook_raises_the_model_is_told_and_the_environment_closed(at, told):
    log = []
    with pytest.raises(Trouble):
        run(Listener(log), Counter(log), seeds=[1], hooks=Recorder(log, raising(Trouble, at)), close_env=True)
    assert [entry[1] for entry in log if entry[0] == "told"] == told
    assert log[-2:] == [("run_end",), ("close",)] and log.count(("run_end",)) == log.count(("close",)) == 1


def test_an_earlier_error_wins_over_on_run_end():
    with pytest.raises(ZeroDivisionError):
        run(lambda rows: 1 / 0, hooks=Recorder(react=raising(Trouble, ("run_end",))))


def test_who_closes_what():
    log = []

    class Built(Listener):
        def __init__(self):
            super().__init__(log)

    def closings(model, env, **arguments):
        log.clear()
        run(model, env, **{"seeds": [1, 1]} | arguments)
        return [entry[0] for entry in log if "close" in entry[0]]

    assert closings(Built(), Counter(log)) == []
    assert closings(Built(), Counter(log), close_env=True, seeds=[]) == ["close"]
    assert closings(Built, Counter(log)) == ["model_closed"]
    assert (
        closings(Built(), lambda: Counter(log)) == closings(idle, lambda: Counter(log), close_env=True) == ["close"] * 2
    )
    log.clear()
    with pytest.raises(ValueError, match="view.source"):
        run(Built, lambda: Counter(log), view=operant.View(source="camera"))
    assert log == [("close",), ("model_closed",)]


def test_a_cancelled_token_stops_every_run_before_its_first_reset():
    token = operant.CancelToken()
    assert not token.cancelled
    token.cancel()
    for _ in range(2):
        log = []
        with pytest.raises(operant.RunCancelled, match="after 0 of 3 episodes"):
            run(idle, Counter(log), episodes=3, cancel=token, hooks=Recorder(log), close_env=True)
        assert log == [("run_start",), ("run_end",), ("close",)]


def test_another_thread_cancels_at_the_next_step():
    token = operant.CancelToken()

    def react(entry):
        if entry == ("on_step", 1, 4):
            (thread := threading.Thread(target=token.cancel)).start()
            thread.join()

    with pytest.raises(operant.RunCancelled) as caught:
        run(idle, seeds=[3, 0, 1], num_envs=1, cancel=token, hooks=(hooks := Recorder(react=react)))
    assert hooks.log[-2:] == [("on_step", 1, 4), ("run_end",)]
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert result == hooks.result and (result.total_steps, result.complete) == (3, False)
