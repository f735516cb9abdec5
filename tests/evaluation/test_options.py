import dataclasses
import logging
import math
import time
from datetime import timedelta

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Counter, Recorder, balance, idle, run

import operant
from operant import RunOptions, View
from operant.evaluation import _workflow


def test_the_fourteen_fields_are_frozen_and_keyword_only():
    assert dataclasses.asdict(RunOptions()) == {
        **dict.fromkeys(["episodes", "seeds", "max_episode_steps", "max_episode", "hooks", "instruction", "view"]),
        **dict.fromkeys(["trust_entrypoints", "workflow_edition", "cancel"]),
        **{"close_env": False, "execution_horizon": 1, "prefetch_lead": 0, "trial_index_base": 0},
    }
    with pytest.raises(TypeError):
        RunOptions(3)
    seeds = [4, 5]
    options = RunOptions(seeds=seeds)
    seeds.append(6)
    with pytest.raises(dataclasses.FrozenInstanceError):
        options.episodes = 1
    assert options.with_instruction("") == RunOptions(seeds=[4, 5], instruction="") != options
    with pytest.raises(TypeError, match="instruction"):
        options.with_instruction(None)


INVALID = {
    "episodes": ([-1, 2**63, 10**5000], [1.0, True, "3"]),
    "seeds": ([[2**63], [-(2**63) - 1], range(2**63, 2**63 + 1)], [3, "12", [1.5], [None], [True], {1}, np.eye(2)]),
    "max_episode_steps": ([0, -1], [1.5]),
    "max_episode": ([0, -1, math.nan, timedelta(0)], ["1", True]),
    "hooks": ([], [print, Recorder]),
    "instruction": ([], [3, b"go"]),
    "view": (["window", "http:", "http:65536", "http:x", "terminal:80", ""], [8008]),
    "close_env": ([], [1, None]),
    "trust_entrypoints": ([], ["no"]),
    "execution_horizon": ([0, 1025], [None, 2.0]),
    "prefetch_lead": ([-1, 2**32], [None]),
    "workflow_edition": (["2025.01", ""], [2026.06]),
    "trial_index_base": ([-1, 2**63], [0.0]),
    "cancel": ([], [True]),
}


@pytest.mark.parametrize("name", INVALID)
def test_an_invalid_option_is_refused_by_name_even_for_no_episodes(name):
    for error, values in zip((ValueError, TypeError), INVALID[name], strict=True):
        for value in values:
            with pytest.raises(error, match=name):
                RunOptions(**{"episodes": None if name == "seeds" else 0, name: value})


@pytest.mark.parametrize(
    "setting", [{"backend": "tv"}, {"port": -1}, {"fps": 0}, {"format": "gif"}, {"quality": 101}, {"pace": math.nan}]
)
def test_an_invalid_view_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=f"view.{next(iter(setting))}"):
        View(**setting)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": 2, "seeds": [1]}, "episodes is 2, but there are 1 seeds"),
        ({"episodes": 2, "trial_index_base": 2**63 - 1}, "trial_index_base"),
        ({"episodes": 10**15}, "episodes is .* memory"),
        ({"seeds": range(10**15)}, "episodes is .* memory"),
        ({"instruction": "go"}, "instruction"),
        ({"episodes": 0, "instruction": ""}, "instruction"),
        ({"view": View(source="camera")}, "view.source"),
        ({"num_envs": 0}, "num_envs"),
        ({"num_envs": 2}, "num_envs"),
        ({"threads": 2}, "threads"),
        ({"params": {"mass": 2}}, "params"),
        ({"shards": 2}, "shards"),
        ({"ray": 1}, "ray"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_a_refused_run_touches_nothing(arguments, message):
    log = []
    with pytest.raises((ValueError, TypeError), match=message):
        run(idle, Counter(log), hooks=Recorder(log), close_env=True, **arguments)
    assert log == []


def test_the_number_of_episodes():
    assert operant.run(balance, "CartPole-v1").num_episodes == 1
    assert run(idle, seeds=[1, 2, 3]).num_episodes == run(idle, seeds=[1, 2, 3], episodes=3).num_episodes == 3
    for nothing in {"episodes": 0}, {"seeds": []}:
        log = []
        result = run(idle, Counter(log), hooks=Recorder(log), **nothing)
        assert log == [("run_start",), ("run_end",)]
        assert result.complete and result.episodes == [] and result.total_steps == 0
        assert math.isnan(result.mean_reward) and result.success_rate is None


def test_seeds_may_repeat_or_be_negative():
    seeds = [5, -1, 5, 2**63 - 1, -(2**63)]
    hooks = Recorder()
    result = run(balance, "CartPole-v1", seeds=np.array(seeds), max_episode_steps=1, hooks=hooks)
    assert [episode.seed for episode in result.episodes] == seeds
    for seed, event in zip(seeds, hooks.events, strict=True):
        assert (event.observation == operant.make("CartPole-v1").reset(seed=seed)[0][0]).all()


def test_the_step_cap_is_for_each_episode_and_a_tie_sets_both_flags():
    result = run(idle, seeds=[2, 3, 0, 4, 1, 9], max_episode_steps=3, num_envs=2, hooks=(hooks := Recorder()))
    assert [(e.steps, e.terminated, e.truncated, e.end_reason) for e in result.episodes] == [
        (2, True, False, "terminated"),
        (3, True, True, "terminated"),
        (3, False, True, "step_cap"),
        (3, False, True, "step_cap"),
        (1, True, False, "terminated"),
        (3, False, True, "step_cap"),
    ]
    assert all(event.truncated == (event.step == 2) for event in hooks.events) and result.reproducible


def test_the_environments_own_limit_still_applies():
    for cap in 200, 300:
        (episode,) = run(idle, "Pendulum-v1", max_episode_steps=cap).episodes
        assert (episode.steps, episode.truncated, episode.end_reason) == (200, True, "env_limit")


@pytest.mark.slow
def test_an_endless_episode_stops_at_the_editions_cap():
    (episode,) = run(idle, "Pendulum-v1", params={"max_episode_steps": -1}).episodes
    assert (episode.steps, episode.end_reason) == (100_000, "step_cap")


@pytest.mark.parametrize("limit", [2.5, timedelta(milliseconds=2500)])
def test_the_time_cap_runs_from_each_episodes_reset(monkeypatch, limit):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def slow(observations):
        now[0] += 1
        return idle(observations)

    result = run(slow, seeds=[0, 1, 0, 3], max_episode=limit, num_envs=2, hooks=(hooks := Recorder()))
    assert [(e.steps, e.end_reason, e.truncated, e.duration_s, e.predict_ms) for e in result.episodes] == [
        (3, "time_cap", True, 3, 1000),
        (1, "terminated", False, 1, 1000),
        (3, "time_cap", True, 3, 1000),
        (3, "terminated", False, 3, 1000),
    ]
    assert [(event.episode, event.step) for event in hooks.events if event.truncated] == [(0, 2), (2, 2)]
    assert result.complete and not result.reproducible
    assert run(slow, seeds=[0], max_episode=1e-9).total_steps == 1
    assert run(slow, seeds=[2], max_episode=limit).reproducible


@pytest.mark.slow
def test_the_trial_reaches_an_environment_that_declares_it(coin, caplog):
    class Trials(Counter):
        metadata = {"reset_options": ["trial_index"]}

    log = []
    run(idle, lambda: Trials(log), seeds=[2, 1, 1], trial_index_base=7, num_envs=2)
    assert [entry[1:] for entry in log if entry[0] == "reset"] == [
        (seed, {"trial_index": trial}) for seed, trial in [(2, 7), (1, 8), (1, 9)]
    ]
    result = run(lambda rows: np.ones(len(rows), int), coin, episodes=30, trial_index_base=7, num_envs=4)
    assert [e.reward / e.steps for e in result.episodes] == [e.trial for e in result.episodes] == list(range(7, 37))
    assert not caplog.records and not result.advisories


def test_any_other_environment_gets_a_line_in_the_log(caplog):
    result = run(idle, env := Counter(), trial_index_base=2)
    assert env.log[0] == ("reset", 2, None) and result.episodes[0].trial == 2
    assert [(record.levelno, record.message) for record in caplog.records] == [(logging.WARNING, *result.advisories)]


def test_editions_take_precedence_in_order_and_their_rules_are_read(monkeypatch):
    newest = _workflow.RULES["2026.06"]
    older = {name: dataclasses.replace(newest, name=name, step_cap=cap) for cap, name in enumerate("abc", 1)}
    monkeypatch.setattr(_workflow, "RULES", older | {"2026.06": newest})

    def edition(option, variable, own):
        with monkeypatch.context() as patch:
            if variable is not None:
                patch.setenv("OPERANT_WORKFLOW_EDITION", variable)
            result = run(operant.Model(idle, workflow_edition=own), seeds=[9], workflow_edition=option)
        return result.workflow_edition, result.total_steps

    assert edition("a", "wrong", "wrong") == ("a", 1)
    assert edition(None, "b", "wrong") == ("b", 2)
    assert edition(None, None, "c") == ("c", 3)
    assert edition(None, "", "c") == edition(None, None, None) == ("2026.06", 9)
    for variable, own in ("wrong", "c"), (None, "wrong"):
        with pytest.raises(ValueError, match=r"workflow_edition.*'2026.06'"):
            edition(None, variable, own)


def test_the_first_editions_seeds_are_frozen():
    def splitmix(state, count):
        z = (state + (count + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    seen = []

    def model(observations, context):
        seen.extend(row.predict_seed for row in context)
        return balance(observations)

    run(model, lambda: gym.make("CartPole-v1"), trial_index_base=11, max_episode_steps=3, workflow_edition="2026.06")
    assert seen == [splitmix(splitmix(11, 0), plan) >> 1 for plan in range(3)]
