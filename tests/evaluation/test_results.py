import dataclasses
import math
import statistics

import numpy as np
import pytest
from evaluation.toys import Counter, idle, run

from operant.evaluation._result.telemetry import Telemetry


def ones(observations):
    return 1 + idle(observations)


def test_aggregates_and_records():
    seeds = [3, 1, 4, 1, 5]
    result = run(ones, seeds=seeds, trial_index_base=10, num_envs=2)
    assert (result.num_episodes, result.total_steps, result.mean_reward) == (5, 14, 2.8)
    assert result.reward_std == pytest.approx(statistics.stdev(seeds))
    assert result.reward_stderr == pytest.approx(0.8)
    record = result.episodes[-3]
    assert dataclasses.astuple(record)[:9] == (2, 4, 12, 4, 4.0, True, False, None, "terminated")
    assert record.duration_s >= record.steps * (record.predict_ms + record.step_ms) / 1e3 > 0
    assert type(record.seed) is int and result.episodes[1:3] == [result.episodes[1], record]
    with pytest.raises(IndexError):
        result.episodes[5]
    with pytest.raises(ValueError, match="read-only"):
        result.columns["reward"][0] = 9
    assert "Reward       2.8 ± 0.8 standard error, deviation 1.789" in str(result)
    assert "workflow_edition=2026.06, execution_horizon=1, prefetch_lead=0" in str(result)
    assert math.isnan(run(ones, seeds=[1]).reward_stderr)


@pytest.mark.parametrize(
    ("info", "success"),
    [
        ({}, None),
        ({"is_success": True}, True),
        ({"task_success": np.float32(1)}, True),
        ({"success": np.array([0])}, False),
        ({"task_success": True, "success": True, "is_success": False}, False),
        ({"task_success": False, "success": 2}, True),
        ({"success": "no", "task_success": True}, None),
        ({"success": math.nan}, None),
        ({"success": {"partly": True}}, None),
    ],
)
def test_success_comes_from_the_last_steps_info_also_when_capped(info, success):
    def report(seed, step):
        return info if (seed, step) in [(2, 2), (0, 3)] else {"is_success": not success}

    result = run(idle, lambda: Counter(info=report), seeds=[2, 0], max_episode_steps=3)
    assert [episode.success for episode in result.episodes] == [success] * 2
    assert result.success_rate == success


def test_one_unknown_outcome_leaves_the_rate_unknown():
    def env():
        return Counter(info=lambda seed, step: {"success": seed == 1} if seed < 3 else {})

    assert run(idle, env, seeds=[1, 2, 2, 2]).success_rate == 0.25
    assert run(idle, env, seeds=[1, 2, 3]).success_rate is None


def test_telemetry_counts_calls_and_gives_percentiles():
    telemetry = run(idle, seeds=[3, 1, 1], num_envs=2).telemetry
    assert {name: timing.count for name, timing in telemetry.items()} == {"reset": 2, "predict": 3, "step": 3}
    watches = Telemetry()
    for millisecond in range(1, 101):
        watches["step"].add(millisecond / 1e3)
    assert watches.timings() == {"step": pytest.approx((100, 50.5, 50, 95, 99), rel=0.011)}


def test_the_summary_gives_a_terminal_no_orders():
    result = dataclasses.replace(run(idle, seeds=[1]), env="a\x1b[2J\nb", advisories=("\x07",))
    assert "a\\x1b[2J\\nb" in str(result) and str(result).replace("\n", "").isprintable()
